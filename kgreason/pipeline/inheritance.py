"""What a fit starts from: its graph, and what an earlier reasoner of that graph was told."""

import logging
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

from kgreason.data import NamedTriple, shrink
from kgreason.errors import InputError
from kgreason.io import ReadOptions
from kgreason.io.text import StrPath
from kgreason.pipeline import statements
from kgreason.pipeline.changes import Change, latest
from kgreason.pipeline.sources import GraphSource, built_in_name, is_reasoner, open_graph
from kgreason.pipeline.statements import Statements, source_name, stamp_of
from kgreason.pipeline.stored import StoredFacts
from kgreason.pipeline.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


def saved_source(source: GraphSource) -> StoredFacts | None:
    """What `source` holds, if it is a saved reasoner."""
    if isinstance(source, str | PathLike) and not built_in_name(source) and is_reasoner(source):
        return StoredFacts.read(source)
    return None


def starting_facts(
    source: GraphSource,
    saved: StoredFacts | None,
    reading: ReadOptions | None,
    negatives: Statements | None,
    replaced: StrPath | None,
) -> StoredFacts:
    """The graph of `source`, not yet split, with the decisions that apply to it.

    Args:
        saved: what `source` holds, if it is a saved reasoner.
        replaced: a folder whose decisions must not be lost.
    """
    graph = open_graph(source if saved is None else saved.evidence.without_signatures(), reading)
    if saved is not None:
        facts = replace(saved, graph=graph, grown=None)
    else:
        facts = StoredFacts(graph, source=source_name(source), false_source=source_name(source))
        if replaced is not None:
            with suppress(InputError):  # It is new, or damaged, which the save will report.
                facts = _with_decisions_of(StoredFacts.read(replaced), facts)
    if negatives is None:
        return facts
    flags = reading and ReadOptions(columns=reading.columns, delimiter=reading.delimiter)
    rows = statements.false_facts(negatives, flags, Vocabulary(facts.edited))
    false = [row.fact for row in rows]
    (wider, ids), has_false = graph.encode(false), len(graph.false_triples) > 0
    if strange := wider.named(ids[~graph.can_score(ids)]):
        cause = f"of the negatives have a name that the graph lacks, such as {strange[0]}"
        if len(strange) == len(ids):
            raise InputError(f"all {cause}")
        logger.warning("%d %s", len(strange), cause)
    graph = facts.graph.with_false_facts(false)
    logger.info("%d facts are known to be false", len(graph.false_triples))
    news = set(facts.edited.outside("false", false))
    if saved is None:  # One name stands for all false facts that have no record of their own.
        names = [facts.source if has_false else None, source_name(negatives)]
        facts = replace(facts, false_source=" and ".join(filter(None, names)) or None)
        news &= latest(facts.changes).keys()
    return replace(facts, graph=graph, changes=_with_denials(facts, news, negatives))


def _with_decisions_of(old: StoredFacts, new: StoredFacts) -> StoredFacts:
    """`new`, less what `old` has struck, removed or rejected, if they are of the same graph."""
    if not old.is_about(new.graph):
        return new
    new = replace(new, struck=old.struck, corrections=old.corrections)
    against = {fact: own.truth for fact, own in latest(old.changes).items() if not own.truth}
    if not against:
        return new
    logger.info("%d facts stay removed or rejected; --force starts afresh", len(against))
    false = {fact for fact, truth in against.items() if truth is False}
    truths = new.edited.truths(against.keys() - false)
    denied = {fact for fact in truths if not truths[fact]}
    new = replace(
        new,
        graph=shrink(new.graph, against).with_false_facts(false | denied),
        changes=tuple(change for change in old.changes if change.fact in against),
    )
    return replace(new, changes=_with_denials(new, denied, new.source))


def _with_denials(facts: StoredFacts, false: set[NamedTriple], source: Any) -> tuple[Change, ...]:
    stamp = stamp_of(source)
    return facts.record_with([Change(fact, "denied", *stamp) for fact in false])
