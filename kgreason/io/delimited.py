"""Delimited text. pandas splits the cells."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import NamedTuple

import numpy as np

from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io.columns import Shape
from kgreason.io.limits import check_cells, check_lines
from kgreason.io.table import SAMPLE_ROWS, Table
from kgreason.io.text import Decoded, error_at, excerpt, filled_lines

logger = logging.getLogger(__name__)

NAMES = {"\t": "tab", " ": "space", ",": "comma", ";": "semicolon", "|": "pipe"}
_COMMENT = re.compile(r"(?:\s*+# [^\t,;\n]*+\n)+")
_EXCEL_HINT = re.compile(r"sep=([,;|\t])\1*\n")
_NARROW = 8


class _Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True

    def words(self, line: str) -> list[str]:
        """The filled cells of one line, roughly: enough to recognise a header."""
        mark = re.escape(self.delimiter)
        quoted = f' *"([^"]*)" *(?:{mark}|$)|' if self.quoted else "()"
        return list(map("".join, re.findall(f"{quoted}([^{mark}]+)", line)))

    def outline(self, data: bytes, count_lines: bool = False) -> tuple[bytes, int | None]:
        """`data` with one letter for each quoted cell, and the place of a quote that opens none.

        pandas pads short rows and forgives misplaced quotes, so this is how both are found.
        With `count_lines`, a NUL stays for each line break in a cell.
        """
        if not self.quoted or b'"' not in data:
            return data, None
        mark = re.escape(self.delimiter).encode()
        opening = b'(?:"(?<![^%b\n]")| (?<![^%b\n] ) *+")' % (mark, mark)
        cell = re.compile(opening + b'[^"]*+(?:""[^"]*+)*+"(?= *(?![^%b\n]))' % mark)
        data = cell.sub((lambda x: b"q" + b"\0" * x[0].count(b"\n")) if count_lines else b"q", data)
        return data, stray.start() if (stray := re.search(opening, data)) else None


_TAB, _SPACE = _Dialect("\t", quoted=False), _Dialect(" ")
# Names hold commas more often than semicolons, so a semicolon wins a tie.
_PUNCTUATED = (_Dialect(";"), _Dialect(","), _Dialect("|"))


def read_delimited(content: Decoded, shape: Shape, delimiter: str | None) -> Iterator[Table]:
    """The table in parts, one for each block of the text."""
    check_lines(text := content.opening, source := content.source)
    delimiter = None if delimiter is None else _parse_delimiter(delimiter)
    skipped = 0
    if hint := _EXCEL_HINT.match(text):
        text, delimiter, skipped = "\n" + text[hint.end() :], delimiter or hint[1], 1
    if comment := _COMMENT.match(text):
        skipped = comment[0].count("\n")
        text = "\n" * skipped + text[comment.end() :]
    notes = sum(1 for _ in takewhile(lambda row: row[1][0] == "#", filled_lines(text)))
    used = (row for row in filled_lines(text) if row[1].strip("\t ,;|"))
    if not (lines := dict(islice(used, notes + SAMPLE_ROWS))):
        raise InputError(f"{source}: the file is empty")
    dialect, header = _find_dialect(lines, shape, delimiter)
    if comment and not header:
        logger.warning("%s: %s is taken for a comment", source, excerpt(comment[0].strip()))
    if dialect == _TAB and re.fullmatch(r'"[^\t]*"(\t"[^\t]*")*', next(iter(lines.values()))):
        logger.warning("%s: tab-separated text has no quoting; names keep their quotes", source)

    start = header or next((n for n, line in lines.items() if dialect.delimiter in line), 0)
    titles = [lines.get(number, "").encode() for number in range(1, max(skipped + 1, start))]
    # Comments go, and a title may have any quotes.
    top = [x.replace(b'"', b"") if dialect.outline(x)[1] is not None else x for x in titles]
    top = [b"" if header and x[:1] == b"#" else x for x in top]
    has_dots = shape.width == 3 and _ends_in_dots(list(lines.values()), dialect)
    # The value of a name may have spaces.
    if has_values := shape.width == 2 and dialect == _SPACE and '"' not in content.text:
        dialect = _TAB

    def blocks() -> Iterator[bytes]:
        line = 1
        for block in content.blocks():
            check_lines(block, source, first_line=line)
            data = block.encode()
            if line == 1 and top:
                data = b"\n".join([*top, *data.split(b"\n", len(top))[len(top) :]])
            if has_dots:
                data = re.sub(rb"(?m)\.(?=[ \t]*+$)", b"", data)
            line += _count_lines(data)
            yield re.sub(rb"(?m)^ *+(\S++) ", rb"\1\t", data) if has_values else data

    mark = dialect.delimiter
    form = f"{NAMES.get(mark, repr(mark))}-separated text, {content.encoding}"
    for cells, widths, spanning in _split(blocks(), source, dialect, header):
        # A program that quotes even its header leaves no stray quotes.
        suspects = cells.iloc[[] if lines.get(header, "")[:1] == '"' else spanning]
        faults = {
            place: "has a quote that is not closed on its line"
            for place, cell in (suspects.stack().items() if len(suspects) else ())
            if "\n" in cell and mark in cell
        }
        if (blank := cells[0].eq("").to_numpy(bool, copy=True)).any():
            blank[blank] = cells[blank].eq("").all(axis=1)
            cells, widths = cells[~blank], widths[~blank]
        yield Table(
            cells,
            source,
            form + ", with closing dots" * has_dots,
            "line",
            ("columns", "delimiter"),
            delimiter=mark,
            widths=widths,
            faults=faults,
            is_spreadsheet=mark in ",;",
            has_brackets=has_dots,
        )


def _split(
    blocks: Iterator[bytes], source: str, dialect: _Dialect, header: int
) -> Iterator[tuple[pd.DataFrame, np.ndarray, np.ndarray]]:
    """For each block: its cells, each row's number of cells, and which rows span lines."""
    if not (mark := dialect.delimiter).isascii():  # pandas takes one byte.
        blocks = (data.replace(mark.encode(), b"\x1f") for data in blocks)
        for cells, widths, spanning in _split(blocks, source, _Dialect("\x1f"), header):
            yield cells.replace("\x1f", mark, regex=True), widths, spanning
        return
    for first, data, outline, breaks in _whole_rows(blocks, source, dialect):
        numbers = pd.RangeIndex(first, first + _count_lines(outline))
        numbers += breaks.cumsum() - breaks if breaks.any() else 0
        # Most tables are narrow, and regular below their header, so their cells need no counting.
        cells, width = None, outline.count(ord(mark), outline.rfind(b"\n", 0, -1) + 1) + 1
        with suppress(pd.errors.ParserError):
            cells = _parse(data, dialect, width) if width <= _NARROW else None
        below = slice(max(header + 1 - first, 0), None)
        if cells is not None and not breaks.any() and cells[width - 1][below].ne("").all():
            widths = np.broadcast_to(width, len(cells))
        else:
            if dialect == _SPACE:
                outline = re.sub(rb" (?:(?<![^\n] ) *+|(?=[ \n]))", b"", outline)
            marks = outline.translate(None, bytes(set(range(256)) - {10, ord(mark)}))
            widths = np.diff(np.flatnonzero(np.frombuffer(marks, np.uint8) == 10), prepend=-1)
        if cells is None:
            check_cells(widths, f"{source}, line {numbers[widths.argmax()]}")
            cells = _parse(data, dialect, widths.max() + (dialect == _SPACE))
        yield cells.set_axis(numbers), widths, np.flatnonzero(breaks)


def _whole_rows(
    blocks: Iterator[bytes], source: str, dialect: _Dialect
) -> Iterator[tuple[int, bytes, bytes, np.ndarray]]:
    """`blocks`, cut anew so that none ends in a quoted cell.

    Each comes with the number of its first line, its outline, and the line breaks within each row.
    """
    first, rest = 1, b""
    for block in chain(filter(None, blocks), [b""]):
        data, waited = rest + block, bool(rest)
        if not data:
            return
        data += b"" if data.endswith(b"\n") else b"\n"
        (outline, stray), lines = dialect.outline(data), _count_lines(data)
        rest, breaks = b"", np.zeros(1, int)
        if stray is not None or (outline is not data and _count_lines(outline) < lines):
            outline, stray = dialect.outline(data, count_lines=True)
            rows, _, cut = outline[:stray].rpartition(b"\n")
            if stray is not None:  # The next block may close this quote.
                if b"\n" not in outline[:stray] and waited:
                    line = first + cut.count(b"\0")
                    raise error_at(source, line, "a quote is misplaced or not closed")
                outline = outline[: stray - len(cut)]
                lines = outline.count(b"\n") + outline.count(b"\0")
                rest = data.split(b"\n", lines)[-1]
                data = data[: -len(rest)]
            breaks = np.array([row.count(b"\0") for row in rows.split(b"\n")])
        if data:
            yield first, data, outline, breaks
        first += lines


def _count_lines(data: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))


def _parse(data: bytes, dialect: _Dialect, width: int) -> pd.DataFrame:
    # A first row of text makes every column text, which is much faster than asking for it.
    first = dialect.delimiter.join("x" * width).encode()
    return pd.read_csv(
        io.BytesIO(b"\n".join([first, data])),
        sep=dialect.delimiter,
        header=None,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=dialect.quoted and b" " in data,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        low_memory=False,
    ).iloc[1:]


def _parse_delimiter(text: str) -> str:
    by_name = {name: mark for mark, name in NAMES.items()} | {"\\t": "\t"}
    mark = text if len(text) == 1 else by_name.get(text.strip().lower().removesuffix("s"))
    if mark is None or mark in '"\r\n\0' or mark.isalnum():
        names = ", ".join(NAMES.values())
        raise InputError(f"--delimiter {excerpt(text)}: give one punctuation mark, or {names}")
    return mark


def _find_dialect(lines: dict[int, str], shape: Shape, mark: str | None) -> tuple[_Dialect, int]:
    """The dialect in which one of `lines` is a header, and its number; or the likeliest, and 0."""
    # Tab-separated text has no quoting, unless its own header shows that it has.
    dialects = [_TAB, _Dialect("\t"), *_PUNCTUATED, _SPACE]
    if mark is not None:
        dialects = [d for d in dialects if d.delimiter == mark] or [_Dialect(mark)]
    for number, line in lines.items():
        for dialect in dialects:
            # In a sentence that mentions the columns, spaces are no delimiter.
            is_prose = dialect == _SPACE and mark is None and any(x in line for x in "\t;,")
            if not is_prose and shape.is_header(dialect.words(line)):
                return dialect, number
    texts = lines.values()
    common = [d for d in dialects[:-1] if 2 * sum(d.delimiter in x for x in texts) >= len(texts)]

    def fit(dialect: _Dialect) -> tuple[int, int]:
        widths = [dialect.outline(x.encode())[0].count(ord(dialect.delimiter)) + 1 for x in texts]
        return sum(width >= shape.width for width in widths), widths.count(shape.width)

    return dialects[0] if mark or _TAB in common else max(common, key=fit, default=_SPACE), 0


def _ends_in_dots(lines: list[str], dialect: _Dialect) -> bool:
    """Whether rows close with a dot, as AMIE's may. That of `Acme Inc.` is part of the name."""
    dotted = [x[:-1] for x in map(str.rstrip, lines) if x.endswith(".")]
    heads = {x.partition(dialect.delimiter)[0] for x in lines}
    is_apart = 2 * sum(x.endswith((" ", "\t", ">")) for x in dotted) > len(dotted)
    names_head = any(x.rpartition(dialect.delimiter)[2] in heads for x in dotted)
    return 2 * len(dotted) > len(lines) and (is_apart or names_head)
