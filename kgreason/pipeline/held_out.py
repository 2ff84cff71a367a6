"""Choosing the facts that may test a model."""

import logging
from collections.abc import Iterable

from torch import Tensor

from kgreason.data import KnowledgeGraph, NamedTriple
from kgreason.errors import InputError, unknown_name
from kgreason.evaluation import is_one_to_many

logger = logging.getLogger(__name__)

_CARDINALITIES = ("1-to-1", "1-to-n")


def unknown_facts(
    evidence: KnowledgeGraph, facts: Iterable[NamedTriple]
) -> tuple[KnowledgeGraph, Tensor]:
    """`evidence` with the names of `facts`, and the ids `[n, 3]` of those that it lacks."""
    graph, triples = evidence.encode(facts)
    is_new = ~graph.contains(triples)
    if not is_new.any():
        raise InputError("all of these facts are in the evidence, so none can be scored")
    if known := int((~is_new).sum()):
        logger.warning("%d of these facts are in the evidence and are not scored", known)
    if len(strange := triples[~graph.can_score(triples)]):
        logger.warning(
            "%d of these facts have a name that is not in the evidence, such as %s; "
            "they count, but cannot be predicted",
            *(len(strange), graph.named(strange[:1])[0]),
        )
    return graph, triples[is_new]


def never_trained_on(trained_on: KnowledgeGraph, graph: KnowledgeGraph, triples: Tensor) -> Tensor:
    """Those of `triples` `[n, 3]`, in the ids of `graph`, that `trained_on` lacks."""
    trained = set(trained_on.named(trained_on.triples))
    fresh = triples.new_tensor([fact not in trained for fact in graph.named(triples)]).bool()
    if seen := int((~fresh).sum()):
        logger.warning("the model was trained on %d of these facts; they are not scored", seen)
    return triples[fresh]


def of_cardinality(kind: str, graph: KnowledgeGraph, triples: Tensor) -> Tensor:
    """Those of `triples` `[n, 3]` whose relation is "1-to-1", or "1-to-n"."""
    if kind not in _CARDINALITIES:
        raise unknown_name("kind of relation", kind, _CARDINALITIES)
    kept = is_one_to_many(graph, triples) == (kind == "1-to-n")
    if not kept.any():
        raise InputError(f"none of these facts has a {kind} relation")
    return triples[kept]
