"""Files of two columns, which give names their display labels or their types."""

import logging
from collections.abc import Collection, Iterable
from itertools import dropwhile, islice

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.io import workbook
from kgreason.io.binary import read_bytes
from kgreason.io.cells import value_name
from kgreason.io.dialect import SPACE, likeliest_dialect
from kgreason.io.frames import is_parquet, parquet_frame
from kgreason.io.layout import SAMPLE_ROWS, Place, Row, filled
from kgreason.io.limits import check_lines
from kgreason.io.options import ReadOptions
from kgreason.io.text import clean_names, decode, excerpt, filled_lines

logger = logging.getLogger(__name__)


def annotate(graph: KnowledgeGraph, options: ReadOptions) -> KnowledgeGraph:
    """`graph` with the labels and types of the files in `options`, which win over its own."""
    if options.labels is None and options.types is None:
        return graph
    entities = {*graph.entity_names, *graph.unseen_entities}
    if options.labels is not None:
        names = entities.union(graph.relation_names, graph.unseen_relations)
        graph = graph.replace(labels=graph.labels | _read_pairs(options.labels, "label", names))
    if options.types is not None:
        types = _read_pairs(options.types, "type", entities)
        graph = graph.with_types(graph.types_by_name() | types)
    return graph


def _read_pairs(path: str, kind: str, known: Collection[str]) -> dict[str, str]:
    """The value of each `known` name that has one."""
    rows, place = _rows(path)
    cleaned = [(number, clean_names(cells)) for number, cells in rows if filled(cells)]
    # A title is a lone cell, and a header a first row that starts with no name of the graph.
    body = list(dropwhile(lambda row: filled(row[1]) == [0] and row[1][0] not in known, cleaned))
    first = body[0][1] if body else [""]
    labels = [cell.casefold() for cell in first]
    key, column, width = 0, 1, 2
    is_header = first[0] not in known or labels[1:2] == [kind]
    if is_header and kind in labels and len(labels) > 1:
        column, width = labels.index(kind), len(labels)
        key = next((i for i in filled(first) if i != column), int(column == 0))

    values: dict[str, str] = {}
    unknown: list[tuple[int, str]] = []
    for number, cells in body[is_header:]:
        if len(cells) <= max(key, column) or any(cells[width:]):
            cause = f"expected {width} columns with a name and its {kind}"
            raise place.error(number, f"{cause}, found {excerpt(', '.join(cells))}")
        name, value = cells[key], cells[column]
        if name not in known:
            unknown.append((number, name))
        elif value and values.setdefault(name, value) != value:
            both = f"{excerpt(values[name])} and {excerpt(value)}"
            raise place.error(number, f"{excerpt(name)} has two {kind}s, {both}; keep one")
    if not values:
        example = f", such as {excerpt(min(known))}" if known else ""
        raise InputError(f"{path}: --{kind}s: no row starts with a name of the graph{example}")
    if unknown:
        number, name = unknown[0]
        logger.warning(
            "%s: %s is not in the graph; %d such rows are ignored",
            place.at(number),
            excerpt(name),
            len(unknown),
        )
    return values


def _rows(path: str) -> tuple[Iterable[Row], Place]:
    data = read_bytes(path)
    if data.startswith(workbook.MAGIC):
        return workbook.first_sheet_rows(data, path), Place(path, "row")
    if is_parquet(data):
        frame = parquet_frame(data, path).astype(object)
        values = frame.where(frame.notna(), None).to_numpy()
        return enumerate((list(map(value_name, row)) for row in values), 1), Place(path, "row")
    text = decode(data, path).text
    check_lines(text, path)
    dialect = likeliest_dialect([line for _, line in islice(filled_lines(text), SAMPLE_ROWS)], 2)
    if dialect == SPACE and '"' not in text:  # What follows the first space is the value.
        return ((n, line.split(maxsplit=1)) for n, line in filled_lines(text)), Place(path)
    return dialect.rows(text, path), Place(path)
