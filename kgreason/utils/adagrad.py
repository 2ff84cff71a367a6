"""An optimiser that leaves useless weights at exactly 0, for tables that a step barely touches."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# Few enough to stay in a CPU's cache.
_WEIGHTS_AT_ONCE = 2**17


class ShrinkingAdagrad(torch.optim.Optimizer):
    """Adagrad with the proximal step of an L1 `penalty` (Duchi, Hazan and Singer, 2011).

    A sparse gradient gives the same step as its dense form.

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


def sparse_rows(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]` with a sparse gradient; `table` is `[m, ...]`, and `rows` `[n]` ascends."""
    return _SparseRows.apply(table, rows)


class _SparseRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows, table.shape
        return table.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        sparse = torch.sparse_coo_tensor(
            ctx.rows[None], gradient, ctx.shape, device=gradient.device, check_invariants=False
        )
        return sparse, None


def _descend(weight: Tensor, squares: Tensor, gradient: Tensor, rate: float) -> None:
    if not gradient.is_sparse:
        weight.addcmul_(gradient, squares.addcmul_(gradient, gradient).rsqrt(), value=-rate)
        return
    rows = gradient._indices()[0]
    if (rows[1:] <= rows[:-1]).any():  # Checking is far cheaper than sorting.
        gradient = gradient.coalesce()
        rows = gradient.indices()[0]
    own = weight.index_select(0, rows), squares.index_select(0, rows)
    _descend(*own, gradient._values(), rate)
    weight.index_copy_(0, rows, own[0])
    squares.index_copy_(0, rows, own[1])


def _shrink(weight: Tensor, squares: Tensor, amount: float) -> None:
    size = _WEIGHTS_AT_ONCE if weight.is_cpu else max(weight.numel(), 1)
    for part, own in zip(weight.view(-1).split(size), squares.view(-1).split(size), strict=True):
        pull = own.rsqrt().mul_(amount)
        part.sub_(part.clamp(-pull, pull))
