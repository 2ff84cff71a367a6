"""Minimising a smooth function of a few weights."""

from collections.abc import Callable

import torch
from torch import Tensor


@torch.enable_grad()
def minimise(objective: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """The weights, of the shape of `start`, that minimise `objective`."""
    weights = start.clone().requires_grad_()
    solver = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        solver.zero_grad()
        (loss := objective(weights)).backward()
        return loss

    solver.step(step)
    return weights.detach()
