"""How far a model's training has come."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.models import LinkPredictor

# The running mean of the weights reaches back about one part in this many of the steps so far.
_RECENCY = 6


class Epoch(NamedTuple):
    loss: float
    valid_mrr: float | None


@dataclass
class TrainingState:
    """All that an epoch changes, but for torch's random state.

    Attributes:
        best: the weights of the best epoch or, with no validation facts, of the last.
        average: the running mean of the parameters, if the model asks for one.
    """

    model: LinkPredictor
    optimizer: torch.optim.Optimizer
    history: list[Epoch] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)
    average: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_mrr(self) -> float:
        return max((mrr for _, mrr in self.history if mrr is not None), default=-1.0)

    @property
    def stale(self) -> int:
        """The epochs since the validation MRR last rose."""
        figures = [epoch.valid_mrr for epoch in self.history]
        return len(figures) - 1 - figures.index(self.best_mrr) if self.best_mrr >= 0 else 0

    @property
    def epochs_left(self) -> tuple[int, int]:
        """The fewest and the most."""
        options = self.model.options
        most = options.epochs - len(self.history)
        fewest = min(options.patience - self.stale, most)
        return fewest, most if fewest else 0

    def weights(self) -> dict[str, Tensor]:
        """The model's state, less that of its teacher, which training leaves alone."""
        state = self.model.state_dict()
        return {key: value for key, value in state.items() if not key.startswith("teacher.")}

    def set_weights(self, weights: dict[str, Tensor]) -> None:
        if weights:
            self.model.load_state_dict(self.model.state_dict() | weights)

    @torch.no_grad()
    def update_average(self, step: int) -> None:
        """Takes in the parameters after `step`, which counts from 0 over all epochs."""
        for key, value in self.model.named_parameters():
            if key in self.average:
                self.average[key].lerp_(value, _RECENCY / (step + _RECENCY))
            elif not key.startswith("teacher."):
                self.average[key] = value.clone()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Lends the model its average parameters, if there are any."""
        own = {key: value.clone() for key, value in self.weights().items() if key in self.average}
        self.set_weights(self.average)
        yield
        self.set_weights(own)

    def record(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        for group in self.optimizer.param_groups:
            group["lr"] *= self.model.options.decay if self.stale else 1
        # Among equals, the model that has trained longer.
        if epoch.valid_mrr in (self.best_mrr, None):
            self.best = {key: value.clone() for key, value in self.weights().items()}
