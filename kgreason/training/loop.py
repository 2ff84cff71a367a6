"""Training with early stopping on validation MRR."""

import logging
import math
from typing import NamedTuple

import torch
from lightning_fabric import Fabric
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.errors import InputError
from kgreason.evaluation import Evaluator
from kgreason.models import LinkPredictor
from kgreason.training.progress import progress_bar
from kgreason.utils import seeded_hash

logger = logging.getLogger(__name__)

VALIDATION_FACTS = 1_500


class Epoch(NamedTuple):
    loss: float
    valid_mrr: float | None


def train(
    model: LinkPredictor, graph: KnowledgeGraph, *, name: str | None = None, progress: bool = True
) -> list[Epoch]:
    """Trains `model` on the graph's device, keeps its best epoch and calibrates it.

    The schedule is in `model.options`, and torch's global seed decides the order of the batches.
    With no validation facts, all epochs run and the last is kept. The test split is never read.
    """
    name, options = name or type(model).__name__, model.options
    graph = graph.replace(test_triples=graph.test_triples[:0])
    valid = _fixed_sample(graph.valid_triples)
    evaluator = Evaluator(graph, valid) if len(valid) else None
    queries = Queries.from_triples(graph.triples, graph.num_relations, evidence=True)
    epoch_size = min(options.epoch_size or len(queries.head), len(queries.head))
    steps = math.ceil(epoch_size / options.batch_size)

    fabric = _fabric(graph.device)
    wrapped, optimizer = fabric.setup(model.to(graph.device), model.optimizer())
    wrapped.mark_forward_method("loss")

    history: list[Epoch] = []
    best_mrr, best_state, stale, status = -1.0, None, 0, ""
    with progress_bar(name, steps, progress) as update:
        while len(history) < options.epochs and stale < options.patience:
            model.train()
            order = torch.randperm(len(queries.head), device=graph.device)[:epoch_size]
            total = torch.zeros((), device=graph.device)
            for step, rows in enumerate(order.tensor_split(steps)):
                update(step, status)
                optimizer.zero_grad()
                loss = wrapped.loss(queries.select(rows))
                fabric.backward(loss)
                # Adagrad's own sparse tensors are valid; unless told so, torch warns.
                with torch.sparse.check_sparse_tensor_invariants(enable=False):
                    optimizer.step()
                total += loss.detach() * len(rows)
            if not total.isfinite():
                raise InputError(f"the loss of {name} is not finite; lower its learning_rate")

            mrr = evaluator.evaluate(model).mrr if evaluator else None
            history.append(Epoch(float(total) / epoch_size, mrr))
            status = f"epoch {len(history)}, loss {history[-1].loss:.4f}"
            if mrr is not None:
                status += f", validation MRR {mrr:.4f}"
                stale = 0 if mrr > best_mrr else stale + 1
                for group in optimizer.param_groups:
                    group["lr"] *= options.decay if stale else 1
                if mrr >= best_mrr:  # Among equals, the model that has trained longer.
                    best_mrr = mrr
                    best_state = {key: value.clone() for key, value in model.state_dict().items()}

    if best_state is not None:
        model.load_state_dict(best_state)
        logger.info("%s: best validation MRR %.4f in %d epochs", name, best_mrr, len(history))
    calibrate(model, graph)
    return history


def calibrate(model: LinkPredictor, graph: KnowledgeGraph) -> None:
    """Calibrates `model` on the validation facts or, if it can score none, on the evidence."""
    valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
    known = FactIndex(torch.cat([graph.triples, valid]), graph.num_entities, graph.num_relations)
    sample = _fixed_sample(valid if len(valid) else graph.triples)
    model.eval().calibrate(Queries.from_triples(sample, graph.num_relations), known)


def _fixed_sample(triples: Tensor) -> Tensor:
    return triples[seeded_hash(0, *triples.unbind(1)).argsort(stable=True)[:VALIDATION_FACTS]]


def _fabric(device: torch.device) -> Fabric:
    if device.type == "cpu":
        return Fabric(accelerator="cpu", devices=1)
    return Fabric(accelerator=device.type, devices=[device.index or 0])
