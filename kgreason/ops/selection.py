"""The best few of each group."""

import torch
from torch import Tensor

from kgreason.ops.ragged import segment_cumsum


def best_in_groups(values: Tensor, group: Tensor, most: int) -> Tensor:
    """The rows of the `most` highest `values` `[n]` of each `group` `[n]`, by group and best first.

    Among equals, the earlier row wins.
    """
    order = values.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    return order[segment_cumsum(torch.ones_like(order), group[order]) <= most]
