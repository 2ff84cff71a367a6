"""Delimited text with a head, a relation and a tail in each row."""

import functools
import logging
import re
from collections.abc import Iterator
from itertools import islice

from kgreason.data import NamedTriple
from kgreason.errors import InputError
from kgreason.io.columns import ROLES, parse_choice
from kgreason.io.dialect import TAB, find_dialect, parse_delimiter
from kgreason.io.escapes import from_cells
from kgreason.io.layout import SAMPLE_ROWS, Place, filled, find_layout
from kgreason.io.limits import check_lines
from kgreason.io.options import ReadOptions
from kgreason.io.text import Decoded, clean_names, error_at, excerpt, filled_lines

logger = logging.getLogger(__name__)

_COMMENT = re.compile(r"(?:\s*+# [^\t,;\n]*+\n)+")
_EXCEL_HINT = re.compile(r"sep=([,;|\t])\1*\n")


class Table:
    """The `content` of a file that messages call `source`, with its dialect and layout found."""

    def __init__(self, content: Decoded, source: str, options: ReadOptions) -> None:
        check_lines(text := content.opening, source)
        delimiter = None if options.delimiter is None else parse_delimiter(options.delimiter)
        if hint := _EXCEL_HINT.match(text):
            text, delimiter = "\n" + text[hint.end() :], delimiter or hint[1]
        if comment := _COMMENT.match(text):
            logger.warning("%s: %s is taken for a comment", source, excerpt(comment[0].strip()))
            text = "\n" * comment[0].count("\n") + text[comment.end() :]
        self.content, self.source = content, source

        choice = parse_choice(options.columns)
        used = (row for row in filled_lines(text) if row[1].strip("\t ,;|"))
        lines = dict(islice(used, SAMPLE_ROWS))
        self.dialect = find_dialect(list(lines.values()), choice, delimiter)
        rows = ((number, self.dialect.split(line)) for number, line in lines.items())
        if not (sample := [row for row in rows if filled(row[1])]):
            raise InputError(f"{source}: the file is empty")
        self.layout = layout = find_layout(sample, choice, Place(source))

        first = sample[0][1]
        if self.dialect == TAB and all(x.startswith('"') and x.endswith('"') for x in first):
            logger.warning("%s: tab-separated text has no quoting; names keep their quotes", source)
        # A program that quotes even its header leaves no stray quotes or spaces.
        self._all_quoted = bool(layout.header) and lines[layout.start - 1].startswith('"')
        self._escaped = layout.may_be_ours and self.dialect.delimiter in ",;"

    def names(self, cells: list[str]) -> list[str]:
        return clean_names(from_cells(cells) if self._escaped else cells)

    def rows(self) -> Iterator[tuple[int, NamedTriple]]:
        """The line and the names of every row. Only a row with no content is skipped."""
        layout, dialect, source = self.layout, self.dialect, self.source
        name = functools.cache(lambda cell: self.names([cell])[0])
        head, relation, tail = layout.columns
        trim = dialect.delimiter == " " or not self._all_quoted
        check_lines(self.content.text, source)
        for line, cells in dialect.rows(self.content.text, source, layout.start, trim):
            if layout.ignores(cells):
                continue
            if len(cells) < layout.width or filled(cells[layout.width :]):
                raise error_at(source, line, self._wrong_width(cells))
            triple = name(cells[head]), name(cells[relation]), name(cells[tail])
            if not all(triple):
                raise error_at(source, line, f"the {ROLES[triple.index('')]} is empty")
            if trim and any("\n" in x and dialect.delimiter in x for x in triple):
                raise error_at(source, line, "a quote in a name is not closed on its line")
            yield line, triple

    def _wrong_width(self, cells: list[str]) -> str:
        cause = (
            f"expected {self.layout.width} columns separated by {self.dialect.name}s, "
            f"found {len(cells)} in {excerpt(self.dialect.delimiter.join(cells))}"
        )
        if len(cells) == 1:
            return f"{cause}; --delimiter names another separator"
        if len(cells) > 3 and not self.layout.header:
            return f"{cause}; further columns need a header that names the three, or --columns"
        return cause
