"""Counting in chunks."""

import torch
from torch import Tensor

from kgreason.ops import segment_sum

_ROWS_AT_ONCE = 2**21


class SumsByKey:
    """Sums by key over many chunks, in memory that follows the number of distinct keys."""

    def __init__(self, like: Tensor) -> None:
        self.parts = [(like[:0], like[:0])]
        self.pending = 0

    def add(self, key: Tensor, amount: Tensor) -> None:
        self.parts.append((key, amount))
        self.pending += len(key)
        if self.pending > max(_ROWS_AT_ONCE, len(self.parts[0][0])):
            self.totals()

    def totals(self) -> tuple[Tensor, Tensor]:
        key, amount = map(torch.cat, zip(*self.parts, strict=True))
        key, group = key.unique(return_inverse=True)
        self.parts, self.pending = [(key, segment_sum(amount, group, len(key)))], 0
        return self.parts[0]
