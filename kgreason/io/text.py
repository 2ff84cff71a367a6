"""From a file to text, and what every reader shares."""

import gzip
import logging
import math
import os
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from kgreason.errors import InputError

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]

_BINARY_FORMS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1\x15": "a Parquet file",
}


def clean_name(text: str) -> str:
    """`text` as the readers store a name: with no space around it, and in Unicode's form NFC."""
    return unicodedata.normalize("NFC", text.strip())


def error_at(source: str, line: int, cause: str) -> InputError:
    return InputError(f"{source}, line {line}: {cause}")


def excerpt(text: str) -> str:
    """`text` for a message: short, and with its control codes escaped."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """The number and the content of each line that is not blank."""
    # `splitlines` would also break at characters that may be part of a name.
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def read_text(path: StrPath) -> str:
    """The content of a text file that is not empty, gzipped or not, with `\\n` between lines."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    return decode(data, str(path))


def decode(data: bytes, source: str) -> str:
    """As `read_text`, for the bytes of a file that messages call `source`."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{source}: the gzip file is damaged: {error}") from error
    for magic, form in _BINARY_FORMS.items():
        if data.startswith(magic):
            raise InputError(f"{source}: this is {form}, which cannot be read; save it as text")

    # Names are no prose, so how natural a reading looks must neither reject nor choose it.
    readings = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    reading = min(readings, key=lambda match: match.encoding == "cp1252", default=None)
    if reading is None or "\0" in (text := str(reading)):
        raise InputError(f"{source}: this is not text in UTF-8, UTF-16 or Windows-1252")
    if reading.encoding == "cp1252":  # Nearly any bytes pass for it, damaged UTF-8 included.
        logger.warning("%s is not UTF-8, so it is read as Windows-1252", source)
    # Files that were joined end to end have a byte-order mark at each seam.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    if not text.strip():
        raise InputError(f"{source}: the file is empty")
    return text
