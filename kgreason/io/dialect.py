"""How a line of delimited text is split into cells."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kgreason.errors import InputError
from kgreason.io.columns import Choice, is_header
from kgreason.io.layout import Row
from kgreason.io.text import error_at, excerpt

_NAMES = {"\t": "tab", " ": "space", ",": "comma", ";": "semicolon", "|": "pipe"}


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True

    @property
    def name(self) -> str:
        return _NAMES.get(self.delimiter, repr(self.delimiter))

    def split(self, line: str) -> list[str]:
        """The cells of one line, leniently: enough to recognise the dialect."""
        if not self.quoted:
            return line.split(self.delimiter)
        return next(csv.reader([line.strip(" ")], delimiter=self.delimiter, skipinitialspace=True))

    def rows(self, text: str, source: str, first: int = 1, trim: bool = True) -> Iterator[Row]:
        """The cells of each row from line `first` on, with the line on which the row starts."""
        lines = text.split("\n")[first - 1 :]
        if not self.quoted:
            yield from enumerate((line.split(self.delimiter) for line in lines), first)
            return
        ended = ((line.strip(" ") if trim else line) + "\n" for line in lines)
        reader = csv.reader(ended, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        start = first
        try:
            for cells in reader:
                yield start, cells
                start = first + reader.line_num
        except csv.Error as error:
            cause = f"a quote is misplaced or not closed ({error})"
            raise error_at(source, start, cause) from error


TAB, SPACE = Dialect("\t", quoted=False), Dialect(" ")
# Names hold commas more often than semicolons, so a semicolon wins a tie.
_PUNCTUATED = (Dialect(";"), Dialect(","), Dialect("|"))


def parse_delimiter(text: str) -> str:
    """The character that the value of `--delimiter` stands for."""
    by_name = {name: mark for mark, name in _NAMES.items()} | {"\\t": "\t"}
    mark = text if len(text) == 1 else by_name.get(text.strip().lower().removesuffix("s"))
    if mark is None or mark in '"\r\n\0' or mark.isalnum():
        names = ", ".join(_NAMES.values())
        raise InputError(f"--delimiter {excerpt(text)}: give one punctuation mark, or {names}")
    return mark


def find_dialect(lines: Sequence[str], choice: Choice | None, delimiter: str | None) -> Dialect:
    """The dialect in which one of the first `lines` is a header, or else the likeliest."""
    # Tab-separated text has no quoting, unless its own header shows that it has.
    dialects = [TAB, Dialect("\t"), *_PUNCTUATED, SPACE]
    if delimiter is not None:
        dialects = [d for d in dialects if d.delimiter == delimiter] or [Dialect(delimiter)]
    for line in lines:
        for dialect in dialects:
            # In a sentence that mentions the columns, spaces are no delimiter.
            is_prose = dialect == SPACE and delimiter is None and any(x in line for x in "\t;,")
            if not is_prose and is_header(dialect.split(line), choice):
                return dialect
    return dialects[0] if delimiter else likeliest_dialect(lines, 3)


def likeliest_dialect(lines: Sequence[str], width: int) -> Dialect:
    """The dialect of `lines` that should have `width` cells each."""
    common = [
        d for d in (TAB, *_PUNCTUATED) if 2 * sum(d.delimiter in x for x in lines) >= len(lines)
    ]
    if TAB in common:
        return TAB

    def fit(dialect: Dialect) -> tuple[int, int]:
        widths = [len(dialect.split(line)) for line in lines]
        return sum(found >= width for found in widths), widths.count(width)

    return max(common, key=fit, default=SPACE)
