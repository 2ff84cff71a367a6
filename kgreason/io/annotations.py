"""Tables that give names their display labels or their types."""

import logging
from collections.abc import Collection
from itertools import dropwhile

from kgreason.errors import InputError
from kgreason.io.columns import id_space, listed_types, node_column
from kgreason.io.table import Table, filled, largest_classes
from kgreason.io.text import excerpt

logger = logging.getLogger(__name__)


def find_values(table: Table, kind: str, known: Collection[str]) -> dict[str, str]:
    """The "label" or the "type" of each `known` name that has one."""
    rows = [row for row in table.rows() if any(row[1])]
    # A title is a lone cell that is no name of the graph.
    rows = list(dropwhile(lambda row: filled(row[1]) == [0] and row[1][0] not in known, rows))
    first = table.header or (rows[0][1] if rows else [""])
    ids, columns = node_column(first, "id"), node_column(first, kind)
    # In `P31⇥type`, the type is a value. In `name,text`, the name is the key.
    columns = [i for i in columns if i or ids or first[0].casefold() == kind]
    is_header = table.header or ids or first[0] not in known or first[0] in ("name", "entity")
    header, key, column = [""] * 2, 0, 1
    if is_header and columns and len(first) > 1:
        header, column, rows = list(first), columns[0], rows[table.header is None :]

        def matches(i: int) -> int:
            names = {id_space(header[i]) + cells[i] for _, cells in rows if i < len(cells)}
            return sum(name in known for name in names)

        key = max((i for i in (*ids, *range(len(header))) if i != column), key=matches)
    elif is_header and len(filled(first)) > 2:
        raise InputError(f"{table.source}: --{kind}s: the header has no column called {kind!r}")

    values: dict[str, str] = {}
    unknown: list[tuple[int, str]] = []
    for number, cells in rows:
        if len(cells) <= max(key, column) or any(cells[len(header) :]):
            cause = f"expected {len(header)} columns with a name and its {kind}"
            raise table.error(number, f"{cause}, found {excerpt(', '.join(cells))}")
        name, value = id_space(header[key]) + cells[key], cells[column]
        if name not in known:
            unknown.append((number, name))
        elif fault := table.faults.get((number, column)):
            raise table.error(number, f"the {kind} {fault}")
        elif value and values.setdefault(name, value) != value:
            both = f"{excerpt(values[name])} and {excerpt(value)}"
            raise table.error(number, f"{excerpt(name)} has two {kind}s, {both}; keep one")
    if not values:
        example = f", such as {excerpt(min(known))}" if known else ""
        raise InputError(f"{table.source}: --{kind}s: no row has a name of the graph{example}")
    if unknown:
        place, name = table.at(unknown[0][0]), excerpt(unknown[0][1])
        logger.warning("%s: %s is not in the graph; %d rows are ignored", place, name, len(unknown))
    if kind == "label":
        return values
    return largest_classes((x, y) for x in values for y in listed_types(values[x], header[column]))
