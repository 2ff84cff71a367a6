"""From a file to its unpacked bytes."""

import bz2
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from kgreason.errors import InputError
from kgreason.io.atomic import StrPath
from kgreason.io.limits import MAX_BYTES, too_large, unpacked_limit

_CHUNK = 2**22
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
}


@contextmanager
def open_unpacked(path: StrPath) -> Iterator[IO[bytes]]:
    """The content of a file, which can be read again and again.

    A pipe and a compressed file are first copied: to memory if they are small, or else to a
    temporary file. So one that is damaged or too large is refused before a row of it is parsed.
    """
    with ExitStack() as stack:

        def copied(read: Callable[[int], bytes], limit: int) -> IO[bytes]:
            copy = stack.enter_context(SpooledTemporaryFile(_CHUNK))
            while chunk := read(_CHUNK):
                if copy.tell() + len(chunk) > limit:
                    raise too_large(str(path), limit)
                try:
                    copy.write(chunk)
                    copy.flush()
                except OSError as error:
                    cause = f"{error.strerror}; TMPDIR names another folder for it"
                    raise InputError(f"{path}: no temporary copy can be made: {cause}") from error
            return copy

        try:
            stream: IO[bytes] = stack.enter_context(open(path, "rb"))
            if not stream.seekable() or os.fstat(stream.fileno()).st_size == 0:
                stream = copied(stream.read, MAX_BYTES)
            if (size := stream.seek(0, os.SEEK_END)) > MAX_BYTES:
                raise too_large(str(path), MAX_BYTES)
            start = first_bytes(stream)
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error
        for name, (magic, open_packed) in _COMPRESSIONS.items():
            if re.match(magic, start):
                try:
                    with open_packed(stream) as packed:
                        stream = copied(packed.read, unpacked_limit(size))
                except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                    raise InputError(f"{path}: the {name} file is damaged: {error}") from error
        stream.seek(0)
        yield stream


def first_bytes(stream: IO[bytes]) -> bytes:
    """Enough to tell the format of `stream`, which is then at its start."""
    stream.seek(0)
    start = stream.read(16)
    stream.seek(0)
    return start
