"""Facts that join a reasoner after its training, and that a new `fit` must not lose."""

import logging

import torch

from kgreason.data import KnowledgeGraph, grow
from kgreason.errors import InputError
from kgreason.io import ReadOptions
from kgreason.io.graphs import report_lookalikes
from kgreason.io.text import StrPath
from kgreason.pipeline import folder, serial
from kgreason.pipeline.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_EXAMPLES = 5


def with_additions(known: Vocabulary, more: KnowledgeGraph, reading: ReadOptions) -> KnowledgeGraph:
    """The graph of `known` with the facts of `more`, in which a label may stand for its name."""
    graph, labels, types = known.graph, known.graph.labels, known.graph.types_by_name()
    # What a user states wins. What a reader makes up, such as the end of an IRI, does not.
    labels = labels | more.labels if reading.labels else more.labels | labels
    types = types | more.types_by_name() if reading.types else more.types_by_name() | types
    grown = grow(graph, known.by_name(more.named(_all_facts(more)))).replace(labels=labels)
    if "entity_type" in graph or reading.types:
        grown = grown.with_types(types)
    if new := grown.entity_names[graph.num_entities :]:
        listed = ", ".join(map(repr, new[:_EXAMPLES])) + ", …" * (len(new) > _EXAMPLES)
        logger.info("new entities: %s", listed)
        folded = {name.casefold() for name in new}
        old = [known.labels.get(name, name) for name in graph.entity_names]
        report_lookalikes("the new facts", [x for x in old if x.casefold() in folded] + new)
    return grown


def check_keeps_additions(path: StrPath, graph: KnowledgeGraph) -> None:
    """Raises `InputError` if a reasoner of `graph`, saved in `path`, would destroy added facts."""
    try:
        trained, grown = serial.graphs(folder.read(path))
    except InputError:  # Nothing is there, or nothing that can be opened.
        return
    if grown is None:
        return
    lost = set(grown.named(grown.triples)).difference(
        graph.named(_all_facts(graph)), trained.named(trained.with_borrowed_facts().triples)
    )
    if lost:
        raise InputError(
            f"{path} has {len(lost)} added facts that this graph lacks, such as {min(lost)}; "
            f"give {path} as the graph to fit all its facts, or save elsewhere"
        )


def _all_facts(graph: KnowledgeGraph) -> torch.Tensor:
    return torch.cat([graph.triples, graph.valid_triples, graph.test_triples])
