"""What `test_processes.py` runs, alone and under torchrun."""

import itertools
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import torch

import kgreason
from kgreason import training
from kgreason.datasets import generate_family
from kgreason.models.kge import ComplEx
from kgreason.pipeline import mine
from kgreason.training import budget
from kgreason.training.state import TrainingState
from kgreason.utils import processes

CONFIG = {
    "mining": {"max_length": 3, "rules_per_relation": 30},
    "embedding": {"dim": 8, "epochs": 2, "batch_size": 64, "negatives": 8},
    "additive": {"epochs": 3, "patience": 3, "batch_size": 64},
}


def measure():
    graph = generate_family(48, generations=3).graph
    rules = mine(graph, config=CONFIG)
    student = kgreason.fit(graph, teacher="none", config=CONFIG, progress=False)
    model = student.model
    model.zero_grad()
    batch = model.training_queries().select(slice(processes.rank(), 64, processes.count()))
    (model.loss(batch) / processes.count()).backward()
    table = torch.arange(12.0).view(6, 2).requires_grad_()
    rows = batch.head % 6
    torch.nn.functional.embedding(rows, table, sparse=True).square().sum().backward()
    processes.sum_gradients([*model.parameters(), table])
    return {
        "rules": [rule.to_json() for rule in rules],
        "bank": str(model.rules),
        "weights": model.state_dict(),
        "gradients": [weight.grad.to_dense() for weight in (*model.parameters(), table)],
        "metrics": student.evaluate().figures(),
    }


def train(out, *, resume=False):
    graph = generate_family(48, generations=3).graph
    return kgreason.fit(graph, config=CONFIG, out=out, resume=resume, progress=False)


def train_for_a_time():
    """Each process has a made-up clock that runs at its own speed."""
    graph, ticks = (
        generate_family(48, generations=3).graph,
        itertools.count(0, 1 + processes.rank()),
    )
    torch.manual_seed(0)
    model = ComplEx(graph, dim=8, batch_size=64)
    with mock.patch.object(budget, "working_time", side_effect=ticks):
        return len(training.train(model, graph, time=100, progress=False)), model.state_dict()


def die_in_the_fourth_epoch():
    record, epochs = TrainingState.record, []

    def doomed(state, epoch):
        epochs.append(epoch)
        if len(epochs) == 4 and processes.rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        record(state, epoch)

    TrainingState.record = doomed


if __name__ == "__main__":
    stage, folder = sys.argv[1], Path(sys.argv[2])
    if stage == "first":
        found = measure() | {"timed": train_for_a_time()}
        torch.save(found, folder / f"{processes.rank()}.pt")
        train(folder / "unbroken")
        die_in_the_fourth_epoch()
    train(folder / "broken", resume=stage == "again")
