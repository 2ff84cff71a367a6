"""A linear read-out for each rule."""

import torch
from torch import Tensor

# A rule's own weights see little data, so they move more slowly than the shared ones.
_OWN_RATE = 0.1


class RuleLinear(torch.nn.Module):
    """`(w + w_r) · x + b_r`: shared weights, and a correction for each rule. Both start at 0.

    Args:
        bias: `[rules]`, the initial output of each rule.
    """

    initial_bias: Tensor

    def __init__(self, bias: Tensor, channels: int) -> None:
        super().__init__()
        self.shared = torch.nn.Parameter(bias.new_zeros(channels))
        self.own = torch.nn.Parameter(bias.new_zeros(len(bias), channels))
        self.bias = torch.nn.Parameter(bias.clone())
        self.register_buffer("initial_bias", bias.clone(), persistent=False)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.shared.zero_()
        self.own.zero_()
        self.bias.copy_(self.initial_bias)

    def forward(self, x: Tensor, rule_type: Tensor) -> Tensor:
        """Maps `x` `[n, channels]` to `[n]`, each row by its `rule_type` `[n]`."""
        weight = (self.shared + _OWN_RATE * self.own).index_select(0, rule_type)
        return (weight * x).sum(dim=-1) + self.bias.index_select(0, rule_type)
