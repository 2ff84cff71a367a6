"""Delimited text with a head, a relation and a tail in each row."""

import csv
import functools
import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from kgreason.data import NamedTriple
from kgreason.io.text import clean_name, error_at, excerpt, filled_lines

logger = logging.getLogger(__name__)

_ROLES = ("head", "relation", "tail")
_ROLE_OF_LABEL = {
    **dict.fromkeys(["head", "subject", "source"], "head"),
    **dict.fromkeys(["relation", "predicate"], "relation"),
    **dict.fromkeys(["tail", "object", "target"], "tail"),
}
_RELATION_LABEL = re.compile(r"(relation(ship)?|predicate)[ _]?(id|name|type|label)?", re.I)
_COMMENT = re.compile(r"(?:\s*# [^\t,;\n]*\n)+")
_SAMPLE_LINES = 50


class _Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True

    def split(self, line: str) -> list[str]:
        """The cells of one line, leniently: enough to recognise the dialect."""
        if not self.quoted:
            return line.split(self.delimiter)
        start = line[: csv.field_size_limit()].strip(" ")
        return next(csv.reader([start], delimiter=self.delimiter, skipinitialspace=True))


_TAB, _SPACE = _Dialect("\t", quoted=False), _Dialect(" ")
# Names hold commas more often than semicolons, so a semicolon wins a tie.
_PUNCTUATED = (_Dialect(";"), _Dialect(","))


class _Layout(NamedTuple):
    """How rows are split, the header's line (0 for none) and where the three names are."""

    dialect: _Dialect
    header_line: int = 0
    width: int = 3
    columns: tuple[int, ...] = (0, 1, 2)


def parse_table(text: str, source: str) -> Iterator[tuple[int, NamedTriple]]:
    """The line and the names of every row of `text`. Only a row with no content is skipped."""
    if comment := _COMMENT.match(text):
        logger.warning("%s: %s is taken for a comment", source, excerpt(comment[0].strip()))
        text = "\n" * comment[0].count("\n") + text[comment.end() :]
    if not (sample := list(islice(filled_lines(text), _SAMPLE_LINES))):
        return
    layout = _named_layout(sample, source) or _plain_layout(sample, source)
    clean = functools.cache(clean_name)  # Also makes equal names share their memory.
    head, relation, tail = layout.columns
    header = None
    for line, cells in _rows(text, layout, source):
        if line == layout.header_line:
            header = cells
        if cells == header or not "".join(cells).strip():  # Joined files repeat their header.
            continue
        if len(cells) < layout.width or "".join(cells[layout.width :]).strip():
            raise error_at(source, line, _wrong_width(cells, layout))
        triple = clean(cells[head]), clean(cells[relation]), clean(cells[tail])
        if not all(triple):
            raise error_at(source, line, f"the {_ROLES[triple.index('')]} is empty")
        if layout.dialect.quoted and "\n" in "".join(triple):
            raise error_at(source, line, "a quote in a name is not closed on its line")
        yield line, triple


def _rows(text: str, layout: _Layout, source: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row from the header on, with the line on which the row starts."""
    first = max(layout.header_line, 1)
    lines = text.split("\n")[first - 1 :]
    delimiter, quoted = layout.dialect
    if not quoted:
        yield from enumerate((line.split(delimiter) for line in lines), first)
        return
    padded = (line.strip(" ") + "\n" for line in lines)
    reader = csv.reader(padded, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = first
    try:
        for cells in reader:
            yield start, cells
            start = first + reader.line_num
    except csv.Error as error:
        raise error_at(source, start, f"a quote is misplaced or not closed ({error})") from error


def _roles(cells: list[str]) -> list[str | None]:
    return [_ROLE_OF_LABEL.get(cell.strip().casefold()) for cell in cells]


def _named_layout(sample: list[tuple[int, str]], source: str) -> _Layout | None:
    """The layout that a header gives, if there is one."""
    for position, (number, line) in enumerate(sample):
        # Tab-separated text has no quoting, unless its own header shows that it has.
        for dialect in (_TAB, _Dialect("\t"), *_PUNCTUATED, _SPACE):
            cells = dialect.split(line)
            roles = _roles(cells)
            if not set(_ROLES) <= set(roles):
                continue
            if dialect == _SPACE and any(mark in line for mark in "\t;,"):
                continue  # A sentence that mentions the columns.
            for above, title in sample[:position]:
                if sum(bool(cell.strip()) for cell in dialect.split(title)) == len(cells):
                    raise error_at(source, above, f"a row comes before the header on line {number}")
            columns = tuple(_column(role, cells, source, number) for role in _ROLES)
            width = max(i for i, cell in enumerate(cells, 1) if cell.strip())
            return _Layout(dialect, number, width, columns)
    return None


def _column(role: str, header: list[str], source: str, line: int) -> int:
    columns = [i for i, found in enumerate(_roles(header)) if found == role]
    if len(columns) > 1:  # Beside a head or a subject, a "source" says where a fact comes from.
        columns = [i for i in columns if header[i].strip().casefold() != "source"]
    if len(columns) != 1:
        raise error_at(source, line, f"the header has more than one column for the {role}")
    return columns[0]


def _plain_layout(sample: list[tuple[int, str]], source: str) -> _Layout:
    """The layout of a table with no header that names all three columns."""
    lines = [line for _, line in sample]
    common = [
        d for d in (_TAB, *_PUNCTUATED) if 2 * sum(d.delimiter in x for x in lines) >= len(lines)
    ]
    if _TAB in common:
        dialect = _TAB
    else:
        dialect = max(
            common, key=lambda d: sum(len(d.split(x)) == 3 for x in lines), default=_SPACE
        )

    first, *rest = ([cell.strip() for cell in dialect.split(line)] for line in lines)
    number, line = sample[0]
    if len(absent := set(_ROLES).difference(_roles(first))) == 1:
        missing = absent.pop()
        labels = " or ".join(repr(x) for x, role in _ROLE_OF_LABEL.items() if role == missing)
        raise error_at(source, number, f"the header {excerpt(line)} has no column {labels}")
    labelled = len(first) == 3 and "?" not in first and _RELATION_LABEL.fullmatch(first[1])
    if labelled and rest and not any(first[1] in row for row in rest):
        logger.warning("%s, line %d: %s is taken for a header", source, number, excerpt(line))
        return _Layout(dialect, number)
    if dialect == _TAB and all(cell.startswith('"') and cell.endswith('"') for cell in first):
        logger.warning("%s: tab-separated text has no quoting, so names keep their quotes", source)
    return _Layout(dialect)


def _wrong_width(cells: list[str], layout: _Layout) -> str:
    delimiter = layout.dialect.delimiter
    separator = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}[delimiter]
    cause = (
        f"expected {layout.width} columns separated by {separator}, "
        f"found {len(cells)} in {excerpt(delimiter.join(cells))}"
    )
    if len(cells) > 3 and not layout.header_line:
        cause += "; further columns need a header that names the head, relation and tail"
    return cause
