"""Where the facts are among the rows and the columns of a table."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kgreason.errors import InputError
from kgreason.io.columns import USAGE, Positions, Shape, role_of_word, truth_of
from kgreason.io.table import NumberedCells, Table, filled
from kgreason.io.text import excerpt

logger = logging.getLogger(__name__)

_RELATION_LABEL = re.compile(r"(relation(ship)?|predicate)[ _]?(id|name|type|label)?", re.I)


class Layout(NamedTuple):
    """The first row that may be a fact, the number of columns, and those that hold the names."""

    start: int
    width: int
    columns: Positions
    header: tuple[str, ...] = ()
    title: str = ""

    def describe(self) -> str:
        labels = (
            excerpt(self.header[i]) if i < len(self.header) else str(i + 1) for i in self.columns
        )
        columns = f"head, relation, tail in columns {', '.join(labels)}"
        return f"{columns}; title {excerpt(self.title)} skipped" if self.title else columns


def find_layout(table: Table, shape: Shape) -> Layout:
    if table.is_ordered:
        return Layout(0, table.cells.shape[1], (0, 1, 2), table.header or ())
    if table.header is not None:
        return _layout_of_frame(table, table.header, shape)
    if not (sample := table.sample()):
        raise InputError(f"{table.source} holds no facts")
    for position, (number, cells) in enumerate(sample):
        if not shape.is_header(cells):
            continue
        for above, title in sample[:position]:
            if len(filled(title)) == len(filled(cells)):
                raise table.error(above, f"a row comes before the header on {table.unit} {number}")
        columns = shape.columns(cells, table.at(number))
        width = max(*filled(cells), *columns) + 1
        return Layout(number + 1, width, columns, tuple(cells), _title(sample[:position]))
    return _unnamed_layout(table, sample, shape)


def _layout_of_frame(table: Table, header: tuple[str, ...], shape: Shape) -> Layout:
    columns, width = shape.columns(header, table.source), table.cells.shape[1]
    shown = f"{width} columns" + f", {excerpt(', '.join(header))}" * bool(header)
    if max(columns) >= width:
        raise InputError(f"{table.source}: column {max(columns) + 1} is needed, of {shown}")
    is_labelled = width == 4 and not header and _is_labelled(table.sample(), 3)
    if width > 3 + is_labelled and not shape.is_chosen and not shape.is_header(header):
        raise InputError(f"{table.source}: there are {shown}; use {USAGE}")
    return Layout(0, width, columns, header)


def _unnamed_layout(table: Table, sample: list[NumberedCells], shape: Shape) -> Layout:
    """The layout of a table with no header that names all three columns."""
    skipped = next((i for i, (_, cells) in enumerate(sample) if len(filled(cells)) > 1), 0)
    titles, (number, first), rest = sample[:skipped], sample[skipped], sample[skipped + 1 :]
    columns = shape.columns(first, table.at(number))
    used = sorted({i for _, cells in sample[skipped:] for i in filled(cells)})
    if shape.is_chosen:
        usual = Counter(len(cells) for _, cells in sample[skipped:]).most_common(1)[0][0]
        width = max(min(usual, used[-1] + 1), max(columns) + 1)
    elif len(used) == 3 or (len(used) == 4 and _is_labelled(sample[skipped:], used[3])):
        columns, width = tuple(used[:3]), used[-1] + 1
    else:
        width = 3

    layout = Layout(number, width, columns, title=_title(titles))
    if len(first) >= width and _passes_for_header([first[i] for i in columns], rest):
        logger.warning("%s: %s is taken for a header", table.at(number), excerpt(", ".join(first)))
        return layout._replace(start=number + 1, header=tuple(first))
    for above, cells in titles:
        # A spreadsheet pads a title and a writer sets it apart. Otherwise it may be a broken fact.
        if not shape.is_chosen and len(cells) < 3 and number == above + 1:
            cause = f"expected 3 columns, found {len(cells)} in {excerpt(''.join(cells))}"
            raise table.error(above, f"{cause}; if this is a title, use --columns 1,2,3")
        logger.warning("%s: %s is taken for a title", table.at(above), excerpt("".join(cells)))
    return layout


def _is_labelled(rows: Sequence[NumberedCells], column: int) -> bool:
    """Whether most `rows` have 1, 0 or -1 in `column`, as for triple classification."""
    labelled = sum(truth_of("".join(cells[column : column + 1])) is not None for _, cells in rows)
    return 2 * labelled >= len(rows)


def _passes_for_header(names: list[str], rest: Sequence[NumberedCells]) -> bool:
    head, relation, tail = names
    if not rest or "?" in (head, tail) or any(relation in cells for _, cells in rest):
        return False
    are_variables = all(name.startswith("?") for name in names)
    are_roles = (role_of_word(head), role_of_word(tail)) == ("head", "tail")
    return are_variables or are_roles or bool(_RELATION_LABEL.fullmatch(relation))


def _title(rows: Sequence[NumberedCells]) -> str:
    return " ".join(cell for _, cells in rows for cell in cells if cell)
