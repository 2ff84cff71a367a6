"""The facts that a path network learns from."""

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph

# Each relation gets at least a quarter of an even share of the examples, by repeating its own.
_LEAST_SHARE, _MOST_REPEATS = 0.25, 32


def can_have_a_path(graph: KnowledgeGraph) -> Tensor:
    """`[facts]`: false where one of its entities has no other fact, unless all are like that."""
    able = (graph.edge_index.flatten().bincount()[graph.edge_index] > 1).all(dim=0)
    return able | ~able.any()


def balanced_examples(graph: KnowledgeGraph, allowed: Tensor | None) -> Tensor:
    """The ids `[n]` of the facts to ask about, among those `allowed` `[m]` or among all.

    Those of rare relations are repeated, so that a mass of unrelated facts cannot crowd them out.
    """
    able = can_have_a_path(graph)
    facts = able.nonzero()[:, 0]
    if allowed is not None and able[allowed].any():
        facts = allowed[able[allowed]]
    _, relation, size = graph.edge_type[facts].unique(return_inverse=True, return_counts=True)
    repeats = (_LEAST_SHARE * size.float().mean() / size).round().clamp(1, _MOST_REPEATS)
    return torch.repeat_interleave(facts, repeats.long()[relation])
