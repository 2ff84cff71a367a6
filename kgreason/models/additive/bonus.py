"""The bonus of an answer's most reliable chain."""

import torch
from torch import Tensor

from kgreason.data import FREE, RuleBank
from kgreason.mining.measures import TRUST_IN_AN_ATOM
from kgreason.ops.counts import Counts

# One number serves all rules, so it has much further to go than a weight.
_PACE = 30


class Bonus(torch.nn.Module):
    """Gives `scale · reliability²` points to one chain of each answer.

    A sum spreads the credit thinly over sure rules that fire together, and then a weak rule that
    often stands alone outweighs each of them. The bonus lets one sure rule settle the matter.

    Attributes:
        rank: `[uses]`, from 1 for the least reliable chain; 0 for any other rule.
        size: `[rules + 1]`, the squared reliability by rank.
    """

    rank: Tensor
    size: Tensor

    def __init__(self, rules: RuleBank) -> None:
        super().__init__()
        # Where a relation is known for few entities, a sure rule has a low standard confidence.
        confidence = rules.confidence.maximum(rules.pca_confidence)
        reliability = confidence * TRUST_IN_AN_ATOM ** ((rules.body >= 0).sum(dim=1) - 1)
        reliability, order = (reliability * (rules.answer == FREE)).sort(stable=True)
        rank = (order.argsort() + 1) * (rules.answer == FREE)
        size = torch.nn.functional.pad(reliability.square(), (1, 0))
        self.register_buffer("rank", rank.int().repeat_interleave(2), persistent=False)
        self.register_buffer("size", size, persistent=False)
        self.scale = torch.nn.Parameter(size.new_zeros(()))

    def forward(self, counts: Counts) -> tuple[Tensor, Tensor]:
        """The rank of each answer's most reliable chain, and its bonus; both are `[answers]`."""
        rank = counts.highest(self.rank)
        return rank, _PACE * self.scale.clamp(min=0) * self.size.index_select(0, rank)

    def bonuses(self) -> Tensor:
        """`[rules]`: what each rule earns where it is the most reliable."""
        return _PACE * self.scale.detach().clamp(min=0) * self.size.index_select(0, self.rank[::2])
