"""The rules' weights in training. On a CPU, a step reads and writes only the rules that fire."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.compiler import compiled
from kgreason.ops.counts import Counts
from kgreason.ops.walks import Floats, Ints


def combined(shared: Tensor, by_side: Tensor, pace: Tensor) -> Tensor:
    """The weights, `[rules, sides, 2]` like `by_side`; `shared` and `pace` are `[rules, 1, 2]`."""
    return (shared + by_side) * pace


def weighted_totals(counts: Counts, shared: Tensor, by_side: Tensor, pace: Tensor) -> Tensor:
    """`[answers, 2]`: the totals of `counts` under the `combined` weights."""
    if not shared.is_cpu:
        return counts.totals(combined(shared, by_side, pace).flatten(0, 1))
    rules, use = _compact(counts.use.numpy(), len(shared))
    weights = _Combined.apply(shared, by_side, pace, rules)
    return counts._replace(use=torch.from_numpy(use)).totals(weights.flatten(0, 1))


class _Combined(torch.autograd.Function):
    """`combined(...)[rules]`, with sparse gradients."""

    @staticmethod
    def forward(ctx: Any, shared: Tensor, by_side: Tensor, pace: Tensor, rules: Ints) -> Tensor:
        ctx.pace, ctx.rules = pace.numpy(), rules
        tables = shared.detach().numpy(), by_side.detach().numpy(), ctx.pace
        return torch.from_numpy(_combine(*tables, rules))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        def sparse(values: Floats) -> Tensor:
            parts = torch.from_numpy(ctx.rules)[None], torch.from_numpy(values)
            shape = len(ctx.pace), *values.shape[1:]
            return torch.sparse_coo_tensor(*parts, shape, device="cpu", check_invariants=False)

        return (
            *map(sparse, _separate(gradient.contiguous().numpy(), ctx.pace, ctx.rules)),
            None,
            None,
        )


@compiled()
def _compact(use: Ints, num_rules: int) -> tuple[Ints, Ints]:
    """The ascending numbers of the rules in `use` `[m]`, and `use` in terms of those."""
    place, renumbered = np.zeros(num_rules, np.int32), np.empty_like(use)
    for i in range(len(use)):
        place[np.uint32(use[i] >> 1)] = 1
    rules = np.flatnonzero(place)
    for i in range(len(rules)):
        place[rules[i]] = 2 * i
    for i in range(len(use)):
        renumbered[i] = place[np.uint32(use[i] >> 1)] + (use[i] & 1)
    return rules, renumbered


@compiled()
def _combine(shared: Floats, by_side: Floats, pace: Floats, rules: Ints) -> Floats:
    weights = np.empty((len(rules), 2, 2), shared.dtype)
    for i, rule in enumerate(rules):
        for side in range(2):
            for k in range(2):
                weights[i, side, k] = (shared[rule, 0, k] + by_side[rule, side, k]) * pace[
                    rule, 0, k
                ]
    return weights


@compiled()
def _separate(gradient: Floats, pace: Floats, rules: Ints) -> tuple[Floats, Floats]:
    shared, by_side = np.empty((len(rules), 1, 2), gradient.dtype), np.empty_like(gradient)
    for i, rule in enumerate(rules):
        for k in range(2):
            for side in range(2):
                by_side[i, side, k] = gradient[i, side, k] * pace[rule, 0, k]
            shared[i, 0, k] = by_side[i, 0, k] + by_side[i, 1, k]
    return shared, by_side
