"""The facts that a user hands to a reasoner: a file, a data frame, triples or results."""

import logging
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kgreason.data import KnowledgeGraph, NamedTriple
from kgreason.errors import InputError
from kgreason.io import ReadOptions, Row, sheets
from kgreason.io.facts import Facts
from kgreason.io.files import rows_of
from kgreason.io.graphs import build_graph
from kgreason.pipeline.results import Result
from kgreason.pipeline.sources import GraphSource, open_graph
from kgreason.pipeline.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# Any: a data frame, since pandas is imported only when it is needed.
Statements = str | os.PathLike[str] | Iterable[NamedTriple | Result] | Any


def source_name(source: Any) -> str | None:
    """A file's name without its folders, which would tell a reader about the writer's machine."""
    return Path(os.path.abspath(source)).name if isinstance(source, str | os.PathLike) else None


def stamp_of(source: Any, by: str | None = None) -> tuple[str | None, str | None, str]:
    """The `source`, `by` and `time` of a `Change` that is made now."""
    return source_name(source), by, datetime.now(UTC).isoformat(timespec="seconds")


def open_rows(source: Statements, reading: ReadOptions | None, known: Vocabulary) -> list[Row]:
    """Each row of `source`, in order, by the names of `known` wherever it has them."""
    return _rows(sheets.open_facts(_as_facts(source), reading or ReadOptions()), known)


def decided_rows(
    source: Statements, reading: ReadOptions | None, known: Vocabulary
) -> dict[NamedTriple, tuple[bool, Row]]:
    """For each fact of a sheet that has a decision, whether it is accepted, and its row."""
    facts = sheets.open_facts(source, reading or ReadOptions())
    if not sheets.has_column(facts, sheets.DECISION):
        raise InputError(
            f"{facts.table.source} has no column called {sheets.DECISION!r}; "
            "add one, with accept or reject in each row that you have decided"
        )
    decided: dict[NamedTriple, tuple[bool, Row]] = {}
    for row in _rows(facts, known):
        if (decision := sheets.decision_of(row)) is None:
            continue
        try:
            known.encode(row.fact)
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
        first, earlier = decided.setdefault(row.fact, (decision, row))
        if first != decision:
            raise InputError(f"{row.place}: {earlier.place} decides the same fact the other way")
    return decided


def facts_to_add(source: GraphSource, reading: ReadOptions, known: Vocabulary) -> KnowledgeGraph:
    """Any graph. Of a sheet with decisions, the accepted rows or else those not rejected."""
    source = _as_facts(source)
    is_file = isinstance(source, str | os.PathLike) and os.path.exists(source)
    if not (is_file and not os.path.isdir(source)) and not hasattr(source, "columns"):
        return open_graph(source, reading)
    facts = sheets.open_facts(source, reading)
    if not any(sheets.has_column(facts, label) for label in (sheets.DECISION, sheets.KEY)):
        return build_graph([("train", facts)], facts.table.source, reading)
    decisions = list(map(sheets.decision_of, rows := _rows(facts, known)))
    wanted = any(decisions) or None
    taken = [row for row, decision in zip(rows, decisions, strict=True) if decision is wanted]
    if left_out := len(rows) - len(taken):
        logger.warning(
            "%d rows are rejected or undecided, and are not added; review also keeps rejections",
            left_out,
        )
    true, false = ([row.fact for row in taken if row.is_false == x] for x in (False, True))
    annotations = ReadOptions(labels=reading.labels, types=reading.types)
    return open_graph(KnowledgeGraph.from_triples(true, false=false), annotations)


def false_facts(source: Statements, reading: ReadOptions | None, known: Vocabulary) -> list[Row]:
    """All rows of `source` or, if it marks some as false or as rejected, only those."""
    rows = open_rows(source, reading, known)
    decisions = list(map(sheets.decision_of, rows))
    marked = [row for row, own in zip(rows, decisions, strict=True) if row.is_false or own is False]
    return marked if marked or any(decisions) else rows


def _as_facts(source: Any) -> Any:
    """`source`, with their facts in place of any results."""
    if isinstance(source, Result):
        return [source.fact]
    if isinstance(source, list | tuple) or hasattr(source, "__next__"):
        return [one.fact if isinstance(one, Result) else one for one in source]
    return source


def _rows(facts: Facts, known: Vocabulary) -> list[Row]:
    rows = sheets.with_original_names(rows_of(facts), known.edited.names())
    named = known.by_name(row.fact for row in rows)
    return [row._replace(fact=fact) for row, fact in zip(rows, named, strict=True)]
