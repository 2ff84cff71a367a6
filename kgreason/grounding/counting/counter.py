"""Runs a plan over the evidence, by loops on a CPU and by joins elsewhere."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from kgreason.data import Adjacency, FactIndex, Ints
from kgreason.grounding.counting.counts import Counts
from kgreason.grounding.counting.joins import Joins
from kgreason.grounding.counting.loops import count_queries, strongest_walk
from kgreason.grounding.counting.plan import Plan
from kgreason.grounding.counting.scratch import ANSWERS, ENTRIES, scratch_for

_QUERIES_OF_A_TASK = 16
_QUERIES_OF_A_JOIN = 128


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
        queries, threads = _rows(head, rel, hide).numpy(), torch.get_num_threads()
        limits = np.full(queries.shape[1], self.index.num_facts)
        limits[:2] = self.index.num_entities, 2 * self.index.num_relations
        if (queries[:, :2] < 0).any() or (queries >= limits).any():  # Compiled loops do not check.
            raise IndexError("a query has an id that the graph lacks")
        starts = range(0, len(queries), _QUERIES_OF_A_TASK)
        run = _pool(threads, os.getpid()).map if min(threads, len(starts)) > 1 else map
        tasks = run(lambda start: self._by_loops(queries, start), starts)
        return Counts.join([part for parts in tasks for part in parts])

    def by_joins(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Counts:
        """The same counts in another order, with no compiled code."""
        parts = []
        for number, rows in enumerate(_rows(head, rel, hide).split(_QUERIES_OF_A_JOIN)):
            own = rows[:, 0].contiguous(), rows[:, 1].contiguous(), rows[:, 2:]
            parts.append(self._joins.count(*own, self.passage, self.limit))
            parts[-1].query.add_(number * _QUERIES_OF_A_JOIN)
        return Counts.join(parts)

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


def _rows(head: Tensor, rel: Tensor, hide: Tensor | None) -> Tensor:
    return torch.column_stack([head, rel, torch.full_like(head, -1) if hide is None else hide])


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Lasting threads keep their scratch. A forked `process` has none of its parent's."""
    return ThreadPoolExecutor(threads)
