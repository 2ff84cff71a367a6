"""A proof in the terms of `torch_geometric.explain`."""

import torch
from torch_geometric.explain import Explanation

from kgreason.data import FactIndex, KnowledgeGraph
from kgreason.errors import InputError
from kgreason.logic import Proof


def to_explanation(proof: Proof, graph: KnowledgeGraph) -> Explanation:
    """Masks over `graph`, the evidence that `proof` rests on.

    Returns:
        `edge_mask` `[facts]` and `node_mask` `[entities, 1]` are 1 for the proof's facts and
        entities. `triple` `[1, 3]` is what it proves, with the score `prediction` `[1]`.
        An assumed atom is no edge: those are in `assumed` `[n, 3]`.
    """
    entities, relations = graph.entity_ids(), graph.relation_ids()
    steps = list(proof.walk())
    try:
        rows = [
            (entities[str(head)], relations[relation], entities[str(tail)])
            for head, relation, tail in (step.atom for step in steps)
        ]
    except KeyError as name:
        raise InputError(f"the proof is about another graph: this one has no {name}") from None
    triples = graph.edge_index.new_tensor(rows)
    is_fact, is_assumed = (
        triples.new_tensor([step.kind == kind for step in steps]).bool()
        for kind in ("fact", "assumed")
    )
    edges = FactIndex.from_graph(graph).lookup(*triples[is_fact].unbind(1))
    if (edges < 0).any():
        raise InputError("the proof is about another graph: this one lacks some of its facts")
    edge_mask = torch.zeros(graph.num_edges, device=graph.device).index_fill_(0, edges, 1)
    node_mask = edge_mask.new_zeros(graph.num_entities, 1)
    return Explanation(
        edge_index=graph.edge_index,
        edge_type=graph.edge_type,
        num_nodes=graph.num_entities,
        edge_mask=edge_mask,
        node_mask=node_mask.index_fill_(0, triples[:, [0, 2]].flatten(), 1),
        triple=triples[:1],
        assumed=triples[is_assumed],
        prediction=edge_mask.new_tensor([proof.score]),
    )
