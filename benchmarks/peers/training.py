"""Training ComplEx on WN18RR.

Our evaluator judges every entrant, off the clock. It also rules out a query's own entity for the
peers, which can only raise their MRR.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import torch
from torch_geometric import nn

from benchmarks.peers.contest import Entrant
from benchmarks.peers.twins import from_vectors, pykeen_model
from kgreason.datasets import load_benchmark
from kgreason.evaluation import Evaluator
from kgreason.models.kge import ComplEx
from kgreason.training import train

GOAL = 0.45
# A peer's short epochs are judged once its time has grown by this factor.
_BETWEEN_CHECKS = 1.15


class _Finished(Exception):
    pass


class _Trainer(Entrant):
    """`run` calls `end_of_step` and `end_of_epoch`, which stop it at the goal or the limit."""

    warms_up = False

    def __init__(self):
        self.graph = load_benchmark("wn18rr")
        self.evaluator = Evaluator(self.graph, self.graph.valid_triples)

    def turn(self, limit):
        torch.manual_seed(0)
        self.limit, self.epochs, self.best, self.seconds = limit, 0, 0.0, 0.0
        self.start = time.perf_counter()
        with suppress(_Finished):
            self.run()
        self.gave_up = self.best < GOAL
        return self.seconds

    def end_of_step(self):
        if time.perf_counter() - self.start > self.limit:
            self.judge()
            raise _Finished

    def end_of_epoch(self):
        self.epochs += 1
        if time.perf_counter() - self.start > _BETWEEN_CHECKS * self.seconds:
            self.judge()

    def judge(self):
        self.seconds = time.perf_counter() - self.start
        self.best = max(self.best, self.evaluator.evaluate(self.as_ours()).mrr)
        self.start = time.perf_counter() - self.seconds
        if self.best >= GOAL:
            raise _Finished

    def quality(self):
        return f"validation MRR {self.best:.3f}, {self.epochs} epochs"


class Ours(_Trainer):
    """With the default settings. The loop's own validation is on the clock."""

    warms_up = True

    def run(self):
        self.model = ComplEx(self.graph)
        train(self.model, self.graph, progress=False, journal=self)

    def open(self, name, state, graph):
        """Stands in for a `Journal`, to be called after each epoch."""
        return self.end_of_epoch

    def as_ours(self):
        return self.model


class PyKEEN(_Trainer):
    """With the settings that PyKEEN ships for ComplEx on WN18, at our rank."""

    name = "PyKEEN, sampled"

    def run(self):
        from pykeen.training import SLCWATrainingLoop

        penalty = {"weight": 0.03, "p": 2.0, "normalize": False}
        self.fit(SLCWATrainingLoop, 0.5, 4831, inverses=False, regularizer_kwargs=penalty)

    def fit(self, loop, rate, batch_size, *, epochs=10**6, **options):
        from pykeen.training import TrainingCallback

        class Clock(TrainingCallback):
            def post_batch(_, *args, **kwargs):
                self.end_of_step()

            def post_epoch(_, *args, **kwargs):
                self.end_of_epoch()

        start = dict.fromkeys(["entity_initializer", "relation_initializer"], "xavier_uniform")
        factory, self.model = pykeen_model(self.graph, **start, **options)
        optimizer = torch.optim.Adagrad(self.model.parameters(), lr=rate)
        loop(model=self.model, triples_factory=factory, optimizer=optimizer).train(
            factory, epochs, batch_size, callbacks=Clock(), use_tqdm=False, pin_memory=False
        )

    def as_ours(self):
        tables = self.model.entity_representations[0], self.model.relation_representations[0]
        vectors = (next(table.parameters()).detach().unflatten(1, (-1, 2)) for table in tables)
        return from_vectors(self.graph, *map(torch.view_as_complex, vectors))


class PyKEENOneVsAll(PyKEEN):
    """With inverse relations and a softmax over all entities, as in Lacroix et al. (2018)."""

    name = "PyKEEN, 1-vs-all"

    def run(self, **options):
        from pykeen.training import LCWATrainingLoop

        self.fit(LCWATrainingLoop, 0.1, 512, inverses=True, loss="crossentropy", **options)


class PyKEENEpoch(PyKEENOneVsAll):
    name = "one epoch of PyKEEN, 1-vs-all"

    def turn(self, limit):
        seconds = super().turn(float("inf"))
        self.gave_up = False
        return seconds

    def run(self):
        super().run(epochs=1)


class PyG(_Trainer):
    """With the settings of PyG's own example."""

    name = "PyG"

    def run(self):
        graph = self.graph
        self.model = model = nn.ComplEx(graph.num_entities, graph.num_relations, 50)
        loader = model.loader(*graph.triples.unbind(1), batch_size=1000, shuffle=True)
        optimizer = torch.optim.Adagrad(model.parameters(), lr=0.001, weight_decay=1e-6)
        while True:
            for batch in loader:
                optimizer.zero_grad()
                model.loss(*batch).backward()
                optimizer.step()
                self.end_of_step()
            self.end_of_epoch()

    def as_ours(self):
        model = self.model
        entity = torch.complex(model.node_emb.weight, model.node_emb_im.weight)
        relation = torch.complex(model.rel_emb.weight, model.rel_emb_im.weight)
        return from_vectors(self.graph, entity, relation)


class WholeFit(Entrant):
    """The command, from Python's start to the test metrics."""

    warms_up = False

    def run(self):
        with tempfile.TemporaryDirectory() as out:
            command = ["kgreason", "fit", "wn18rr", "--model", "complex", "--out", out, "--json"]
            done = subprocess.run([sys.executable, "-m", *command], capture_output=True, check=True)
        self.metrics = json.loads(done.stdout)

    def quality(self):
        return f"test MRR {self.metrics['mrr']:.3f}"
