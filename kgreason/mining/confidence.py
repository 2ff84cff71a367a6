"""Estimates how often chains hold, by asking about a sample of the entities."""

import torch
from torch import Tensor

from kgreason.data import FactIndex, RuleBank
from kgreason.grounding.counting import Counter, Plan

_QUERIES = 100_000
_LEAST_ENTITIES = 100
_QUERIES_AT_ONCE = 512
_MOST_WALKS = 30_000
# Counted as wrong predictions of every rule, so that a few lucky hits do not make a perfect one.
DOUBT = 5


def chain_confidence(index: FactIndex, chains: RuleBank, seed: int) -> Tensor:
    """`[chains]`: the share of the pairs that each chain links which are facts."""
    size, directed = index.num_entities, 2 * index.num_relations
    order = torch.randperm(size, generator=torch.Generator().manual_seed(seed), device="cpu")
    asked = order[: max(_QUERIES // directed, _LEAST_ENTITIES)]
    # One side of a rule is enough.
    counted = chains.sides.clone()
    counted[:, 1] &= ~counted[:, 0]
    plan = Plan.from_bank(chains._replace(sides=counted), size, index.num_relations)
    counter = Counter(index, plan, 1, _MOST_WALKS)
    wrong = order.new_zeros(2 * chains.size)
    queries = torch.cartesian_prod(torch.arange(directed, device="cpu"), asked)
    for batch in queries.split(_QUERIES_AT_ONCE):
        wrong += counter(batch[:, 1], batch[:, 0]).use.bincount(minlength=len(wrong))
    # A sample may miss the few entities that a rule is wrong about, so it gets one more.
    wrong = (wrong.view(-1, 2).sum(dim=1) + 1) * (size / len(asked)) - 1
    return chains.support / (chains.support + wrong + DOUBT)
