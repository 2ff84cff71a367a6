"""From bytes to text, and what every reader of text shares."""

import importlib
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from types import ModuleType

from charset_normalizer import from_bytes

from kgreason.errors import InputError
from kgreason.io.binary import StrPath, read_bytes

logger = logging.getLogger(__name__)

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
# Every white space, and the invisible ones that come with pasted text.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u2060\ufeff"
_OPENING = 1_000_000
_LINE = re.compile("^.*$", re.MULTILINE)


@dataclass(frozen=True)
class Decoded:
    """A file's bytes, their encoding, and their text with its own line endings."""

    data: bytes
    encoding: str
    raw: str

    @cached_property
    def text(self) -> str:
        """The text with `\\n` between its lines."""
        return _with_plain_lines(self.raw)

    @cached_property
    def opening(self) -> str:
        """Enough of `text` to tell its form, with no pass over a large file."""
        start = _with_plain_lines(self.raw[:_OPENING])
        return start if len(self.raw) <= _OPENING else start.rpartition("\n")[0] or start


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
    return decode(read_bytes(path), str(path)).text


def decode(data: bytes, source: str) -> Decoded:
    """As `read_text`, for the unpacked bytes of a file that messages call `source`."""
    # Names are no prose, so how natural a reading looks must neither reject nor choose it.
    readings = from_bytes(
        data, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    reading = min(readings, key=lambda match: match.encoding == "cp1252", default=None)
    if reading is None or "\0" in (text := str(reading)):
        raise InputError(f"{source}: this is not text in UTF-8, UTF-16 or Windows-1252")
    if reading.encoding == "cp1252":  # Nearly any bytes pass for it, damaged UTF-8 included.
        logger.warning("%s is not UTF-8, so it is read as Windows-1252", source)
    if not text or text.isspace():
        raise InputError(f"{source}: the file is empty")
    return Decoded(data, _ENCODINGS[reading.encoding], text)


def _with_plain_lines(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end have a byte-order mark at each seam.
    return text.replace("\n\ufeff", "\n")
