"""The layer of NBFNet."""

import torch
from torch import Tensor
from torch_geometric.nn import MultiAggregation
from torch_geometric.nn.inits import reset
from torch_geometric.utils import degree

from kgreason.nn.path_conv import PathConv, Senders

_AGGREGATORS, _SCALERS = ["mean", "max", "min", "std"], 3


class NBFConv(PathConv):
    """DistMult messages and PNA aggregation, with no gate.

    From "Neural Bellman-Ford Networks" (Zhu et al., 2021). The step that stays takes the place of
    its shortcut and its boundary condition, and only entities that a path has reached have a
    state. It is not linear in the state, so its proofs are attributions.
    """

    def __init__(self, num_relations: int, channels: int = 32, hops: int = 6) -> None:
        super().__init__(num_relations, channels, hops)
        self.aggr_module = MultiAggregation(_AGGREGATORS)
        width = len(_AGGREGATORS) * _SCALERS * channels
        self.linear = torch.nn.ModuleList(torch.nn.Linear(width, channels) for _ in range(hops))
        self.norm = torch.nn.ModuleList(torch.nn.LayerNorm(channels) for _ in range(hops))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset(self.linear)
        reset(self.norm)

    def gate(self, senders: Senders, hop: int) -> Tensor:
        return torch.ones_like(senders.priority)[:, None]

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        features = self.aggr_module(inputs, index, dim_size=dim_size, dim=0)
        scale = degree(index, dim_size, inputs.dtype).log1p()[:, None]
        return torch.cat([features, features * scale, features / scale], dim=1)

    def update(self, inputs: Tensor, hop: int) -> Tensor:
        return self.norm[hop](self.linear[hop](inputs)).relu()
