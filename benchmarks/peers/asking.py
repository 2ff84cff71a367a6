"""One question to an additive student. A turn asks 100 test queries, and its time is their mean."""

import os

import torch

import kgreason
from benchmarks.peers.contest import Entrant
from benchmarks.peers.twins import pykeen_model
from kgreason.data import validation_sample
from kgreason.datasets import load_benchmark

QUESTIONS = 100


class _Asker(Entrant):
    def __init__(self):
        self.graph = graph = load_benchmark("wn18rr")
        known = graph.test_triples[graph.can_score(graph.test_triples)]
        self.facts = validation_sample(known, QUESTIONS)

    def turn(self, limit):
        return super().turn(limit) / QUESTIONS


class Ours(_Asker):
    def __init__(self, folder):
        super().__init__()
        if not os.path.exists(folder):
            kgreason.fit("wn18rr", model="additive", teacher="none", out=folder)
        self.reasoner, self.named = kgreason.load(folder), self.graph.named(self.facts)

    def run(self):
        self.answers = [self.reasoner.ask(head, relation) for head, relation, _ in self.named]

    def quality(self):
        proofs = sum(len(answer.proofs) for answers in self.answers for answer in answers)
        return f"{proofs / QUESTIONS:.1f} answers with a proof"


class PyKEEN(_Asker):
    """Scores and sorts, and adds no names."""

    name = "PyKEEN"

    def __init__(self):
        super().__init__()
        self.model = pykeen_model(self.graph, inverses=False)[1]

    @torch.inference_mode()
    def run(self):
        for query in self.facts[:, None, :2]:
            self.order = self.model.predict_t(query)[0].argsort(descending=True)

    def quality(self):
        return f"{len(self.order):,} entities in order"
