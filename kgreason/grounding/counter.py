"""Counts the groundings of a `RuleBank` for each query and answer, with no network built."""

import logging
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FREE, FactIndex, Ints, RuleBank
from kgreason.logic import CHAIN_STRENGTH
from kgreason.ops import in_threads, segment_sum
from kgreason.ops.counting import Counting, Crowding, best_grounding, count_by_loops
from kgreason.ops.counts import Counts
from kgreason.ops.joins import Joins
from kgreason.ops.prefix_tree import PrefixTree

logger = logging.getLogger(__name__)

_QUERIES_OF_A_TASK = 16
_QUERIES_OF_A_JOIN = 128
_QUERIES_TO_MEASURE = 128
# With the copies and the gradients that a model makes of them.
_BYTES_OF_AN_ENTRY, _BYTES_OF_AN_ANSWER = 40, 160
_MILDEST_DISCOUNT = 0.3
_NOTES = {
    "sampled": "some rules have more than %d groundings for one query, as at a hub, so its answers "
    "come from a fixed sample of them; `[additive] limit` sets that number",
    "skipped": "some rules take more than %d walks over the same few facts for one query, so only "
    "its other rules find and score its answers; `[additive] limit` sets that number",
}


def mild_passage(index: FactIndex, rules: RuleBank) -> float:
    """A `passage` that suits the mean degree of the entities that the chains of `rules` pass."""
    steps = rules.body[rules.answer == FREE].unique()
    in_chains = torch.isin(index.triples[:, 1], steps[steps >= 0] % index.num_relations)
    degree = index.rowptr.diff()[index.triples[in_chains, ::2].unique()]
    return _MILDEST_DISCOUNT * max(int(degree.sum()) / max(len(degree), 1), 1)


class Counter:
    """Sums the strength of each rule's groundings, for every answer that is not in `index`.

    `FactSet.strength_of` defines that strength, and this is its fast form for all answers.

    Args:
        tree: from `RuleBank.prefix_tree`.
        passage: see `kgreason.logic.Tally`.
        limit: the most walks of a query along one start of a body. More are sampled if they use
            as many distinct facts, as at a hub, or if the query has no answer without them. Else
            they only cross the same few facts again and again, and their rules say nothing.

    Attributes:
        noted: which of these two cases a warning has told of. Each gets one.
    """

    def __init__(self, index: FactIndex, tree: PrefixTree, passage: float, limit: int) -> None:
        self.index, self.tree, self.passage, self.limit = index, tree, passage, limit
        self.noted: set[str] = set()

    def __call__(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Counts:
        """The counts of `head`, `rel` `[batch]`; `hide` is `[batch]` or `[batch, k]` fact ids."""
        if not head.is_cpu or len(head) == 0:
            return self.by_joins(head, rel, hide)
        return self._joined(self._by_loops(self.index.query_rows(head, rel, hide).numpy()))

    def by_joins(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Counts:
        """The same counts in another order, by tensor operations on any device."""
        queries = self.index.query_rows(head, rel, hide)
        size = self.queries_at_once(min(len(head), _QUERIES_OF_A_JOIN))
        parts = [self._joins(self._task, rows) for rows in queries.split(size)]
        for number, (counts, _) in enumerate(parts):
            counts.query.add_(number * size)
        return self._joined(parts)

    def queries_at_once(self, most: int, *, alike: bool = False) -> int:
        """How many typical queries fit in the memory budget, up to `most`.

        Args:
            alike: they are not drawn at random, so all of them may be among the heaviest.
        """
        if most <= 1:
            return 1
        sizes = self._bytes_of_queries
        size = max(sizes) if alike else sum(sizes) / len(sizes)
        return memory.at_once(1 + size, most, self.index.keys.device)

    def best_grounding(self, query: Ints, tail: int, use: int) -> tuple[list[int], int, bool]:
        """As `ops.counting.best_grounding`, for a row of `FactIndex.query_rows` and a use."""
        return best_grounding(self._task, query, tail, self._place_of_use[use])

    @property
    def _task(self) -> Counting:
        settings = float(CHAIN_STRENGTH), self.passage, self.limit
        return Counting(self.index.adjacency, self.tree, *settings)

    @cached_property
    def _joins(self) -> Joins:
        return Joins(self._task, self.index.keys.device)

    @cached_property
    def _place_of_use(self) -> Ints:
        place = np.empty(self.tree.use.max() + 1, np.int64)
        place[self.tree.use] = np.arange(len(self.tree.use))
        return place

    @cached_property
    def _bytes_of_queries(self) -> list[int]:
        """For the queries of some facts, all through the graph."""
        index = self.index
        edge = slice(None, None, 2 * index.num_facts // _QUERIES_TO_MEASURE + 1)
        asked = index.target[edge], index.inverse(index.rel[edge]), index.fact[edge]
        queries = index.query_rows(*asked).cpu().numpy()
        sizes = torch.zeros(max(len(queries), 1), dtype=torch.long, device="cpu")
        for start in range(0, len(queries), _QUERIES_OF_A_TASK):
            for part, _ in count_by_loops(self._task, queries[start:][:_QUERIES_OF_A_TASK], start):
                entries = part.answer.bincount(minlength=len(part.query))
                own = entries * _BYTES_OF_AN_ENTRY + _BYTES_OF_AN_ANSWER
                sizes += segment_sum(own, part.query, len(sizes))
        return sizes.tolist()

    def _by_loops(self, queries: Ints) -> list[tuple[Counts, Crowding]]:
        task, size = self._task, _QUERIES_OF_A_TASK
        tasks = in_threads(
            lambda start: count_by_loops(task, queries[start : start + size], start),
            range(0, len(queries), size),
        )
        return [part for parts in tasks for part in parts]

    def _joined(self, parts: list[tuple[Counts, Crowding]]) -> Counts:
        for case, note in _NOTES.items():
            if case not in self.noted and any(getattr(crowding, case) for _, crowding in parts):
                self.noted.add(case)
                logger.warning(note, self.limit)
        return Counts.join([counts for counts, _ in parts])
