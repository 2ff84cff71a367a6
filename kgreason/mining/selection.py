"""Chooses a few rules out of many, each for what it adds to those chosen before it."""

import heapq
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.ops import segment_sum
from kgreason.ops.counts import Counts

logger = logging.getLogger(__name__)

# The changes of a weight that are tried where rules add up, and its values where the best counts.
_STEPS = (-1.5, -0.5, -0.15, 0.15, 0.4, 1, 2.5, 6)
_LEVELS = tuple(range(2, 22, 2))
# A rule has to add as much as this many queries that go from wrong to right.
_LEAST_GAIN = 0.25


class _Use(NamedTuple):
    """The `n` answers that a rule reaches in one direction, which belong to `queries` `[k]`."""

    queries: Tensor
    row: Tensor
    answer: Tensor
    evidence: Tensor


def choose_rules(
    counts: Counts,
    target: Tensor,
    relation: Sequence[int],
    num_entities: int,
    most: int,
    *,
    additive: bool,
    is_late: Callable[[], bool] = lambda: False,
) -> list[int]:
    """The numbers of at most `most` of the counted rules, in the order of their choice.

    Args:
        target: `[answers]`, each answer's share of its query.
        relation: that of each rule's head.
        additive: an answer's score is the sum of its rules' points, and not the best rule's weight.
        is_late: ends the choice early, once there is a rule.
    """
    if len(counts.query) == 0:
        return []
    ranking, chosen = _Ranking(counts, target, num_entities, additive), list[int]()
    while len(chosen) < most:
        # Gains mostly fall as rules are added, so only the best is worked out again. Some rise,
        # as that of a rule against does, so all of them are each time that the choice has doubled.
        queue = sorted((-ranking.gain(rule)[0], rule) for rule in ranking.uses.keys() - {*chosen})
        before, goal = len(chosen), min(max(2 * len(chosen), most // 8, 1), most)
        while queue and len(chosen) < goal and -queue[0][0] >= _LEAST_GAIN:
            if chosen and is_late():
                logger.warning("the choice of rules ran out of time; give it more --time")
                return chosen
            gain, steps = ranking.gain(rule := heapq.heappop(queue)[1])
            if gain < _LEAST_GAIN or (queue and gain < -queue[0][0]):
                heapq.heappush(queue, (-gain, rule))
                continue
            ranking.apply(rule, steps)
            chosen.append(rule)
            # The new rule takes over some of the others' work.
            for rival in (old for old in chosen if additive and relation[old] == relation[rule]):
                ranking.apply(rival, ranking.gain(rival)[1])
        if len(chosen) == before:
            break
    return chosen


class _Ranking:
    """A softmax over each query's answers, in which one that no chosen rule reaches scores 0.

    Its merit is the sum, over the queries, of the square root of the chance that it draws the
    target. Like MRR and unlike the likelihood, that cares little about the places far down a list.
    """

    def __init__(self, counts: Counts, target: Tensor, num_entities: int, additive: bool) -> None:
        self.additive, self.target = additive, target.double()
        self.mass = torch.ones_like(self.target)
        self.right = segment_sum(self.target, counts.query, int(counts.query.max()) + 1)
        self.whole = torch.full_like(self.right, num_entities)
        self.steps = self.target.new_tensor([0, *(_STEPS if additive else _LEVELS)])
        self.uses: dict[int, list[_Use]] = {}
        use, order = counts.use.sort(stable=True)
        numbers, sizes = (x.tolist() for x in use.unique_consecutive(return_counts=True))
        for number, rows in zip(numbers, order.split(sizes), strict=True):
            answer = counts.answer[rows]
            queries, row = counts.query[answer].unique(return_inverse=True)
            own = _Use(queries, row, answer, counts.evidence[rows])
            self.uses.setdefault(number // 2, []).append(own)

    def gain(self, rule: int) -> tuple[float, Tensor]:
        """What the best change of the rule's weights adds, and that change for each use."""
        gains = []
        for use in self.uses[rule]:
            _, right, whole = self._changed(use, self.steps)
            merit = (right / whole).sqrt().sum(dim=0)
            gains.append(merit - merit[0])
        table = torch.stack(gains)
        if not self.additive:  # Both directions share one gate.
            table = table.mean(dim=0).expand_as(table)
        best = table.max(dim=1)
        return float(best.values.sum()), self.steps[best.indices]

    def apply(self, rule: int, steps: Tensor) -> None:
        for use, step in zip(self.uses[rule], steps, strict=True):
            mass, right, whole = (x[:, 0] for x in self._changed(use, step[None]))
            self.mass[use.answer] = mass
            self.right[use.queries], self.whole[use.queries] = right, whole

    def _changed(self, use: _Use, steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`mass` `[n, steps]` of the use's answers, and `right` and `whole` `[k, steps]`."""
        old = self.mass[use.answer, None]
        if self.additive:
            mass = old * (use.evidence[:, None] * steps).exp()
        else:
            mass = old.maximum(steps.exp())
        change, size = mass - old, len(use.queries)
        right = segment_sum(change * self.target[use.answer, None], use.row, size)
        whole = segment_sum(change, use.row, size) + self.whole[use.queries, None]
        return mass, (right + self.right[use.queries, None]).clamp(min=0), whole.clamp(min=1)
