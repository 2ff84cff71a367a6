"""Training for a number of epochs, with early stopping on validation MRR, or for a time."""

import logging
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.data.mirrors import hide_mirrors
from kgreason.data.split import VALIDATION_FACTS, validation_sample
from kgreason.errors import InputError
from kgreason.evaluation import Evaluator
from kgreason.models import LinkPredictor
from kgreason.ops.clock import working_time
from kgreason.training.budget import Budget, now
from kgreason.training.journal import Journal
from kgreason.training.progress import clock, progress_bar
from kgreason.training.state import Epoch, TrainingState
from kgreason.utils import processes

logger = logging.getLogger(__name__)

# In seconds. A checkpoint follows each epoch, and a slow model might else never write one.
_LONGEST_TIMED_EPOCH = 600
_FEWEST_USEFUL_STEPS = 30


def train(
    model: LinkPredictor,
    graph: KnowledgeGraph,
    *,
    time: float | None = None,
    name: str | None = None,
    progress: bool = True,
    journal: Journal | None = None,
) -> list[Epoch]:
    """Trains `model` on the graph's device, keeps its best epoch and calibrates it.

    The schedule is in `model.options`, and torch's global seed decides the order of the batches.
    With no validation facts, all epochs run and the last is kept. The test split is never read.
    Under torchrun, the processes share each batch.

    Args:
        time: train for this many seconds, validation included, whatever `epochs` and `patience`
            say. Compiling does not count, and at least one step is taken. A resumed run spends the
            rest of its first budget.
    """
    started, name, has_test = now(), name or type(model).__name__, len(graph.test_triples) > 0
    if time is not None and not math.isfinite(time):
        raise InputError(f"the time must be a number of seconds, not {time}")
    graph = graph.replace(test_triples=graph.test_triples[:0])
    if any(map(is_lazy, model.to(graph.device).parameters())):  # A first call gives them a shape.
        with torch.no_grad():
            model.loss(model.training_queries().select(slice(model.queries_in_a_pass())))
    state = TrainingState(model, None if time is None else Budget(time))
    record = journal and journal.open(name, state, graph)
    run = _Run(name, state, graph, started)
    with progress_bar(name, run.steps, progress and processes.rank() == 0) as update:
        while not state.is_finished:
            run.epoch(update)
            if record and processes.rank() == 0:
                record()

    if state.budget and state.steps < min(_FEWEST_USEFUL_STEPS, model.options.epochs * run.steps):
        logger.warning(
            "%s has learned little, since its training ended after step %d; give it more --time",
            *(name, state.steps),
        )
    state.set_weights(state.best)
    if len(run.valid):
        epochs, remark = len(state.history), _remark(len(run.valid), graph, has_test)
        keeps_best = model.options.keep == "best"
        kept = state.best_mrr if keeps_best else state.history[-1].valid_mrr
        which = "best" if keeps_best else "final"
        logger.info("%s: %s validation MRR %.4f in %d epochs%s", name, which, kept, epochs, remark)
    calibrate(model, graph, len(run.valid) or VALIDATION_FACTS)
    return state.history


def calibrate(model: LinkPredictor, graph: KnowledgeGraph, size: int = VALIDATION_FACTS) -> None:
    """Calibrates `model` on `size` validation facts or, if it can score none, on the evidence."""
    valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
    known = FactIndex.from_graph(graph, valid)
    sample = validation_sample(valid if len(valid) else graph.triples, size)
    model.eval().calibrate(Queries.from_triples(sample, graph.num_relations), known)


class _Run:
    """The epochs of one call of `train`, which began at the time `started`."""

    def __init__(
        self, name: str, state: TrainingState, graph: KnowledgeGraph, started: float
    ) -> None:
        self.name, self.state, self.model, options = name, state, state.model, state.model.options
        queries = Queries(*(column.to(graph.device) for column in self.model.training_queries()))
        self.queries = hide_mirrors(queries, graph)
        self.epoch_size = min(options.epoch_size or len(queries.head), len(queries.head))
        self.steps = math.ceil(self.epoch_size / options.batch_size)
        self.first_step, self.started, self.ready = state.steps, started, working_time()
        self.spent_before = state.budget.spent if state.budget else 0.0

        self.valid = validation_sample(graph.valid_triples)
        self.evaluator = Evaluator(graph, self.valid) if len(self.valid) else None
        if state.budget and self.evaluator:
            if not state.history:
                decides = options.keep == "best" or options.decay < 1
                state.budget.fit_validation(self._mrr, len(self.valid), decides)
            self.valid = self.valid[: state.budget.facts]

    def epoch(self, update: Callable[..., None]) -> None:
        state, model, device = self.state, self.model.train(), self.queries.head.device
        status, decay, epochs_left = _status(state.history), state.decay, state.epochs_left
        order = _epoch_order(len(self.queries.head), device)[: self.epoch_size]
        total, asked, at_once = torch.zeros((), device=device), 0, model.queries_in_a_pass()
        began = state.budget.spent if state.budget else 0.0
        for step, rows in enumerate(order.tensor_split(self.steps)):
            progress = self._progress()
            is_long = state.budget and state.budget.spent - began > _LONGEST_TIMED_EPOCH
            if step > 0 and (progress == 1 or is_long):
                break
            update(step, status, self._time_left(step, *epochs_left))
            state.optimizer.zero_grad()
            share = processes.own_share(rows)
            # Even passes, since a batch norm cannot take a last one of one query.
            for own in filter(len, share.tensor_split(math.ceil(len(share) / at_once) or 1)):
                loss = model.loss(self.queries.select(own))
                (loss * (len(own) / len(rows))).backward()
                total += loss.detach() * len(own)
            state.step(decay * model.learning_rate_factor(progress, state.steps))
            asked += len(rows)
        for buffer in state.weights().values():  # Such as batch statistics.
            processes.from_the_first(buffer)
        if not processes.summed(total).isfinite():
            raise InputError(f"the loss of {self.name} is not finite; lower its learning_rate")

        before = now()
        with state.averaged():
            state.record(Epoch(float(total) / asked, self._mrr(len(self.valid))))
        if state.budget and progress < 1:
            state.budget.validation = now() - before
        self._progress()

    def _mrr(self, facts: int) -> float | None:
        if self.evaluator is None:
            return None
        return float(self.evaluator.about(self.valid[:facts]).ranks(self.model).reciprocal().mean())

    def _progress(self) -> float:
        """The share of the plan that is done. It brings the budget up to date."""
        if (budget := self.state.budget) is None:
            return self.state.steps / (self.model.options.epochs * self.steps)
        budget.spent = self.spent_before + now() - self.started
        return budget.progress

    def _time_left(self, step: int, fewest: int, most: int) -> str:
        if budget := self.state.budget:
            return f"{clock(max(budget.seconds - budget.spent, 0))} left"
        if self.state.steps == self.first_step:
            return ""
        pace = (working_time() - self.ready) / (self.state.steps - self.first_step)
        bounds = (fewest, most) if self.evaluator and fewest < most else (most,)
        return (
            " to ".join(clock((epochs * self.steps - step) * pace) for epochs in bounds) + " left"
        )


def _remark(ranked: int, graph: KnowledgeGraph, has_test: bool) -> str:
    """How the figure differs from that of `evaluate`."""
    remark, total = "", len(graph.valid_triples)
    if ranked < total:
        remark += f", on {ranked} of the {total} validation facts"
    if has_test:
        remark += (
            "; test facts count as wrong answers here, while `evaluate` filters them out "
            "and so can give more"
        )
    return remark


def _status(history: list[Epoch]) -> str:
    if not history:
        return ""
    loss, mrr = history[-1]
    validation = "" if mrr is None else f", validation MRR {mrr:.4f}"
    return f"epoch {len(history)}, loss {loss:.4f}{validation}"


def _epoch_order(size: int, device: torch.device) -> Tensor:
    """A permutation `[size]`, the same in all processes. Each then draws its own random numbers."""
    order = processes.from_the_first(torch.randperm(size, device=device))
    if processes.rank() > 0:
        # Only process 0 has its random state in the checkpoint, so the others start from its draw.
        torch.manual_seed(hash((processes.rank(), *order[:16].tolist())) % 2**32)
    return order
