"""An optimiser that leaves useless weights at exactly 0, for tables that a step barely touches."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.compiler import compiled

# Few enough to stay in a CPU's cache.
_WEIGHTS_AT_ONCE = 2**17


class ShrinkingAdagrad(torch.optim.Optimizer):
    """Adagrad with the proximal step of an L1 `penalty` (Duchi, Hazan and Singer, 2011).

    A gradient with sparse rows gives the same step as its dense form.

    Args:
        start: what each sum of squared gradients starts from.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, start: float, penalty: float) -> None:
        super().__init__(weights, {"lr": lr, "start": start, "penalty": penalty})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                if not state:
                    state["squares"] = torch.full_like(weight, group["start"])
                _descend(weight, state["squares"], weight.grad, group["lr"])
                _shrink(weight, state["squares"], group["lr"] * group["penalty"])


def _descend(weight: Tensor, squares: Tensor, gradient: Tensor, rate: float) -> None:
    if not (gradient.is_sparse and gradient.is_cpu):
        gradient = gradient.to_dense()
        weight.addcmul_(gradient, squares.addcmul_(gradient, gradient).rsqrt(), value=-rate)
        return
    if (gradient._indices().diff() <= 0).any():  # Checking is far cheaper than sorting.
        gradient = gradient.coalesce()
    table, sums, slope = (
        x.detach().flatten(1).numpy() for x in (weight, squares, gradient._values())
    )
    _descend_rows(table, sums, slope, gradient._indices()[0].numpy(), rate)


@compiled(error_model="numpy")
def _descend_rows(
    weight: np.ndarray, squares: np.ndarray, gradient: np.ndarray, rows: np.ndarray, rate: float
) -> None:
    for i, row in enumerate(rows):
        for k in range(gradient.shape[1]):
            squares[row, k] += gradient[i, k] ** 2
            weight[row, k] -= rate * gradient[i, k] / np.sqrt(squares[row, k])


def _shrink(weight: Tensor, squares: Tensor, amount: float) -> None:
    size = _WEIGHTS_AT_ONCE if weight.is_cpu else max(weight.numel(), 1)
    for part, own in zip(weight.view(-1).split(size), squares.view(-1).split(size), strict=True):
        pull = own.rsqrt().mul_(amount)
        part.sub_(part.clamp(-pull, pull))
