"""The cross-entropy against a sample of wrong answers, in few passes over their scores."""

from typing import Any

import torch
from torch import Tensor

from kgreason.ops import find_all


def sampled_softmax(
    right: Tensor, rivals: Tensor, answer: Tensor, drawn: Tensor, num_entities: int
) -> Tensor:
    """The mean loss, where each draw stands for its share of all entities.

    Args:
        right: `[batch]`, the scores of `answer` `[batch]`.
        rivals: `[batch, c]`, those of `drawn` `[c]`. A draw is no rival of itself.
    """
    drawn, order = drawn.sort()
    row, position = find_all(drawn, answer.contiguous())
    return _Loss.apply(right, rivals, row, order[position], num_entities / len(drawn))


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, right: Tensor, rivals: Tensor, row: Tensor, column: Tensor, share: float
    ) -> Tensor:
        peak = rivals.amax(dim=1).maximum(right)
        mass = (rivals - peak[:, None]).exp_().index_put_((row, column), right.new_zeros(()))
        wrong = share * mass.sum(dim=1)
        total = wrong + (right - peak).exp()
        ctx.save_for_backward(mass, share / total, wrong / total)
        return (total.log() + peak - right).mean()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        mass, scale, error = ctx.saved_tensors
        gradient = gradient / len(mass)
        return -gradient * error, mass * (gradient * scale)[:, None], None, None, None
