"""Another graph, put in the terms of a trained model."""

import logging
from collections.abc import Callable, Sequence

from kgreason.data import KnowledgeGraph, TypeFilter
from kgreason.errors import InputError

logger = logging.getLogger(__name__)


def in_terms_of(
    ours: KnowledgeGraph, other: KnowledgeGraph, check_new: Callable[[Sequence[str]], None]
) -> KnowledgeGraph:
    """`other` with the relations of `ours` and, if it has no new entity, with its entities too.

    Args:
        check_new: raises an error if the model cannot take these new entities.
    """
    relations, entities = ours.relation_ids(), ours.entity_ids()
    splits = [other.named(t) for t in (other.triples, other.valid_triples, other.test_triples)]
    usable = [fact for fact in splits[0] if fact[1] in relations]
    if not usable:
        raise InputError("that graph has none of the model's relations")
    if left_out := len(splits[0]) - len(usable):
        logger.warning("left out %d facts whose relation the model does not know", left_out)
    new = sorted({name for head, _, tail in usable for name in (head, tail)} - entities.keys())
    check_new(new)
    graph = KnowledgeGraph.from_triples(
        usable,
        *splits[1:],
        false=other.named(other.false_triples),
        test_false=other.named(other.test_false_triples),
        types=other.types_by_name() or ours.types_by_name(),
        labels=ours.labels | other.labels,
        entity_names=() if new else ours.entity_names,
        relation_names=ours.relation_names,
    )
    return TypeFilter.carry_over(ours, graph.to(ours.device))
