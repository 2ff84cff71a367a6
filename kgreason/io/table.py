"""What every reader gives: rows of cells, with no decision yet about what they mean."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

import numpy as np

from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.columns import ROLES

SAMPLE_ROWS = 50
NumberedCells = tuple[int, list[str]]


@dataclass(eq=False)
class Table:
    """The content of one file or object.

    Attributes:
        cells: its columns are 0, 1, 2… and its index has the rising numbers of the rows.
        values: if given, the distinct values of each column, and `cells` are positions in them.
        source, unit: what messages call the table, and one of its rows.
        form: how the source was understood, in words.
        flags: the fields of `ReadOptions` that have a meaning for this form.
        header: the columns' labels. None if they, and titles, may be among the first rows.
        is_ordered: the form itself says that the columns are head, relation and tail.
        delimiter, widths: of delimited text, with the number of cells `[rows]` that were written.
        faults: why the cell at a row's number and a column cannot be a name.
        is_spreadsheet, has_brackets: names may be escaped as by `format_csv`, or be `<like this>`.
        labels, types: those that the source itself gives, by name.
        default_labels: for names that no source gives a label.
        entity_names, relation_names: by id, if the source has ids that must be kept.
    """

    cells: pd.DataFrame
    source: str
    form: str
    unit: str = "row"
    flags: tuple[str, ...] = ("columns",)
    header: tuple[str, ...] | None = None
    is_ordered: bool = False
    values: dict[int, pd.Index] = field(default_factory=dict)
    delimiter: str = ""
    widths: np.ndarray | None = None
    faults: dict[tuple[int, int], str] = field(default_factory=dict)
    is_spreadsheet: bool = False
    has_brackets: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    default_labels: dict[str, str] = field(default_factory=dict)
    entity_names: Sequence[str] = ()
    relation_names: Sequence[str] = ()

    @classmethod
    def of_facts(cls, facts: Any, source: str, form: str, **fields: Any) -> Self:
        """For a form that has no columns to choose. `facts` are rows, or columns by position."""
        fields = {"unit": "fact", "flags": (), "header": ROLES, "is_ordered": True, **fields}
        cells = pd.DataFrame(facts, columns=range(len(fields["header"])))
        return cls(cells.set_axis(range(1, len(cells) + 1)), source, form, **fields)

    def at(self, number: int) -> str:
        return f"{self.source}, {self.unit} {number}"

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.at(number)}: {cause}")

    def rows(self, positions: np.ndarray | slice = slice(None)) -> Iterator[NumberedCells]:
        """The number and the clean text of each row at `positions`, with no padding."""
        cells = self.cells.iloc[positions]
        widths = np.full(len(cells), None) if self.widths is None else self.widths[positions]
        for start in range(0, len(cells), 1000):  # Most callers stop early.
            part = cells.iloc[start : start + 1000]
            if self.values:
                decoded = {i: self.values[i].take(part[i].to_numpy(int)) for i in part}
                part = pd.DataFrame(decoded, part.index)
            part = part.astype(object)
            values = part.where(part.notna(), None).to_numpy().tolist()
            for number, row, width in zip(part.index, values, widths[start:], strict=False):
                yield number, list(map(value_name, row[:width]))

    def coded(
        self, column: int, positions: np.ndarray | slice = slice(None), *, as_text: bool = False
    ) -> tuple[np.ndarray, pd.Index]:
        """The cells `[n]` of `column` at `positions`, as places in a list of their values.

        A missing cell is empty. Only with `as_text` may a cell hold a list.
        """
        if column not in self.cells:
            codes = np.zeros(len(self.cells.index[positions]), int)
            return codes, pd.Index([""][: len(codes)])
        cells = self.cells[column].iloc[positions]
        try:
            codes, values = (
                cells.astype("string") if as_text and not self.values else cells
            ).factorize()
        except (TypeError, NotImplementedError) as error:
            cause = "a cell holds a list or a record, not a name"
            raise InputError(f"{self.source}: {cause}") from error
        if self.values:
            values = self.values[column].take(values.to_numpy(int))
        elif isinstance(values, pd.CategoricalIndex):
            values = values.categories.take(values.codes)
        if len(codes) and codes.min() < 0:
            codes[codes < 0], values = len(values), values.astype(object).append(pd.Index([""]))
        return codes, values

    def sample(self) -> list[NumberedCells]:
        """The first rows that are not empty."""
        return list(islice((row for row in self.rows() if any(row[1])), SAMPLE_ROWS))


def merged_values(lists: list[pd.Index]) -> tuple[list[np.ndarray], pd.Index]:
    """The place of each value of each of `lists` among their distinct values, and those values."""
    if len({values.dtype for values in lists}) > 1:  # Large integers must not become floats.
        lists = [values.astype(object) for values in lists]
    places, distinct = pd.concat(map(pd.Series, lists), ignore_index=True).factorize()
    return np.split(places, np.cumsum([len(values) for values in lists])[:-1]), distinct


def filled(cells: Sequence[str]) -> list[int]:
    """The positions of the cells that are not empty."""
    return [i for i, cell in enumerate(cells) if cell]


def largest_classes(members: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Of each entity's classes the largest, which is the one that rules out the fewest answers."""
    members = set(members)
    size = Counter(kind for _, kind in members)
    return dict(sorted(members, key=lambda member: (size[member[1]], member[1])))
