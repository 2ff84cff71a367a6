"""What a model's class gets in order to build itself, and to restore itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.logic import Rule

_Rules = TypeVar("_Rules")
_Model = TypeVar("_Model", bound=torch.nn.Module)


class Run(Protocol):
    """One call of `fit`, as `LinkPredictor.build` sees it. Torch is seeded already.

    Attributes:
        graph: the split graph. A model keeps only its evidence.
        options: the settings that the user gave for this model.
        layer: the class of the layer, for a model that hosts one.
        chosen_teacher: "none" if the user wants no teacher.
        rules: the rules that the user gave; None leaves them to the miner.
        distinct: the user's `distinct` setting for those rules.
        mining: the settings that the user gave for the miner.
        reward: the user's reward function, if any.
        benchmark: the graph's name, if it is a built-in one.
        time: the seconds that the user gave for the whole fit, if any.
    """

    graph: KnowledgeGraph
    options: dict[str, Any]
    layer: type[torch.nn.Module] | None
    chosen_teacher: Any
    rules: list[Rule] | None
    distinct: bool | None
    mining: dict[str, Any]
    reward: Any
    benchmark: str | None
    seed: int
    time: float | None

    def train(self, model: _Model) -> _Model:
        """Trains `model` in place, with progress, checkpoints and logs, and returns it."""

    def teacher(self, default: str | None = None, *, required: bool = False, **options: Any) -> Any:
        """The trained `Teacher` that the user chose or else the one named `default`, or None.

        Args:
            required: refuse a user who wants no teacher.
            options: for a teacher that is still to be trained; the user's settings win.
        """

    def seconds(self, share: float) -> float | None:
        """That `share` of the time that is left, for a stage such as mining; None with no limit."""

    def mined(self, mine: Callable[..., _Rules]) -> _Rules:
        """Calls `mine` with the miner's settings, and with the `effort` that the time allows."""

    def another(self, name: str) -> Any:
        """Builds and trains the registered model `name` on the same graph."""


@dataclass(frozen=True)
class Saved:
    """A model as a folder holds it.

    Attributes:
        graph: the graph that it was trained on.
        options: every one of its settings, but for those that its constructor fixes.
        layer: the class of the layer, for a model that hosts one.
        teacher: its `Teacher`, restored already, or None.
        data: what its `saved_data` returned.
        weights: its state dict. This is loaded after `restore`, which may still change it.
    """

    graph: KnowledgeGraph
    options: dict[str, Any]
    layer: type[torch.nn.Module] | None
    teacher: Any
    data: dict[str, Any]
    weights: dict[str, Tensor]
