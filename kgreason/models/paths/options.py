"""The path network's settings, and how they follow from the graph and the time allowed."""

import math
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kgreason.data import KnowledgeGraph
from kgreason.models.base import MAX_DRAWS, TrainingOptions
from kgreason.models.paths.examples import can_have_a_path

MAX_HOPS = 8

_EPOCHS, _FEWEST_HOPS = 10, 3
# A query reaches no more entities than this, so a larger graph is no reason for more hops.
_WITHIN_REACH = 50_000
# A longer training than this takes batches of 128, since noise then limits it more than steps do.
_LONG_TRAINING = 500_000
# A frontier sends about this many messages, within bounds that follow the number of entities.
_MESSAGES_OF_A_HOP, _DENSE_FRONTIER = 5000, 200
_NARROWEST_FRONTIER, _ENTITIES_FOR_A_SENDER = 140, 32
# All entities share the weights, so training grows more slowly than the facts do.
_GROWTH, _FEWEST_QUERIES, _MOST_QUERIES = 0.6, 20_000, 800_000
# A graph of this many facts trains for this many queries.
_TYPICAL_FACTS, _TYPICAL_QUERIES = 5_000, 70_000
# Up to this many facts, entities would be learned by heart from their profiles. So the weights
# decay at the rate 1, which fades with the size of a larger graph.
_SMALL_GRAPH = 8_000
# Of two cores. It is not measured at run time, since a resumed run must get the same network.
_MESSAGES_A_SECOND = 1e8


class PathOptions(TrainingOptions):
    """The settings of a path network.

    Attributes:
        hops: the longest path.
        frontier: the most entities that pass messages on in one hop. None keeps all.
        fanout: an entity sends along at most this many edges of one relation, evenly sampled.
        draws: how many wrong answers of a query get a gradient in the compiled loops.
        teacher_share: how much of a query's target is the teacher's belief, if there is a teacher.
    """

    epochs: PositiveInt = _EPOCHS
    patience: PositiveInt | None = None
    keep: Literal["best", "last"] = "last"
    batch_size: int = Field(64, ge=4)
    learning_rate: PositiveFloat = 0.007
    clip_norm: PositiveFloat | None = 2.0

    hops: int = Field(4, ge=2, le=MAX_HOPS)
    frontier: int | None = Field(100, ge=2, le=MAX_DRAWS)
    fanout: int = Field(4096, ge=1, le=MAX_DRAWS)
    channels: int = Field(32, ge=2, le=128)
    draws: int = Field(32, ge=1, le=MAX_DRAWS)
    weight_decay: NonNegativeFloat = 0.01
    teacher_share: float = Field(0.3, ge=0, le=1)


def plan(graph: KnowledgeGraph, seconds: float | None = None) -> dict[str, Any]:
    """The depth, the frontier and the length of training that suit `graph`.

    More `seconds` than the default takes buy a wider network as well as more steps.
    """
    edges = graph.edge_index[:, can_have_a_path(graph)]
    if edges.numel() == 0:
        return {}
    degree = edges.flatten().bincount()
    degree = degree[degree > 0].double()
    entities, mean = len(degree), float(degree.mean())
    # Walks meet hubs more often than the mean says. The frontier lies between the two.
    sent = math.sqrt(mean * float(degree.square().sum() / degree.sum()))
    distance = math.log(min(entities, _WITHIN_REACH)) / math.log(max(mean, 2))
    hops = min(max(math.ceil(distance) + 1, _FEWEST_HOPS), MAX_HOPS)
    widest = max(entities / _ENTITIES_FOR_A_SENDER, _NARROWEST_FRONTIER)
    frontier = min(max(_MESSAGES_OF_A_HOP / sent, _DENSE_FRONTIER), widest)
    size = edges.size(1) / _TYPICAL_FACTS
    queries = min(max(_TYPICAL_QUERIES * size**_GROWTH, _FEWEST_QUERIES), _MOST_QUERIES)
    smallness, scale = min(_SMALL_GRAPH / edges.size(1), 1), 1.0
    if seconds is not None:
        scale = max(seconds, 1) * _MESSAGES_A_SECOND / (queries * hops * frontier * sent)
    channels = 64 if scale > 4 else 32
    widening = min(max((scale * 32 / channels) ** (1 / 3), 0.25), 4)
    queries *= scale * 32 / channels / widening
    return {
        "batch_size": 128 if queries > _LONG_TRAINING else 64,
        "hops": hops,
        "frontier": round(frontier * widening),
        "channels": channels,
        "weight_decay": round(smallness, 4),
        "epoch_size": max(round(queries / _EPOCHS), 256),
    }
