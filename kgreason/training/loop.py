"""Training with early stopping on validation MRR."""

import logging
import math
import time

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries, validation_sample
from kgreason.errors import InputError
from kgreason.evaluation import Evaluator
from kgreason.models import LinkPredictor
from kgreason.training.journal import Journal
from kgreason.training.launch import fabric_on
from kgreason.training.progress import clock, progress_bar
from kgreason.training.state import Epoch, TrainingState
from kgreason.utils import processes

logger = logging.getLogger(__name__)


def train(
    model: LinkPredictor,
    graph: KnowledgeGraph,
    *,
    name: str | None = None,
    progress: bool = True,
    journal: Journal | None = None,
) -> list[Epoch]:
    """Trains `model` on the graph's device, keeps its best epoch and calibrates it.

    The schedule is in `model.options`, and torch's global seed decides the order of the batches.
    With no validation facts, all epochs run and the last is kept. The test split is never read.
    Under torchrun, the processes share each batch.
    """
    name, options = name or type(model).__name__, model.options
    graph = graph.replace(test_triples=graph.test_triples[:0])
    valid = validation_sample(graph.valid_triples)
    evaluator = Evaluator(graph, valid) if len(valid) else None
    queries = Queries(*(column.to(graph.device) for column in model.training_queries()))
    epoch_size = min(options.epoch_size or len(queries.head), len(queries.head))
    steps = math.ceil(epoch_size / options.batch_size)

    fabric = fabric_on(graph.device)
    wrapped, optimizer = fabric.setup(model.to(graph.device), model.optimizer())
    wrapped.mark_forward_method("loss")

    weights: list[Tensor] = [w for group in optimizer.param_groups for w in group["params"]]
    state = TrainingState(model, optimizer.optimizer)
    record = journal and journal.open(name, state, graph)
    started, steps_done = time.monotonic(), 0
    with progress_bar(name, steps, progress and processes.rank() == 0) as update:
        while state.epochs_left[1]:
            status, (fewest, most) = _status(state.history), state.epochs_left
            model.train()
            order = _epoch_order(len(queries.head), graph.device)[:epoch_size]
            total = torch.zeros((), device=graph.device)
            for step, rows in enumerate(order.tensor_split(steps)):
                pace = (time.monotonic() - started) / max(steps_done, 1)
                bounds = (fewest, most) if evaluator and fewest < most else (most,)
                left = " to ".join(clock((epochs * steps - step) * pace) for epochs in bounds)
                update(step, status, f"{left} left" if steps_done else "")
                steps_done += 1
                optimizer.zero_grad()
                for own in filter(len, processes.own_share(rows).split(model.queries_in_a_pass())):
                    loss = wrapped.loss(queries.select(own))
                    fabric.backward(loss * (len(own) / len(rows)))
                    total += loss.detach() * len(own)
                processes.sum_gradients(weights)
                # Adagrad's own sparse tensors are valid; unless told so, torch warns.
                with torch.sparse.check_sparse_tensor_invariants(enable=False):
                    optimizer.step()
                if options.averaging:
                    state.update_average(len(state.history) * steps + step)
            for buffer in state.weights().values():  # Such as batch statistics.
                processes.from_the_first(buffer)
            if not processes.summed(total).isfinite():
                raise InputError(f"the loss of {name} is not finite; lower its learning_rate")

            with state.averaged():
                mrr = evaluator.evaluate(model).mrr if evaluator else None
                state.record(Epoch(float(total) / epoch_size, mrr))
            if record and processes.rank() == 0:
                record()

    state.set_weights(state.best)
    if evaluator:
        epochs = len(state.history)
        logger.info("%s: best validation MRR %.4f in %d epochs", name, state.best_mrr, epochs)
    calibrate(model, graph)
    return state.history


def calibrate(model: LinkPredictor, graph: KnowledgeGraph) -> None:
    """Calibrates `model` on the validation facts or, if it can score none, on the evidence."""
    valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
    known = FactIndex(torch.cat([graph.triples, valid]), graph.num_entities, graph.num_relations)
    sample = validation_sample(valid if len(valid) else graph.triples)
    model.eval().calibrate(Queries.from_triples(sample, graph.num_relations), known)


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
