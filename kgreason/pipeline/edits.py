"""What `add` makes of the graph that it is given."""

import logging
from collections.abc import Callable
from itertools import compress, islice

import torch

from kgreason.data import EditedGraph, KnowledgeGraph, NamedTriple
from kgreason.io import ReadOptions
from kgreason.io.graphs import report_lookalikes
from kgreason.pipeline.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_EXAMPLES = 5


def with_additions(
    known: Vocabulary, more: KnowledgeGraph, reading: ReadOptions
) -> tuple[EditedGraph, dict[NamedTriple, bool]]:
    """The graph of `known` with the facts of `more`, in which a label may stand for its name.

    It also returns those of the facts that are news, and whether each is true.
    """
    old, stated = known.edited, torch.cat([more.triples, more.valid_triples, more.test_triples])
    true, false, test_false = (
        known.by_name(more.named(part))
        for part in (stated, more.false_triples, more.test_false_triples)
    )
    grown = old.with_true(true).with_false(false).with_false(test_false, test=True)
    news = dict.fromkeys(old.outside("evidence", true), True)
    news |= dict.fromkeys(old.outside("false", false), False)
    labels = _taken(more.labels, old.label_of, is_stated=bool(reading.labels))
    types = more.types_by_name() if reading.types or old.has_types else {}
    grown = grown.annotated(labels, _taken(types, old.type_of, is_stated=bool(reading.types)))
    if new := list(islice(grown.entities, len(old.entities), None)):
        _report_new_entities(new, old)
    return grown, news


def _taken(
    values: dict[str, str], present: Callable[[str], str | None], *, is_stated: bool
) -> dict[str, str]:
    """What a user states wins. What a reader makes up, such as the end of an IRI, does not."""
    return {name: x for name, x in values.items() if is_stated or present(name) is None}


def _report_new_entities(new: list[str], old: EditedGraph) -> None:
    listed = ", ".join(map(repr, new[:_EXAMPLES])) + ", …" * (len(new) > _EXAMPLES)
    logger.info("new entities: %s", listed)
    alike: list[str] = []
    if folded := set(map(str.casefold, filter(old.resembles, new))):
        names = old.graph.entity_names
        shown = list(map(old.graph.labels.get, names, names))
        alike += compress(shown, map(folded.__contains__, map(str.casefold, shown)))
    report_lookalikes("the new facts", alike + new)
