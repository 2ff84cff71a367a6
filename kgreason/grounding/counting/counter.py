"""Runs a plan over the evidence, by loops on a CPU and by joins elsewhere."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import Adjacency, FactIndex, Ints
from kgreason.grounding.counting.counts import Counts
from kgreason.grounding.counting.joins import Joins
from kgreason.grounding.counting.loops import count_queries, strongest_walk
from kgreason.grounding.counting.plan import Plan
from kgreason.grounding.counting.scratch import ANSWERS, ENTRIES, scratch_for
from kgreason.ops import in_threads

_QUERIES_OF_A_TASK = 16
_QUERIES_OF_A_JOIN = 128
_QUERIES_TO_MEASURE = 128
# With the copies and the gradients that a model makes of them.
_BYTES_OF_AN_ENTRY, _BYTES_OF_AN_ANSWER = 40, 160


class Counter:
    """Sums the strength of each rule's groundings, for every answer that is not in `index`.

    `FactSet.strength_of` defines that strength, and this is its fast form for all answers.

    Args:
        passage: see `kgreason.logic.Tally`.
        limit: a rule says nothing about a query if some start of its body has more walks than this.
    """

    def __init__(self, index: FactIndex, plan: Plan, passage: float, limit: int) -> None:
        self.index, self.plan, self.passage, self.limit = index, plan, float(passage), limit
        self.graph = Adjacency.from_index(index)

    def __call__(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Counts:
        """The counts of `head`, `rel` `[batch]`; `hide` is `[batch]` or `[batch, k]` fact ids."""
        if head.device.type != "cpu" or len(head) == 0:
            return self.by_joins(head, rel, hide)
        queries = self.index.query_rows(head, rel, hide).numpy()
        starts = range(0, len(queries), _QUERIES_OF_A_TASK)
        tasks = in_threads(lambda start: self._by_loops(queries, start), starts)
        return Counts.join([part for parts in tasks for part in parts])

    def by_joins(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Counts:
        """The same counts in another order, by tensor operations on any device."""
        queries, parts = self.index.query_rows(head, rel, hide), []
        size = self.queries_at_once(min(len(head), _QUERIES_OF_A_JOIN))
        for number, rows in enumerate(queries.split(size)):
            own = rows[:, 0].contiguous(), rows[:, 1].contiguous(), rows[:, 2:]
            parts.append(self._joins.count(*own, self.passage, self.limit))
            parts[-1].query.add_(number * size)
        return Counts.join(parts)

    def queries_at_once(self, most: int) -> int:
        """How many typical queries fit in the memory budget, up to `most`."""
        return max(most, 1) if most <= 1 else memory.at_once(self._bytes_of_a_query, most)

    def strongest_walk(
        self, head: int, tail: int, path: list[int], hide: list[int]
    ) -> tuple[list[int], int]:
        """The entities of the strongest grounding of the chain `path`, and how many there are."""
        scratch, query = scratch_for(self.graph), np.array([head, 0, *hide])
        walk, count = strongest_walk(self.graph, scratch, query, tail, np.array(path))
        return walk.tolist(), count

    @cached_property
    def _joins(self) -> Joins:
        return Joins(self.index, self.graph, self.plan)

    @cached_property
    def _bytes_of_a_query(self) -> float:
        """The mean over the queries of some facts, all through the graph."""
        index = self.index
        edge = slice(None, None, 2 * index.num_facts // _QUERIES_TO_MEASURE + 1)
        asked = index.target[edge], index.inverse(index.rel[edge]), index.fact[edge]
        queries = index.query_rows(*asked).cpu().numpy()
        total = sum(
            len(part.use) * _BYTES_OF_AN_ENTRY + len(part.query) * _BYTES_OF_AN_ANSWER
            for start in range(0, len(queries), _QUERIES_OF_A_TASK)
            for part in self._by_loops(queries, start)
        )
        return 1 + total / max(len(queries), 1)

    def _by_loops(self, queries: Ints, start: int) -> list[Counts]:
        parts, end = [], min(start + _QUERIES_OF_A_TASK, len(queries))
        scratch = scratch_for(self.graph)
        while start < end:
            own = queries[start:end], self.passage, self.limit
            done, out = count_queries(self.graph, self.plan, scratch, *own), scratch.out
            answers, entries = slice(out.filled[ANSWERS]), slice(out.filled[ENTRIES])
            columns = (
                out.query[answers].astype(np.int64) + start,
                out.entity[answers].astype(np.int64),
                out.answer[entries].copy(),
                out.use[entries].copy(),
            )
            evidence = torch.from_numpy(out.strength[entries]).log1p()
            parts.append(Counts._make([*map(torch.from_numpy, columns), evidence]))
            start, scratch = start + done, scratch_for(self.graph, larger=done == 0)
        return parts
