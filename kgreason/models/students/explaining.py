"""A student's reasoning in the form that PyG's `Explainer` calls."""

import copy

import torch
from torch import Tensor

from kgreason.data import GroundedNetwork
from kgreason.nn import Hop, RuleConv


def run_hops(layer: RuleConv, network: GroundedNetwork, h: Tensor | None, hops: int) -> list[Hop]:
    """The state after each hop, from the embeddings `h` `[atoms, channels]`."""
    states = [layer(network, network.truth, h)]
    while len(states) < hops:
        states.append(layer(network, states[-1].y, states[-1].h))
    return states


class NetworkModel(torch.nn.Module):
    """`hops` of `layer` over one `network`, whose atoms have the embeddings `h`."""

    def __init__(
        self, layer: RuleConv, network: GroundedNetwork, h: Tensor | None, hops: int
    ) -> None:
        super().__init__()
        self.layer, self.network, self.h, self.hops = layer, network, h, hops
        self.training = layer.training  # The explainer puts this back.

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """The truths `[atoms]`, from the initial truths `x` `[atoms, 1]`.

        Args:
            edge_index: `[2, edges]`, that of the network.
        """
        if not torch.equal(edge_index, self.network.edge_index):
            raise ValueError("`edge_index` must be that of the network")
        network = copy.copy(self.network)
        network.truth = x[:, 0]
        return run_hops(self.layer, network, self.h, self.hops)[-1].y
