"""The split into 1-to-1 and 1-to-N relations (Lin et al., 2018)."""

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.ops import distinct_rows

_MOST_TAILS_OF_ONE_TO_ONE = 1.5


def is_one_to_many(graph: KnowledgeGraph, triples: Tensor) -> Tensor:
    """`[n]`: whether the relation of each of `triples` `[n, 3]` has over 1.5 tails for a head.

    Tails are counted in the training and validation facts.
    """
    known = torch.cat([graph.triples, graph.valid_triples])
    width = int(torch.cat([known, triples])[:, 1].max()) + 1
    facts = known[:, 1].bincount(minlength=width)
    heads = distinct_rows(known[:, :2])[:, 1].bincount(minlength=width)
    return (facts > _MOST_TAILS_OF_ONE_TO_ONE * heads)[triples[:, 1]]
