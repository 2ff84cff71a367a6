"""NBFNet, as the path network with another layer and no pruning."""

import logging
import math
from typing import Any, Self

from kgreason.data import KnowledgeGraph
from kgreason.models.paths.model import PathModel
from kgreason.models.run import Run
from kgreason.nn import NBFConv

logger = logging.getLogger(__name__)

_HOPS, _EPOCHS, _EPOCHS_ON_A_CPU, _SHORTEST_EPOCH = 6, 20, 4, 1024
# A CPU trains on about a million messages a second, and without a frontier a query may send
# along every edge in every hop.
_MESSAGES_A_SECOND, _SECONDS_ON_A_CPU = 1e6, 500
_MOST_FACTS_ON_A_CPU, _FRONTIERS = 20_000, (64, 32, 16, 8, 4, 2)
# A time limit has to allow so many training queries, of which the probabilities cost a tenth.
_FEWEST_QUERIES = 2000


class NBFNet(PathModel):
    """Runs `NBFConv` for six hops over every entity reached, with its authors' settings.

    On a CPU, it trains for minutes instead of their 20 epochs, and a large graph or a short time
    gets a frontier.
    """

    layer_class = NBFConv

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, seconds: float | None = None) -> dict[str, Any]:
        facts = graph.num_edges
        epoch = max(facts, _SHORTEST_EPOCH)
        settings: dict[str, Any] = {
            "hops": _HOPS,
            "frontier": None,
            "batch_size": 32,
            "learning_rate": 0.005,
        }
        settings |= {"epochs": _EPOCHS, "epoch_size": epoch, "weight_decay": 0.0, "keep": "best"}
        if graph.device.type != "cpu":
            return settings
        allowed = (seconds or math.inf) * _MESSAGES_A_SECOND / _FEWEST_QUERIES
        frontiers = _FRONTIERS if facts > _MOST_FACTS_ON_A_CPU else (None, *_FRONTIERS)
        frontier = next((x for x in frontiers if _messages(graph, x) <= allowed), frontiers[-1])
        queries = _SECONDS_ON_A_CPU * _MESSAGES_A_SECOND / (_messages(graph, frontier) + 1)
        epoch = min(epoch, round(queries / _EPOCHS_ON_A_CPU))
        return settings | {"frontier": frontier, "epochs": _EPOCHS_ON_A_CPU, "epoch_size": epoch}

    @classmethod
    def build(cls, run: Run) -> Self:
        frontier = cls.defaults(run.graph, run.time)["frontier"]
        if frontier and "frontier" not in run.options:
            logger.warning(
                "on a CPU, nbfnet is too slow for a graph of this size%s, so only %d entities "
                "send in each hop, unlike in its paper; the `frontier` setting raises that",
                *(" in this time" if run.time else "", frontier),
            )
        return super().build(run)


def _messages(graph: KnowledgeGraph, frontier: int | None) -> float:
    """About how many a query sends."""
    edges = 2 * graph.num_edges
    degree = edges / max(graph.num_entities, 1)
    # A frontier meets hubs more often than the mean degree says.
    widest = edges if frontier is None else min(4 * frontier * degree, edges)
    return sum(min(degree ** (hop + 1), widest) for hop in range(_HOPS))
