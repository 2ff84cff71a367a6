"""How far a model's training has come."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from kgreason.models import LinkPredictor
from kgreason.training.budget import Budget
from kgreason.utils import processes

# The running mean of the weights reaches back about one part in this many of the steps so far.
_RECENCY = 6


class Epoch(NamedTuple):
    loss: float
    valid_mrr: float | None


class TrainingState:
    """All that an epoch changes, but for torch's random state.

    Attributes:
        steps: the steps so far, over all epochs.
        best: the weights of the epoch to keep. With no validation facts, that is the last.
        average: the running mean of the trained parameters; empty unless the model asks for it.
    """

    def __init__(self, model: LinkPredictor, budget: Budget | None) -> None:
        self.model, self.budget, self.optimizer = model, budget, model.optimizer()
        groups = self.optimizer.param_groups
        self.rates = [group["lr"] for group in groups]
        self.trained = torch.nn.ParameterList(w for group in groups for w in group["params"])
        self.average = AveragedModel(
            self.trained if model.options.averaging else torch.nn.ParameterList(),
            multi_avg_fn=self._move_means,
        )
        self.steps = 0
        self.history: list[Epoch] = []
        self.best: dict[str, Tensor] = {}

    @property
    def best_mrr(self) -> float:
        return max((mrr for _, mrr in self.history if mrr is not None), default=-1.0)

    @property
    def epochs_left(self) -> tuple[int, int]:
        """The fewest and the most, if there is no budget."""
        options, figures = self.model.options, [epoch.valid_mrr for epoch in self.history]
        most = options.epochs - len(figures)
        if options.patience is None:
            return most, most
        stale = len(figures) - 1 - figures.index(self.best_mrr) if self.best_mrr >= 0 else 0
        fewest = min(options.patience - stale, most)
        return fewest, most if fewest else 0

    @property
    def is_finished(self) -> bool:
        if self.budget is None:
            return self.epochs_left[1] == 0
        return bool(self.history) and self.budget.progress == 1

    @property
    def decay(self) -> float:
        """What the epochs that brought no better validation MRR have left of the learning rate."""
        factor, best = 1.0, -1.0
        for mrr in (mrr for _, mrr in self.history if mrr is not None):
            factor, best = factor * (self.model.options.decay if mrr <= best else 1), max(best, mrr)
        return factor

    def weights(self) -> dict[str, Tensor]:
        """The model's state, less that of its teacher, which training leaves alone."""
        state = self.model.state_dict()
        return {key: value for key, value in state.items() if not key.startswith("teacher.")}

    def set_weights(self, weights: dict[str, Tensor]) -> None:
        self.model.load_state_dict(self.model.state_dict() | weights)

    def step(self, factor: float) -> None:
        """Applies the gradients of all processes, at `factor` times the initial learning rates."""
        options, weights = self.model.options, list(self.trained)
        # Not by DistributedDataParallel, which cannot sum sparse gradients on GPUs.
        processes.sum_gradients(weights)
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor
        # Adagrad's own sparse tensors are valid; unless told so, torch warns.
        with torch.sparse.check_sparse_tensor_invariants(enable=False):
            if options.clip_norm is not None:
                _clip(weights, options.clip_norm)
            self.optimizer.step()
        if options.averaging:
            self.average.update_parameters(self.trained)
        self.steps += 1

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Lends the model its average parameters, if there are any."""
        self._swap_with_means()
        yield
        self._swap_with_means()

    def record(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        # Among equals, the model that has trained longer.
        if epoch.valid_mrr in (self.best_mrr, None) or self.model.options.keep == "last":
            self.best = {key: value.clone() for key, value in self.weights().items()}

    def _move_means(self, means: Any, weights: Any, _: object) -> None:
        for mean, weight in zip(means, weights, strict=True):
            mean.lerp_(weight, _RECENCY / (self.steps + _RECENCY))

    @torch.no_grad()
    def _swap_with_means(self) -> None:
        for mean, weight in zip(self.average.parameters(), self.trained, strict=False):
            own = weight.clone()
            weight.copy_(mean)
            mean.copy_(own)


def _clip(weights: list[Tensor], limit: float) -> None:
    """`clip_grad_norm_`, which cannot measure a sparse gradient."""
    gradients = (weight.grad for weight in weights if weight.grad is not None)
    values = [g.coalesce().values() if g.is_sparse else g for g in gradients]
    torch.nn.utils.clip_grads_with_norm_(weights, limit, torch.nn.utils.get_total_norm(values))
