"""The folder of a saved reasoner: checksummed parts, and a manifest that is replaced last.

A part's file is named after its content, so a new save never overwrites the earlier model.
Writers take a lock. Readers need none, and so a folder may be read-only.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kgreason.errors import InputError
from kgreason.io.atomic import check_writable, replace_file
from kgreason.io.text import StrPath
from kgreason.pipeline.manifest import FORMAT, MANIFEST, VERSION, Manifest, read_manifest
from kgreason.pipeline.migrations import MIGRATIONS
from kgreason.pipeline.serial import MODEL_PARTS, naming

logger = logging.getLogger(__name__)

LOCK = ".reasoner.lock"

_OF_THE_MODEL = (*MODEL_PARTS, "history.json", "rules.json")  # The last is of format 1.
_SECONDS_TO_WAIT = 30


@contextmanager
def locked(path: StrPath) -> Iterator[None]:
    """Keeps all other processes and threads from changing the folder, which it makes. It nests."""
    folder = Path(os.path.realpath(path))
    check_writable(folder, path)
    lock = FileLock(folder / LOCK, is_singleton=True)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                logger.info("waiting for another command that is changing %s", path)
                stack.enter_context(lock.acquire(timeout=_SECONDS_TO_WAIT))
        except Timeout:
            raise InputError(
                f"{path} is being changed by another command, such as a fit; "
                "nothing was done, so try again when that has ended"
            ) from None
        except OSError as error:
            raise InputError(f"{path}: cannot be locked: {error.strerror}") from error
        yield


def write(path: StrPath, parts: Mapping[str, bytes], kept: Mapping[str, str]) -> Manifest:
    """Saves `parts`, by names such as "model.json", then removes those of the earlier save.

    Args:
        kept: further parts, which are there already, as `intact` gives them.
    """
    folder = Path(path)
    digests = {part: hashlib.sha256(content).hexdigest() for part, content in parts.items()}
    digests = dict(sorted((digests | dict(kept)).items()))
    manifest = {"format": FORMAT, "version": VERSION, "parts": digests}
    with locked(path):
        earlier = _parts_in(folder)
        try:
            for part, content in parts.items():
                replace_file(_file(folder, part, digests[part]), content)
            replace_file(folder / MANIFEST, json.dumps(manifest, indent=2).encode() + b"\n")
        except OSError as error:
            raise InputError(f"{path}: cannot be saved: {error.strerror}") from error
        finally:  # However this ended, the manifest says which parts are in use.
            current = _parts_in(folder)
            _remove(folder, earlier, keep=current)
            _remove(folder, digests, keep=current)
    return Manifest(VERSION, digests)


def intact(path: StrPath, manifest: Manifest, parts: Sequence[str]) -> dict[str, str]:
    """The digests of `parts`, or none of them if one is no longer as `manifest` has it.

    Each was checked or written since the manifest was, so an older file needs no second reading.
    """
    folder, digests = Path(path), {part: manifest.digests[part] for part in parts}
    with suppress(InputError, OSError):
        saved = (folder / MANIFEST).stat().st_mtime_ns
        for part, digest in digests.items():
            if _file(folder, part, digest).stat().st_mtime_ns >= saved:
                _read_part(folder, part, digest)
        return digests
    return {}


def read(path: StrPath, *, model: bool = True) -> tuple[dict[str, bytes], Manifest]:
    """One save's parts, checked and in the present format; without `model`, the facts alone."""
    folder = Path(path)
    while True:
        manifest = read_manifest(path)
        wanted = {p: d for p, d in manifest.digests.items() if model or p not in _OF_THE_MODEL}
        try:
            parts = {part: _read_part(folder, part, digest) for part, digest in wanted.items()}
            break
        except InputError:
            if read_manifest(path) == manifest:  # Or else a save has just removed that part.
                raise
    with naming(path):
        for version in range(manifest.version, VERSION):
            MIGRATIONS[version](parts)
    return parts, manifest


def _read_part(folder: Path, part: str, digest: str) -> bytes:
    file = _file(folder, part, digest)
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: the model is damaged: {error.strerror}") from error
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(f"{file}: the model is damaged: this file was cut or changed")
    return content


def _parts_in(folder: Path) -> dict[str, str]:
    with suppress(InputError):
        return read_manifest(folder).digests
    return {}


def _file(folder: Path, part: str, digest: str) -> Path:
    return folder / part.replace(".", f"-{digest[:16]}.")


def _remove(folder: Path, digests: Mapping[str, str], keep: Mapping[str, str]) -> None:
    for part, digest in digests.items() - keep.items():
        with suppress(OSError):  # A leftover part does no harm.
            _file(folder, part, digest).unlink()
