"""The exact support and body size, and so the confidence, of every rule with two body atoms."""

import numpy as np
import torch

from benchmarks.peers.contest import Entrant, digest
from benchmarks.peers.tables import connect
from kgreason.data import FREE, FactIndex, RuleBank
from kgreason.datasets import load_benchmark
from kgreason.mining.measures import count


class Ours(Entrant):
    """It measures every rule whose three relations can meet, and what PCA confidence needs too."""

    def __init__(self, benchmark):
        self.graph = load_benchmark(benchmark)

    def run(self):
        graph, size = self.graph, self.graph.num_relations
        index = FactIndex(graph.triples, graph.num_entities, size)
        has = torch.zeros(graph.num_entities, 2 * size)
        has[index.source, index.rel] = 1
        meet = has.T @ has > 0
        first, second = meet.roll(size, 0).nonzero().T
        row, head = (meet[first, :size] & meet[index.inverse(second), size:]).nonzero().T
        body, free = torch.stack([first[row], second[row]], dim=1), torch.full_like(head, FREE)
        rules = RuleBank.on_all_sides(head, body, free, free, free, free)
        pairs = count(index, rules, budget=10**12)
        self.columns = body[:, 0] * 2 * size + body[:, 1], head, pairs.support, pairs.body

    def quality(self):
        return digest("rules", *(column[self.columns[2] > 0] for column in self.columns))


class DuckDB(Entrant):
    """One first relation at a time, which bounds the table of distinct pairs."""

    name, warms_up = "DuckDB", False

    def __init__(self, benchmark):
        graph = load_benchmark(benchmark)
        self.database, self.relations = connect(graph), graph.num_relations

    def run(self):
        self.parts = [self._count(first) for first in range(2 * self.relations)]

    def _count(self, first):
        return self.database.sql(f"""
            WITH pairs AS MATERIALIZED (
                SELECT DISTINCT b.rel, a.source, b.target
                FROM edges a JOIN edges b ON b.source = a.target
                WHERE a.rel = {first}
                    AND a.source <> a.target AND b.source <> b.target AND a.source <> b.target
            ), bodies AS (
                SELECT rel, count(*) AS size FROM pairs GROUP BY rel
            ), hits AS (
                SELECT pairs.rel, fact.rel AS head, count(*) AS support
                FROM pairs JOIN edges fact USING (source, target)
                WHERE fact.rel < {self.relations} GROUP BY ALL
            )
            SELECT {first * 2 * self.relations} + rel AS body, head, support, size
            FROM hits JOIN bodies USING (rel)
        """).fetchnumpy()

    def quality(self):
        columns = zip(*(part.values() for part in self.parts), strict=True)
        return digest("rules", *map(np.concatenate, columns))
