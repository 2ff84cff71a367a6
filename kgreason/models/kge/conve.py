"""ConvE."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from kgreason.data import KnowledgeGraph
from kgreason.models.kge.base import EmbeddingModel

_FILTERS = 8


class ConvE(EmbeddingModel):
    """From "Convolutional 2D Knowledge Graph Embeddings" (Dettmers et al., 2018).

    h and r are stacked as one image, which a convolution and a linear layer turn into a vector f.
    The score is `f · t + b_t`, and the atom embedding has its terms. An entity's row ends in b.
    """

    def __init__(self, graph: KnowledgeGraph, **options: Any) -> None:
        super().__init__(graph, **options)
        dim = self.options.dim
        self.make_tables(dim + 1, dim, scale=0.05)
        height = max(h for h in range(1, math.isqrt(dim) + 1) if dim % h == 0)
        with graph.device:
            self.network = nn.Sequential(
                nn.Unflatten(1, (1, 2 * height, dim // height)),
                nn.BatchNorm2d(1),
                nn.Dropout(0.2),
                nn.Conv2d(1, _FILTERS, kernel_size=3, padding=1),
                nn.BatchNorm2d(_FILTERS),
                nn.ReLU(),
                nn.Dropout2d(0.1),
                nn.Flatten(),
                nn.Linear(_FILTERS * 2 * dim, dim),
                nn.Dropout(0.2),
                nn.BatchNorm1d(dim),
                nn.ReLU(),
            )

    @classmethod
    def defaults(cls, graph: KnowledgeGraph) -> dict[str, Any]:
        rate = 0.01 if graph.num_entities <= 1000 else 0.003
        own = {"dim": 200, "optimizer": "adam", "learning_rate": rate, "decay": 0.7}
        return super().defaults(graph) | own

    def query(self, head: Tensor, rel: Tensor) -> Tensor:
        features = self.network(torch.cat([head[:, :-1], rel], dim=1))
        return nn.functional.pad(features, (0, 1), value=1.0)
