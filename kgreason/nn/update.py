"""The embedding update of equation 1 of the distillation paper."""

import torch
from torch import Tensor
from torch.nn import Embedding, Linear


class RuleUpdate(torch.nn.Module):
    """A small network for each rule, over the embeddings of a ground rule's head and body.

    The rules share the weight matrices and each has its own gain and bias on the hidden layer,
    so that thousands of rules fit in memory. It starts as no change at all.
    """

    def __init__(self, num_rules: int, width: int, channels: int) -> None:
        super().__init__()
        self.hidden = Linear((1 + width) * channels, channels)
        self.gain_and_bias = Embedding(num_rules, 2 * channels)
        self.output = Linear(channels, channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.hidden.reset_parameters()
        for parameter in (self.gain_and_bias.weight, self.output.weight, self.output.bias):
            torch.nn.init.zeros_(parameter)

    def forward(self, h_head: Tensor, h_body: Tensor, rule_type: Tensor) -> Tensor:
        """The change `[n, channels]` that each ground rule makes to its head's embedding.

        Args:
            h_head: `[n, channels]`.
            h_body: `[n, width, channels]`.
            rule_type: `[n]`.
        """
        gain, bias = self.gain_and_bias(rule_type).chunk(2, dim=-1)
        hidden = self.hidden(torch.cat([h_head, h_body.flatten(1)], dim=1))
        return self.output((hidden * (1 + gain) + bias).tanh())
