"""PyG's transforms, for a graph whose edges have relations and whose nodes have names.

They rewrite `edge_index` with no regard for `edge_type`, and give a graph no way to object. The one
place that they all pass is `BaseTransform.__call__`, so `adapt_transforms` wraps that. Each `graph`
here is a `KnowledgeGraph`.
"""

import copy
import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch_geometric import transforms as pyg
from torch_geometric.data import Batch, Data

from kgreason.errors import InputError

logger = logging.getLogger(__name__)


def adapt_transforms(graph_class: type) -> None:
    """From now on, PyG's own transforms give a `graph_class` a right result or an `InputError`.

    Other data, and transforms that users write, are passed on untouched.
    """
    plain = pyg.BaseTransform.__call__

    @functools.wraps(plain)
    def call(transform: pyg.BaseTransform, data: Any) -> Any:
        if not isinstance(data, graph_class) or isinstance(transform, pyg.Compose):
            return plain(transform, data)
        if not (forward := type(transform).forward).__module__.startswith("torch_geometric."):
            return plain(transform, data)
        if forward in _ADAPTED and not isinstance(data, Batch):
            return _ADAPTED[forward](transform, data)
        if forward in _UNSUITED:
            raise _refusal(transform, data)
        result = plain(transform, data)
        for graph in result if isinstance(result, tuple) else [result]:
            if isinstance(graph, graph_class) and not _has_only_facts_of(graph, data):
                raise _refusal(transform, data)
        return result

    pyg.BaseTransform.__call__ = call


def _refusal(transform: pyg.BaseTransform, graph: Data) -> InputError:
    instead = "each graph before batching" if isinstance(graph, Batch) else "a plain Data"
    return InputError(
        f"{type(transform).__name__} would give edges that are no facts of the graph, or nodes "
        f"that are no entities; apply it to {instead}"
    )


def _has_only_facts_of(result: Any, graph: Any) -> bool:
    """Whether `result` has some of the facts of `graph`, each once, and no others."""
    if "edge_index" not in result:  # The edges went into an adjacency matrix.
        return True
    if "edge_type" not in result or result.edge_index.size(1) != len(result.edge_type):
        return False
    triples = result.triples.to(graph.device)
    if result.num_nodes == graph.num_nodes and triples.equal(graph.triples):
        return True
    if isinstance(graph, Batch) or result.num_nodes != len(result.entity_names):
        return False
    ids = graph.entity_ids()
    triples[:, ::2] = triples.new_tensor([ids[x] for x in result.entity_names])[triples[:, ::2]]
    return bool(graph.contains(triples).all()) and result.coalesce().num_edges == len(triples)


def _to_undirected(transform: pyg.ToUndirected, graph: Data) -> Data:
    """As on `HeteroData`: a reversed edge keeps its relation, or with no `merge` gets `rev_…`."""
    if transform.merge:
        result = _for_each_relation(transform, graph)
        if lost := int(result.contains(torch.cat([*graph.apart().values()])).sum()):
            logger.warning(
                "ToUndirected made %d held-out or false facts part of the evidence", lost
            )
        return result.withdraw(result.triples)
    both = graph.edge_subgraph(torch.arange(graph.num_edges, device=graph.device).repeat(2))
    both.edge_index = torch.cat([graph.edge_index, graph.edge_index.flip(0)], dim=1)
    both.edge_type = torch.cat([graph.edge_type, graph.edge_type + graph.num_relations])
    return _name_new(both, relations=[f"rev_{name}" for name in graph.relation_names])


def _remove_duplicated_edges(transform: pyg.RemoveDuplicatedEdges, graph: Data) -> Data:
    # The edges come back sorted, so every attribute has to go with them.
    return _for_each_relation(
        pyg.RemoveDuplicatedEdges(_edge_features(graph), transform.reduce), graph
    )


def _for_each_relation(transform: pyg.BaseTransform, graph: Data) -> Data:
    """Transforms a copy of the nodes for each relation, so edges of two relations never merge."""
    size, features = graph.num_nodes, _edge_features(graph)
    copies = Data(
        edge_index=graph.edge_index + graph.edge_type * size,
        # With as many nodes as edges, PyG would take the features for those of nodes.
        num_nodes=size * graph.num_relations + graph.num_edges,
        **{key: graph[key] for key in features},
    )
    copies = transform(copies)
    return graph.replace(
        edge_index=copies.edge_index % size,
        edge_type=copies.edge_index[0] // size,
        **{key: copies[key] for key in features},
    )


def _edge_features(graph: Data) -> list[str]:
    return [key for key in graph.edge_attrs() if key not in ("edge_index", "edge_type")]


def _add_self_loops(transform: Any, graph: Data) -> Data:
    """The loops get a new relation, unless `fill_value` chooses an `edge_type` that there is."""
    result = pyg.AddSelfLoops(transform.attr, transform.fill_value).forward(copy.copy(graph))
    if transform.attr != "edge_type":
        loops = graph.edge_type.new_full((graph.num_nodes,), graph.num_relations)
        result.edge_type = torch.cat([graph.edge_type, loops])
    if isinstance(transform, pyg.AddRemainingSelfLoops):
        head, tail = graph.edge_index
        is_kept = torch.ones_like(result.edge_type, dtype=torch.bool)
        is_kept[graph.num_edges + head[head == tail]] = False
        result = result.edge_subgraph(is_kept)
    is_new = (result.edge_type >= graph.num_relations).any()
    return _name_new(result, relations=["self_loop"] if is_new else [])


def _add_virtual_node(transform: pyg.VirtualNode, graph: Data) -> Data:
    result = transform.forward(copy.copy(graph))
    # PyG counts the relations that have an edge, and gives the new node the type 0.
    new = graph.edge_type.new_tensor([0, 1]).repeat_interleave(graph.num_nodes)
    result.edge_type = torch.cat([graph.edge_type, new + graph.num_relations])
    if "entity_type" in result:
        result.entity_type[-1] = -1
    return _name_new(result, ["virtual_node"], ["to_virtual_node", "from_virtual_node"])


def _to_sparse_tensor(transform: pyg.ToSparseTensor, graph: Data) -> Data:
    if transform.attr == "edge_type" and graph.edge_index.unique(dim=1).size(1) < graph.num_edges:
        raise InputError("ToSparseTensor would add up the ids of relations that join the same pair")
    return transform.forward(copy.copy(graph))


def _name_new(graph: Data, entities: Sequence[str] = (), relations: Sequence[str] = ()) -> Data:
    """Names the ids that a transform added to `graph`. Those of unseen names move up."""
    known = len(graph.entity_names), graph.num_relations, len(graph.entity_names)
    first = graph.edge_type.new_tensor(known)
    shift = graph.edge_type.new_tensor([len(entities), len(relations), len(entities)])
    graph = graph.replace(
        entity_names=[*graph.entity_names, *entities],
        relation_names=[*graph.relation_names, *relations],
        **{key: triples + (triples >= first) * shift for key, triples in graph.apart().items()},
    )
    if "known_signatures" in graph:
        rel, kind = graph.known_signatures.unbind(1)
        graph.known_signatures = torch.stack([rel + (rel >= first[1]) * shift[1], kind], dim=1)
    graph.check()
    return graph


_ADAPTED: dict[Any, Callable[[Any, Any], Data]] = {
    pyg.ToUndirected.forward: _to_undirected,
    pyg.RemoveDuplicatedEdges.forward: _remove_duplicated_edges,
    pyg.AddSelfLoops.forward: _add_self_loops,
    pyg.AddRemainingSelfLoops.forward: _add_self_loops,
    pyg.ToSparseTensor.forward: _to_sparse_tensor,
    pyg.VirtualNode.forward: _add_virtual_node,
    pyg.RemoveSelfLoops.forward: lambda _, graph: graph.edge_subgraph(
        graph.edge_index.diff(dim=0)[0] != 0
    ),
    pyg.RemoveIsolatedNodes.forward: lambda _, graph: graph.subgraph(graph.edge_index.unique()),
}
# Their nodes are no longer the entities, even where there are just as many.
_UNSUITED = {x.forward for x in (pyg.LineGraph, pyg.Pad, pyg.FixedPoints, pyg.GridSampling)}
