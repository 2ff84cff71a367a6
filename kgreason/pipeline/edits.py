"""A graph with facts put in or taken out after the training."""

import logging
from collections.abc import Collection

from kgreason.data import KnowledgeGraph, NamedTriple, grow
from kgreason.io import ReadOptions
from kgreason.io.graphs import report_lookalikes
from kgreason.pipeline.stored import all_facts, among
from kgreason.pipeline.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_EXAMPLES = 5


def with_additions(
    known: Vocabulary, more: KnowledgeGraph, reading: ReadOptions
) -> tuple[KnowledgeGraph, dict[NamedTriple, bool]]:
    """The graph of `known` with the facts of `more`, in which a label may stand for its name.

    It also returns those of the facts that are news, and whether each is true.
    """
    graph, labels, types = known.graph, known.graph.labels, known.graph.types_by_name()
    # What a user states wins. What a reader makes up, such as the end of an IRI, does not.
    labels = labels | more.labels if reading.labels else more.labels | labels
    types = types | more.types_by_name() if reading.types else more.types_by_name() | types
    true, false = (
        known.by_name(more.named(part)) for part in (all_facts(more), more.false_triples)
    )
    grown = grow(graph, true).with_false_facts(false).replace(labels=labels)
    grown = grown.with_false_facts(known.by_name(more.named(more.test_false_triples)), test=True)
    news = dict.fromkeys(set(true) - among(true, graph, graph.triples), True)
    news |= dict.fromkeys(set(false) - among(false, graph, graph.false_triples), False)
    if "entity_type" in graph or reading.types:
        grown = grown.with_types(types)
    if new := grown.entity_names[graph.num_entities :]:
        listed = ", ".join(map(repr, new[:_EXAMPLES])) + ", …" * (len(new) > _EXAMPLES)
        logger.info("new entities: %s", listed)
        folded = {name.casefold() for name in new}
        old = [known.labels.get(name, name) for name in graph.entity_names]
        report_lookalikes("the new facts", [x for x in old if x.casefold() in folded] + new)
    return grown, news


def without(graph: KnowledgeGraph, facts: Collection[NamedTriple]) -> KnowledgeGraph:
    """`graph` with `facts` neither true nor false. Every entity and relation keeps its id."""
    wider, gone = graph.encode(facts)
    return graph.edge_subgraph(~wider.replace(gone).contains(graph.triples)).withdraw(gone)
