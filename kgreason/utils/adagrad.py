"""An optimiser that leaves useless weights at exactly 0."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class ShrinkingAdagrad(torch.optim.Optimizer):
    """Adagrad with the proximal step of an L1 `penalty` (Duchi, Hazan and Singer, 2011).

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
                rate = state["squares"].addcmul_(weight.grad, weight.grad).rsqrt()
                weight.addcmul_(weight.grad, rate, value=-group["lr"])
                pull = rate.mul_(group["lr"] * group["penalty"])
                weight.sub_(weight.clamp(-pull, pull))
