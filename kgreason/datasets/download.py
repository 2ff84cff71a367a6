"""Benchmark files, from the cache, a mirror or their host."""

from __future__ import annotations

import logging
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from kgreason.datasets.sources import SHA256
from kgreason.deferred import pooch
from kgreason.errors import InputError
from kgreason.io.limits import too_large, unpacked_limit

logger = logging.getLogger(__name__)

HOST = "https://raw.githubusercontent.com"
_ADVICE = "KGREASON_MIRROR can name a folder or a URL that has the files"


class DownloadError(InputError):
    """A benchmark's file could not be had, or arrived damaged."""


def cache_folder() -> Path:
    """`KGREASON_HOME`, or else the platform's usual place for caches."""
    return Path(os.environ.get("KGREASON_HOME") or pooch.os_cache("kgreason")).expanduser()


def fetch(file: str, cache: Path) -> Path:
    """The cached copy of `file`, a key of `SHA256`. One that fails its checksum is replaced."""
    origin = os.environ.get("KGREASON_MIRROR") or HOST
    address = f"{origin.rstrip('/')}/{file}"
    target = cache / file
    if not os.path.exists(target):
        logger.info("fetching %s", address)
    pooch.get_logger().setLevel(logging.WARNING)  # It has a handler of its own, and much to say.
    remote = urlparse(origin).scheme in ("http", "https")
    try:
        pooch.retrieve(address, SHA256[file], file, cache, downloader=None if remote else _copy)
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError.
        raise DownloadError(
            f"cannot fetch {address} into the cache {cache} (KGREASON_HOME): "
            f"{str(error).rstrip('.')}. {_ADVICE}"
        ) from error
    return target


def read_members(archive: Path, names: Sequence[str]) -> list[bytes]:
    """The content of each of `names` in a fetched zip or tar `archive`. Nothing is extracted."""
    try:
        limit = unpacked_limit(archive.stat().st_size)
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                if sum(zipped.getinfo(name).file_size for name in names) > limit:
                    raise too_large(str(archive), limit)
                return [_zip_member(zipped, name) for name in names]
        content, size = {}, 0
        with tarfile.open(archive) as tar:
            for member in tar:
                if (size := size + member.size) > limit:  # Even to pass a member is to unpack it.
                    raise too_large(str(archive), limit)
                if member.name in names and member.isfile() and (file := tar.extractfile(member)):
                    content[member.name] = file.read()
        return [content[name] for name in names]
    except InputError:
        archive.unlink()
        raise
    except (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
        archive.unlink(missing_ok=True)  # With no checksum, it would pass for good next time.
        raise DownloadError(
            f"{archive.name} is damaged or incomplete ({error}), and the next run will fetch it "
            f"again. {_ADVICE}"
        ) from error


def _zip_member(zipped: zipfile.ZipFile, name: str) -> bytes:
    with zipped.open(name) as member:
        return member.read(zipped.getinfo(name).file_size + 1)  # The declared size may be false.


def _copy(address: str, output: str, _: object) -> None:
    """A pooch downloader for a mirror that is a folder."""
    path = url2pathname(urlparse(address).path) if address.startswith("file:") else address
    shutil.copyfile(os.path.expanduser(path), output)
