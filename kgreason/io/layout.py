"""Where the facts are among the rows of a table, be it text, a sheet or a data frame."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kgreason.errors import InputError
from kgreason.io.columns import (
    ROLE_OF_LABEL,
    ROLES,
    USAGE,
    Choice,
    Positions,
    header_columns,
    is_header,
    role_of_word,
    roles_of_labels,
)
from kgreason.io.text import clean_name, excerpt

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 50
Row = tuple[int, list[str]]

_RELATION_LABEL = re.compile(r"(relation(ship)?|predicate)[ _]?(id|name|type|label)?", re.I)


class Place(NamedTuple):
    """What messages call a table, and one of its rows."""

    source: str
    unit: str = "line"

    def at(self, number: int) -> str:
        return f"{self.source}, {self.unit} {number}"

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.at(number)}: {cause}")


class Layout(NamedTuple):
    """The first row that may be a fact, the number of columns, and those that hold the names."""

    start: int
    width: int = 3
    columns: Positions = (0, 1, 2)
    header: tuple[str, ...] = ()
    title: str = ""

    def describe(self) -> str:
        labels = (
            excerpt(clean_name(self.header[i])) if i < len(self.header) else str(i + 1)
            for i in self.columns
        )
        columns = f"head, relation, tail in columns {', '.join(labels)}"
        return f"{columns}; title {excerpt(self.title)} skipped" if self.title else columns

    @property
    def may_be_ours(self) -> bool:
        """Whether the labels are those of the CSV that we write, in which names are escaped."""
        return tuple(self.header[i] for i in self.columns if i < len(self.header)) == ROLES

    def ignores(self, cells: Sequence[str]) -> bool:
        """Whether a row is empty, or repeats the header as joined files do."""
        return tuple(cells) == self.header or not clean_name("".join(cells))


def find_layout(sample: Sequence[Row], choice: Choice | None, place: Place) -> Layout:
    """The layout of a table whose first rows, less the empty ones, are `sample`."""
    for position, (number, cells) in enumerate(sample):
        if not is_header(cells, choice):
            continue
        for above, title in sample[:position]:
            if len(filled(title)) == len(filled(cells)):
                raise place.error(above, f"a row comes before the header on {place.unit} {number}")
        try:
            columns = header_columns(cells, choice)
        except InputError as error:
            raise place.error(number, str(error)) from None
        width = max(*filled(cells), *columns) + 1
        return Layout(number + 1, width, columns, tuple(cells), _title(sample[:position]))
    return _unnamed_layout(sample, choice, place)


def filled(cells: Sequence[str]) -> list[int]:
    """The positions of the cells that are not empty."""
    return [i for i, cell in enumerate(cells) if clean_name(cell)]


def check_labels(cells: Sequence[str], choice: Choice | None) -> None:
    """Raises `InputError` if a first row that names no three columns still seems meant to."""
    shown = excerpt(", ".join(cells))
    if choice is not None:
        if not choice.positions:
            known = {clean_name(cell).casefold() for cell in cells}
            absent = " or ".join(excerpt(x) for x in choice.labels if x not in known)
            raise InputError(f"--columns: there is no column {absent} among {shown}")
        return
    if len(absent_roles := set(ROLES).difference(roles_of_labels(cells))) == 1:
        labels = " or ".join(repr(x) for x, role in ROLE_OF_LABEL.items() if role in absent_roles)
        raise InputError(f"the header {shown} has no column {labels}; use {USAGE}")
    roles = [role_of_word(cell) for cell in cells]
    words = all(len(cell.strip()) > 1 for cell in cells)
    if words and len(cells) == 3 and roles[:2] == ["head", "tail"]:
        raise InputError(f"the header {shown} is not in the usual order; use {USAGE}")


def _unnamed_layout(sample: Sequence[Row], choice: Choice | None, place: Place) -> Layout:
    """The layout of a table with no header that names all three columns."""
    skipped = next((i for i, (_, cells) in enumerate(sample) if len(filled(cells)) > 1), 0)
    titles, ((number, first), *rest) = sample[:skipped], sample[skipped:]
    try:
        check_labels(first, choice)
    except InputError as error:
        raise place.error(number, str(error)) from None

    used = sorted({i for _, cells in sample[skipped:] for i in filled(cells)})
    if choice is None:
        columns = tuple(used) if len(used) == 3 else (0, 1, 2)
        width = columns[-1] + 1
    else:
        columns = choice.positions
        usual = Counter(len(cells) for _, cells in sample[skipped:]).most_common(1)[0][0]
        width = max(usual, max(columns) + 1)

    layout = Layout(number, width, columns, title=_title(titles))
    if len(first) >= width and _passes_for_header([first[i] for i in columns], rest):
        logger.warning("%s: %s is taken for a header", place.at(number), excerpt(", ".join(first)))
        return layout._replace(start=number + 1, header=tuple(first))
    if titles:
        last, cells = titles[-1]
        # A spreadsheet pads a title and a writer sets it apart. Otherwise it may be a broken fact.
        if choice is None and len(cells) < 3 and number == last + 1:
            cause = f"expected 3 columns, found {len(cells)} in {excerpt(''.join(cells))}"
            raise place.error(last, f"{cause}; if this is a title, use --columns 1,2,3")
        for above, cells in titles:
            logger.warning("%s: %s is taken for a title", place.at(above), excerpt("".join(cells)))
    return layout


def _passes_for_header(names: list[str], rest: Sequence[Row]) -> bool:
    head, relation, tail = map(clean_name, names)
    if not rest or "?" in (head, tail) or any(relation in map(clean_name, x) for _, x in rest):
        return False
    ends = role_of_word(head), role_of_word(tail)
    return bool(_RELATION_LABEL.fullmatch(relation)) or ends == ("head", "tail")


def _title(rows: Sequence[Row]) -> str:
    return " ".join(clean_name(cells[i]) for _, cells in rows for i in filled(cells))
