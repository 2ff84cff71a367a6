"""Scoring all entities, and the filtered ranks of a test split."""

import numpy as np
import torch

from benchmarks.peers.contest import Entrant, digest
from benchmarks.peers.twins import to_pykeen, whole_numbers, with_every_name
from kgreason.data import Queries
from kgreason.evaluation import Evaluator

# The fastest of 32, 128, 256 and 1,024 for PyKEEN.
PYKEEN_BATCH = 128
SCORING_BATCH, SCORING_QUERIES = 128, 4096


class Ours(Entrant):
    def __init__(self, benchmark):
        self.graph = with_every_name(benchmark)
        self.model = whole_numbers(self.graph)

    def run(self):
        self.ranks = Evaluator(self.graph).ranks(self.model)

    def quality(self):
        return digest("ranks", torch.arange(len(self.ranks)), 2 * self.ranks)


class PyKEEN(Ours):
    name = "PyKEEN"

    def __init__(self, benchmark):
        super().__init__(benchmark)
        self.model = to_pykeen(self.model)

    def run(self):
        from pykeen.evaluation import RankBasedEvaluator

        graph = self.graph
        evaluator = RankBasedEvaluator(["mrr"], add_defaults=False, clear_on_finalize=False)
        evaluator.evaluate(
            self.model,
            graph.test_triples,
            batch_size=PYKEEN_BATCH,
            additional_filter_triples=[graph.triples, graph.valid_triples],
            use_tqdm=False,
        )
        parts = [part for side in ("tail", "head") for part in evaluator.ranks[side, "realistic"]]
        self.ranks = torch.from_numpy(np.concatenate(parts))


class Scoring(Entrant):
    def __init__(self, benchmark):
        graph = with_every_name(benchmark)
        queries = Queries.from_triples(graph.test_triples, graph.num_relations)
        self.model = whole_numbers(graph)
        self.batches = [
            queries.select(r) for r in torch.arange(SCORING_QUERIES).split(SCORING_BATCH)
        ]

    def run(self):
        for batch in self.batches:
            self.scores = self.model.predict(batch.head, batch.rel)

    def quality(self):
        return digest("scores of the last batch", self.scores.flatten())


class Product(Scoring):
    name = "a bare matrix product"

    def __init__(self, benchmark):
        super().__init__(benchmark)
        entity, relation = self.model.entity, self.model.relation
        self.vectors = [self.model.query(entity[b.head], relation[b.rel]) for b in self.batches]

    def run(self):
        for vectors in self.vectors:
            self.scores = vectors @ self.model.entity.T
