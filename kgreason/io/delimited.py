"""Delimited text. pandas splits the cells."""

from __future__ import annotations

import csv
import io
import logging
import re
from contextlib import suppress
from itertools import islice, takewhile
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
_BLOCK = 2**22  # Small enough to stay in a CPU's cache.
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
        cell = re.compile(opening + b'[^"]*+(?:""[^"]*+)*+"(?= *(?![^%b\r\n]))' % mark)
        data = cell.sub((lambda x: b"q" + b"\0" * x[0].count(b"\n")) if count_lines else b"q", data)
        return data, stray.start() if (stray := re.search(opening, data)) else None


_TAB, _SPACE = _Dialect("\t", quoted=False), _Dialect(" ")
# Names hold commas more often than semicolons, so a semicolon wins a tie.
_PUNCTUATED = (_Dialect(";"), _Dialect(","), _Dialect("|"))


def read_delimited(content: Decoded, source: str, shape: Shape, delimiter: str | None) -> Table:
    check_lines(text := content.opening, source)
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

    data = _plain_bytes(content, source)
    start = header or next((n for n, line in lines.items() if dialect.delimiter in line), 0)
    titles = [lines.get(number, "").encode() for number in range(1, max(skipped + 1, start))]
    # Comments go, and a title may have any quotes.
    top = [x.replace(b'"', b"") if dialect.outline(x)[1] is not None else x for x in titles]
    if (top := [b"" if header and x[:1] == b"#" else x for x in top]) != titles or skipped:
        data = b"\n".join([*top, data.split(b"\n", len(top))[-1]])
    if has_dots := shape.width == 3 and _ends_in_dots(list(lines.values()), dialect):
        data = re.sub(rb"(?m)\.(?=[ \t\r]*+$)", b"", data)
    if shape.width == 2 and dialect == _SPACE and b'"' not in data:  # The value may have spaces.
        data, dialect = re.sub(rb"(?m)^ *+(\S++) ", rb"\1\t", data), _TAB

    mark = dialect.delimiter
    form = f"{NAMES.get(mark, repr(mark))}-separated text, {content.encoding}"
    cells, widths, spanning = _split(data, source, dialect, header)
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
    return Table(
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


def _plain_bytes(content: Decoded, source: str) -> bytes:
    """UTF-8 with no byte-order mark and no lone return. Most files are that already."""
    codes = np.frombuffer(data := content.data, np.uint8)
    blocks = (codes[start : start + 2**18 + 1] for start in range(0, len(data), 2**18))
    has_lone_return = b"\r" in data and any(((x[:-1] == 13) > (x[1:] == 10)).any() for x in blocks)
    is_plain = content.encoding == "UTF-8" and "\ufeff" not in content.raw and not has_lone_return
    check_lines(content.raw if is_plain else content.text, source)
    return data.removeprefix("\ufeff".encode()) if is_plain else content.text.encode()


def _split(
    data: bytes, source: str, dialect: _Dialect, header: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The cells, each row's number of cells, and the positions of the rows that span lines."""
    if not (mark := dialect.delimiter).isascii():  # pandas takes one byte.
        data = data.replace(mark.encode(), b"\x1f")
        cells, *rest = _split(data, source, _Dialect("\x1f"), header)
        return cells.replace("\x1f", mark, regex=True), rest[0], rest[1]
    data += b"" if data.endswith(b"\n") else b"\n"
    outline, stray = dialect.outline(data)
    block, breaks = _BLOCK, np.zeros(1, int)
    if stray is not None or (outline is not data and outline.count(b"\n") < data.count(b"\n")):
        outline, stray = dialect.outline(data := data.replace(b"\r\n", b"\n"), count_lines=True)
        block, breaks = len(data), np.array([x.count(b"\0") for x in outline.split(b"\n")[:-1]])
    if stray is not None:
        line = outline.count(b"\n", 0, stray) + outline.count(b"\0", 0, stray) + 1
        raise error_at(source, line, "a quote is misplaced or not closed")

    def numbers(rows: int) -> pd.Index:
        return pd.RangeIndex(1, rows + 1) + (breaks.cumsum() - breaks if breaks.any() else 0)

    # Most tables are narrow, and regular below their header, so their cells need no counting.
    cells, width = None, outline.count(ord(mark), outline.rfind(b"\n", 0, -1) + 1) + 1
    with suppress(pd.errors.ParserError):
        cells = _parse(data, dialect, width, block) if width <= _NARROW else None
    if cells is not None and not breaks.any() and cells[width - 1][header:].ne("").all():
        widths = np.broadcast_to(width, len(cells))
    else:
        if dialect == _SPACE:
            outline = re.sub(rb" (?:(?<![^\n] ) *+|(?=[ \r\n]))", b"", outline)
        marks = outline.translate(None, bytes(set(range(256)) - {10, ord(mark)}))
        widths = np.diff(np.flatnonzero(np.frombuffer(marks, np.uint8) == 10), prepend=-1)
    if cells is None:
        check_cells(widths, f"{source}, line {numbers(len(widths))[widths.argmax()]}")
        cells = _parse(data, dialect, widths.max() + (dialect == _SPACE), block)
    return cells.set_axis(numbers(len(widths))), widths, np.flatnonzero(breaks)


def _parse(data: bytes, dialect: _Dialect, width: int, block: int) -> pd.DataFrame:
    # A first row of text makes every column text, which is much faster than asking for it.
    first, stream, frames = dialect.delimiter.join("x" * width).encode(), io.BytesIO(data), []
    while part := stream.read(block):
        text = b"".join([first, b"\n", part, stream.readline()])
        frame = pd.read_csv(
            io.BytesIO(text),
            sep=dialect.delimiter,
            header=None,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=dialect.quoted and b" " in text,
            quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
            low_memory=False,
        )
        frames.append(frame.iloc[1:])
    return pd.concat(frames, ignore_index=True)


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
