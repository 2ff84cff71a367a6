"""The exact support and body size, and so the confidence, of every rule with two body atoms."""

import numpy as np

from benchmarks.peers.contest import Entrant, digest
from benchmarks.peers.tables import connect
from kgreason.data import FactIndex
from kgreason.datasets import load_benchmark
from kgreason.mining.counting import count_rules
from kgreason.mining.walks import PathSample


class Ours(Entrant):
    """It also counts what PCA confidence needs, and each rule from both ends."""

    def __init__(self, benchmark):
        self.graph = load_benchmark(benchmark)

    def run(self):
        index = FactIndex.from_graph(self.graph)
        self.counts = count_rules(index, PathSample(index, 2, budget=10**10, seed=0))

    def quality(self):
        stored = self.counts.head < self.graph.num_relations
        return digest("rules", *(column[stored] for column in self.counts[:4]))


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
