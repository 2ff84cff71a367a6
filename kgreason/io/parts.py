"""A large table arrives in parts. They are joined with one integer for each cell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from kgreason.deferred import pd
from kgreason.io.cells import value_name
from kgreason.io.columns import Shape
from kgreason.io.facts import Facts, find_facts, truth_columns
from kgreason.io.layout import Layout, find_layout
from kgreason.io.limits import check_cells
from kgreason.io.table import Table, merged_values

_UNREAD = "…"


def gather_facts(parts: Iterator[Table], shape: Shape, *, keep_cells: bool = False) -> Facts:
    """`find_facts` for the table of `parts`.

    Args:
        keep_cells: keep the text of the columns that have no bearing on the facts.
    """
    layout = find_layout(first := next(parts), shape)
    return find_facts(joined(chain([first], parts), layout, keep_cells), shape, layout)


def joined(parts: Iterator[Table], layout: Layout | None = None, keep_cells: bool = True) -> Table:
    """The table of `parts`, whose rows are numbered through."""
    if len(ahead := list(islice(parts, 2))) == 1:
        return ahead[0]
    columns: dict[int, _Column] = defaultdict(_Column)
    faults: dict[tuple[int, int], str] = {}
    numbers, widths, rows = [], [], 0
    for part in chain(ahead, parts):
        coded, idle = _coded_columns(part, layout, keep_cells)
        for i, (codes, values) in coded.items():
            columns[i].put(rows, codes, values)
        rows += len(part.cells)
        numbers.append(part.cells.index)
        widths += [] if part.widths is None else [part.widths.astype(np.int32)]
        faults |= {at: x for at, x in part.faults.items() if keep_cells or at[1] not in idle}
    index = numbers[0].append(numbers[1:])
    written = np.concatenate(widths) if widths else None
    if written is not None:
        check_cells(written, part.at(index[written.argmax()]))
    cells = pd.DataFrame({i: columns[i].codes(rows) for i in sorted(columns)}, index, copy=False)
    values = {i: column.values for i, column in columns.items()}
    return replace(part, cells=cells, values=values, widths=written, faults=faults)


class _Column:
    """The distinct `values` of a column so far, and a position among them for each row."""

    def __init__(self) -> None:
        self.values = pd.Index([])
        self._done: list[tuple[int, np.ndarray]] = []
        self._waiting: list[tuple[int, np.ndarray, pd.Index]] = []

    def put(self, first_row: int, codes: np.ndarray, values: pd.Index) -> None:
        self._waiting.append((first_row, _narrow(codes, values), values))
        # Waiting for more values than there are keeps the work of all merges linear.
        if sum(len(x[2]) for x in self._waiting) > 2 * max(len(self.values), len(values)):
            self._merge()

    def codes(self, rows: int) -> np.ndarray:
        """`[rows]`. Where a part was too narrow to have this column, its cells are empty."""
        self._merge()
        if sum(len(part) for _, part in self._done) < rows:
            self.values = self.values.append(pd.Index([""]))
        codes = np.full(rows, len(self.values) - 1, np.min_scalar_type(len(self.values)))
        while self._done:
            first_row, part = self._done.pop()
            codes[first_row : first_row + len(part)] = part
        return codes

    def _merge(self) -> None:
        if not self._waiting:
            return
        known = [self.values] if self._done else []
        # Values come out in the order of their first use, so the known ones keep their places.
        places, self.values = merged_values(known + [values for *_, values in self._waiting])
        for (first_row, codes, _), place in zip(self._waiting, places[len(known) :], strict=True):
            self._done.append((first_row, _narrow(place, self.values)[codes]))
        self._waiting = []


def _narrow(codes: np.ndarray, values: pd.Index) -> np.ndarray:
    return codes.astype(np.min_scalar_type(len(values)))


def _coded_columns(
    part: Table, layout: Layout | None, keep_cells: bool
) -> tuple[dict[int, tuple[np.ndarray, pd.Index]], set[int]]:
    """`Table.coded` for each column of `part`, and which columns have no bearing on the facts."""
    idle, coded, kept = set(part.cells), {}, np.ones(len(part.cells), bool)
    if layout is not None:
        truths = dict(truth_columns(layout))
        idle &= set(range(layout.width)).difference(layout.columns, truths)
        for i in sorted(set(part.cells).union(layout.columns) - idle):
            coded[i] = part.coded(i, as_text=i in truths)
        if idle and not keep_cells:
            # Whatever its other cells hold, a row with a relation is no node, header or empty row.
            codes, relations = coded[i := layout.columns[1]]
            others = {"", *layout.header[i : i + 1]}
            kept = np.array([value_name(x) in others for x in relations], bool)[codes]
    texts = [cells for _, cells in part.rows(np.flatnonzero(kept))] if idle else []
    codes = kept.cumsum() * kept
    for i in idle:
        coded[i] = codes, pd.Index([_UNREAD, *("".join(cells[i : i + 1]) for cells in texts)])
    return coded, idle
