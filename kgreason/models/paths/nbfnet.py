"""NBFNet, as the path network with another layer and no pruning."""

from typing import Any

from kgreason.data import KnowledgeGraph
from kgreason.models.paths.model import PathModel
from kgreason.nn import NBFConv


class NBFNet(PathModel):
    """Runs `NBFConv` for six hops over every entity reached. It needs a GPU for a large graph."""

    layer_class = NBFConv

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, seconds: float | None = None) -> dict[str, Any]:
        return super().defaults(graph) | {"hops": 6, "frontier": None}
