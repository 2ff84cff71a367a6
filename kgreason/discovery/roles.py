"""What the facts about an entity say of its kind, with no model.

A *role* is a directed relation. An entity plays it if it is the source of such an edge.
"""

from functools import cached_property

import torch
from torch import Tensor

from kgreason.data import FactIndex
from kgreason.ops import find, find_all, scatter_max, segment_sum

_PAIRS_AT_ONCE = 2**15
# Queries with this many answers, or more, are counted together.
_MANY = 8
# A wrong fact has, this often, an entity that plays its role in no other fact.
_STRANGERS = 0.5


class Roles:
    """The roles of the facts in `index`.

    Attributes:
        entity, role, answers: `[pairs]`, sorted: who plays which role, and in how many facts.
        players, facts: `[2R]`, the entities and the facts of each role.
    """

    def __init__(self, index: FactIndex) -> None:
        self.index, self.size = index, 2 * index.num_relations
        pairs, self.answers = (index.keys // index.num_entities).unique_consecutive(
            return_counts=True
        )
        self.entity, self.role = pairs // self.size, pairs % self.size
        self.players = self.role.bincount(minlength=self.size)
        self.facts = index.rel.bincount(minlength=self.size)

    def together(self, role: Tensor, other: Tensor) -> Tensor:
        """`[n]`: how many entities play both `role` and `other` `[n]`."""
        codes, counts = self._together
        return torch.nn.functional.pad(counts, (0, 1))[find(codes, role * self.size + other)]

    def fit(self, entity: Tensor, role: Tensor, hide: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """How well the other roles of each `entity` `[n]` go with its `role` `[n]`.

        The entity itself is left out of every count.

        Returns:
            Each `[n]`: the highest share of another role's players who play `role` too; the
            lowest ratio of such a share to chance, at most 1; and the role that has it, or −1.
        """
        row, pair = find_all(self.entity, entity.contiguous())
        other = self.role[pair]
        seen = (other != role[row]) & (self.index.span(entity[row], other, hide=hide[row]).size > 0)
        row, other = row[seen], other[seen]
        plays = (self.index.span(entity, role).size > 0).long()
        chance = (self.players[role] - plays + 1).double() / (self.index.num_entities + 1)
        both, others = self.together(other, role[row]) - plays[row], self.players[other] - 1
        share, _ = scatter_max((both + chance[row]) / (others + 1), row, len(entity))
        clash, worst = scatter_max((others * chance[row] + 1) / (both + 1), row, len(entity))
        other = torch.nn.functional.pad(other, (0, 1), value=-1)[worst]
        return torch.where(worst < 0, chance, share), 1 / clash.clamp(min=1), other

    def growth(self, role: Tensor, answers: Tensor, is_fact: Tensor) -> Tensor:
        """`[n]`: the facts that a query with so many other `answers` has, for each such query.

        This is Good and Turing's estimate of how readily it takes one more. It is near 0 for the
        second value of a relation that has one. All arguments are `[n]`; `is_fact` says that the
        answer in question is among the facts, and must not count.
        """
        facts, queries = self._by_answers
        many = answers.clamp(max=_MANY)
        others = facts[role, many] - is_fact * (answers + 1).where(answers < _MANY, 1)
        return (others + 0.5).double() / (queries[role, many] + is_fact * (answers < _MANY) + 1)

    def chance(self, role: Tensor, plays: Tensor) -> Tensor:
        """`[n]`: that `draw` gives a certain entity, which `plays` `[n]` its `role` or not."""
        players = self.players[role].clamp(min=1).double()
        return _STRANGERS / self.index.num_entities + (1 - _STRANGERS) * plays / players

    def draw(self, role: Tensor, lot: Tensor) -> Tensor:
        """`[n]`: a player of each `role` `[n]` or any entity, by `lot` `[n, 2]` in [0, 1)."""
        start = (self.players.cumsum(0) - self.players)[role]
        place = start + (lot[:, 1] * self.players[role]).long()
        player = self.entity[self.role.argsort(stable=True)][place]
        return player.where(lot[:, 0] >= _STRANGERS, (lot[:, 1] * self.index.num_entities).long())

    @cached_property
    def _together(self) -> tuple[Tensor, Tensor]:
        parts = []
        for entity, role in zip(
            self.entity.split(_PAIRS_AT_ONCE), self.role.split(_PAIRS_AT_ONCE), strict=True
        ):
            row, pair = find_all(self.entity, entity)
            parts.append((role[row] * self.size + self.role[pair]).unique(return_counts=True))
        codes, counts = map(torch.cat, zip(*parts, strict=True))
        codes, group = codes.unique(return_inverse=True)
        return codes, segment_sum(counts, group, len(codes))

    @cached_property
    def _by_answers(self) -> tuple[Tensor, Tensor]:
        """Both `[2R, many + 1]`: the facts with k others beside them, and the queries with k."""

        def table(values: Tensor, answers: Tensor) -> Tensor:
            cell = self.role * (_MANY + 1) + answers.clamp(max=_MANY)
            return segment_sum(values, cell, self.size * (_MANY + 1)).view(self.size, -1)

        queries = table(torch.ones_like(self.role), self.answers)
        queries[:, 0] = self.index.num_entities - self.players
        return table(self.answers, self.answers - 1), queries
