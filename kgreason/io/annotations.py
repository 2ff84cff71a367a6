"""Files of two columns, which give names their display labels or their types."""

import logging
from collections.abc import Collection, Iterable
from itertools import islice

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
from kgreason.io.text import clean_name, decode, excerpt, filled_lines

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
    """The value of each `known` name that has one. A header is a row with an unknown name."""
    rows, place = _rows(path)
    values: dict[str, str] = {}
    unknown: list[tuple[int, str]] = []
    in_heading = True
    for number, cells in rows:
        if not filled(cells):
            continue
        name, value, *rest = map(clean_name, [*cells, ""])
        if in_heading and name not in known and not value:
            continue
        is_header = in_heading and (name not in known or value.casefold() == kind)
        in_heading = False
        if any(rest) or len(cells) < 2:
            cause = f"expected 2 columns, a name and its {kind}, found {len(filled(cells))}"
            raise place.error(number, f"{cause} in {excerpt(', '.join(cells))}")
        if is_header:
            continue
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
