"""From bytes to text, and what every reader of text shares."""

import codecs
import importlib
import io
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, filterfalse, repeat
from types import ModuleType
from typing import IO

from charset_normalizer import from_bytes

from kgreason import memory
from kgreason.errors import InputError
from kgreason.io.binary import StrPath, open_unpacked

logger = logging.getLogger(__name__)

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
# Every white space, and the invisible ones that come with pasted text.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u2060\ufeff"
# The fewest and the most characters of a block. Larger ones are no faster.
_OPENING, _BLOCK = 2**20, 2**24
# What it takes to parse a table whose cells are short.
_BYTES_FOR_A_CHARACTER = 48
_LINE = re.compile("^.*$", re.MULTILINE)
# After an ASCII byte, unless the byte before it could start a surrogate pair of UTF-16.
_SAFE_CUT = re.compile(rb"(?<=[^\xd8-\xdb][\0-\x7f])")
_NOT_TEXT = "this is not text in UTF-8, UTF-16 or Windows-1252"

# No text has a NUL, so one can stand for bytes that have no character.
codecs.register_error(_AS_NUL := "kgreason.nul", lambda error: ("\0", error.end))


class Decoded:
    """The text in `stream`, with `\\n` between its lines. Messages call it `source`.

    Attributes:
        opening: enough of it to tell its form.
    """

    def __init__(self, stream: IO[bytes], source: str) -> None:
        self._stream, self.source = stream, source
        self._codec = self._find_codec()
        self.encoding = _ENCODINGS[self._codec]
        self.opening = next(self.blocks(_OPENING), "")
        if not any(map(str.strip, chain([self.opening], self.blocks()))):
            raise InputError(f"{source}: the file is empty")
        if self._codec == "cp1252":  # Nearly any bytes pass for it, damaged UTF-8 included.
            logger.warning("%s is not UTF-8, so it is read as Windows-1252", source)

    @cached_property
    def text(self) -> str:
        """All of it."""
        return "".join(self.blocks())

    def blocks(self, size: int | None = None) -> Iterator[str]:
        """Whole lines, about `size` characters at a time, or as many as the memory budget allows.

        Each call starts again, and ends any earlier one.
        """
        text = self._from_the_start()
        while block := text.read(size or _block_size()) + text.readline():
            if "\0" in block:
                number = next(n for n, line in enumerate(self._from_the_start(), 1) if "\0" in line)
                raise error_at(self.source, number, f"{_NOT_TEXT}, or it mixes them")
            # Files that were joined end to end have a byte-order mark at each seam.
            yield block.removeprefix("\ufeff").replace("\n\ufeff", "\n")

    def _from_the_start(self) -> io.TextIOWrapper:
        self._stream.seek(0)
        return _Borrowing(self._stream, self._codec, _AS_NUL)

    def _find_codec(self) -> str:
        """By the first block that is not plain ASCII, however late it comes."""
        blocks = iter(partial(self._stream.read, _block_size()), b"")
        sample = next(filterfalse(bytes.isascii, blocks), b"")
        sample += _SAFE_CUT.split(self._stream.read(_OPENING), maxsplit=1)[0]
        sample += b"\n" * (len(sample) % 2)  # In UTF-16, that byte may be the first of two.
        # Names are no prose, so how natural a reading looks must neither reject nor choose it.
        readings = from_bytes(
            sample, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
        )
        if not readings:
            raise InputError(f"{self.source}: {_NOT_TEXT}")
        return min(readings, key=lambda match: match.encoding == "cp1252").encoding


class _Borrowing(io.TextIOWrapper):
    def close(self) -> None:
        """The stream stays open for its owner."""


def _block_size() -> int:
    return max(_OPENING, memory.at_once(_BYTES_FOR_A_CHARACTER, _BLOCK))


def clean_name(text: str) -> str:
    """`text` as the readers store a name: with no space around it, and in Unicode's form NFC."""
    return unicodedata.normalize("NFC", text.strip(_SPACES))


def clean_names(texts: Iterable[str]) -> list[str]:
    """`clean_name` of each of `texts`, with no Python call for each."""
    return list(map(partial(unicodedata.normalize, "NFC"), map(str.strip, texts, repeat(_SPACES))))


def error_at(source: str, line: int, cause: str) -> InputError:
    return InputError(f"{source}, line {line}: {cause}")


def excerpt(text: str) -> str:
    """`text` for a message: short, and with its control codes escaped."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def library_message(error: Exception) -> str:
    """Another library's message, which may quote the file: short, and with no control codes."""
    return repr(" ".join(str(error).split())[:200] or type(error).__name__)[1:-1]


@contextmanager
def damage_reported(source: str, form: str) -> Iterator[None]:
    """For calls to a library that reads `source`: openpyxl and Arrow raise errors of any kind."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{source}: the {form} is damaged: {library_message(error)}") from error


def import_extra(module: str, extra: str, source: str) -> ModuleType:
    """Imports `module`, or says how to install the `extra` that has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{source}: reading this file needs {module.partition('.')[0]}; "
            f'install it with: pip install "kgreason[{extra}]"'
        ) from error


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """The number and the content of each line that is not blank."""
    # `splitlines` would also break at characters that may be part of a name.
    lines = (found[0] for found in _LINE.finditer(text))
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def read_text(path: StrPath) -> str:
    """The content of a text file that is not empty, compressed or not, with `\\n` between lines."""
    with open_unpacked(path) as stream:
        return Decoded(stream, str(path)).text


def decode(data: bytes, source: str) -> Decoded:
    return Decoded(io.BytesIO(data), source)
