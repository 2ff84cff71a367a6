"""Adding facts to a graph without changing the ids that a model knows."""

from collections.abc import Collection

import torch
from torch import Tensor

from kgreason.data.encoding import NamedTriple
from kgreason.data.graph import KnowledgeGraph
from kgreason.errors import unknown_name


def grow(graph: KnowledgeGraph, facts: Collection[NamedTriple]) -> KnowledgeGraph:
    """`graph` with `facts` in its evidence, and no longer among its held-out facts.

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

    def renumbered(triples: Tensor) -> Tensor:
        return torch.stack([new_id[triples[:, 0]], triples[:, 1], new_id[triples[:, 2]]], dim=1)

    held_out = {
        key: renumbered(graph[key][~wider.replace(added).contains(graph[key])])
        for key in ("valid_triples", "test_triples")
    }
    grown = graph.replace(
        torch.cat([graph.triples, renumbered(added)]),
        entity_names=names[:seen],
        unseen_entities=names[seen:],
        num_nodes=seen,
        **held_out,
    )
    return grown.with_types(graph.types_by_name()) if "entity_type" in graph else grown
