"""Adding facts to a graph without changing the ids that a model knows."""

import logging
from collections.abc import Collection

import torch

from kgreason.data.encoding import NamedTriple
from kgreason.data.graph import KnowledgeGraph, renumber
from kgreason.errors import unknown_name

logger = logging.getLogger(__name__)


def grow(graph: KnowledgeGraph, facts: Collection[NamedTriple]) -> KnowledgeGraph:
    """`graph` with `facts` in its evidence, and no longer among its held-out or false facts.

    New entities take the next ids. A new relation is an error, since no model could use it.
    """
    if strange := {relation for _, relation, _ in facts}.difference(graph.relation_names):
        raise unknown_name("relation", min(strange), graph.relation_names)
    wider, added = graph.encode(facts)
    added = added[~wider.contains(added)]
    names = wider.entity_names + wider.unseen_entities
    is_seen = torch.arange(len(names), device=graph.device) < graph.num_entities
    is_seen[added[:, [0, 2]].flatten()] = True
    order = (~is_seen).byte().argsort(stable=True)
    names, new_id, seen = [names[i] for i in order.tolist()], order.argsort(), int(is_seen.sum())
    added, apart = renumber(added, new_id), graph.triples_apart(new_id)
    false = torch.cat([apart["false_triples"], apart["test_false_triples"]])
    if overruled := int(graph.replace(added).contains(false).sum()):
        logger.warning("%d of the new facts were known to be false, and now are true", overruled)
    grown = graph.replace(
        torch.cat([graph.triples, added]),
        entity_names=names[:seen],
        unseen_entities=names[seen:],
        num_nodes=seen,
        **apart,
    ).withdraw(added)
    return grown.with_types(graph.types_by_name()) if "entity_type" in graph else grown
