"""Walks over the graph, and the actions that extend them."""

from itertools import combinations
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data import FactIndex
from kgreason.ops import find, ragged_range, seeded_hash, take

STOP = -1


class Paths(NamedTuple):
    """`n` walks of `steps` actions, each in answer to a query `(head, rel, ?)`.

    Attributes:
        head, rel: `[n]`.
        relations: `[n, steps]`, the directed relation of each action, or `STOP`.
        entities: `[n, steps]`, where each action leads.
    """

    head: Tensor
    rel: Tensor
    relations: Tensor
    entities: Tensor

    @classmethod
    def start(cls, head: Tensor, rel: Tensor) -> Self:
        """Walks of no action for the queries `head`, `rel` `[n]`."""
        return cls(head, rel, head.new_empty(len(head), 0), head.new_empty(len(head), 0))

    @property
    def end(self) -> Tensor:
        """`[n]`: where each walk is now."""
        return self.entities[:, -1] if self.entities.size(1) else self.head

    @property
    def moves(self) -> Tensor:
        """`[n, steps]`: false for a stop."""
        return self.relations != STOP

    def select(self, rows: Tensor) -> Self:
        return type(self)(*take(rows, *self))

    def extend(self, rows: Tensor, relation: Tensor, entity: Tensor) -> Self:
        """The walks `rows`, each with one more action; all arguments are `[m]`."""
        head, rel, relations, entities = self.select(rows)
        relations = torch.column_stack([relations, relation])
        return type(self)(head, rel, relations, torch.column_stack([entities, entity]))

    def with_stops_anywhere(self) -> Self:
        """Every walk with the real steps of the first one, wherever its stops fall."""
        steps, real = self.moves.size(1), self.moves[0]
        places = self.head.new_tensor(list(combinations(range(steps), int(real.sum()))))
        moves = places.new_zeros(len(places), steps).scatter_(1, places, 1)
        done = moves.cumsum(dim=1)
        relations = self.relations[0, real][done - 1].masked_fill(moves == 0, STOP)
        entities = torch.cat([self.head[:1], self.entities[0, real]])[done]
        head, rel = take(places[:, 0] * 0, self.head, self.rel)
        return type(self)(head, rel, relations, entities)


class Actions(NamedTuple):
    """What each of `n` walks can do next. Its last action is to stop.

    Attributes:
        size: `[n]`.
        row, relation, entity: `[size.sum()]`, sorted by `row`, which is the walk.
        allowed: `[size.sum()]`, or None if all are.
    """

    size: Tensor
    row: Tensor
    relation: Tensor
    entity: Tensor
    allowed: Tensor | None


class Environment:
    """The graph as one batch of queries sees it.

    A walk cannot end on a known answer. It can end on its own head only after a real step, and if
    the relation has a loop in the evidence.

    Args:
        head, rel: `[batch]`.
        hide: `[batch]` or `[batch, k]`, facts that a query must not use.
        has_loops: `[2R]`.
        max_actions: an entity with more edges offers an evenly spread sample of them.
    """

    def __init__(
        self,
        index: FactIndex,
        head: Tensor,
        rel: Tensor,
        hide: Tensor | None,
        has_loops: Tensor,
        max_actions: int,
    ) -> None:
        self.index, self.max_actions = index, max_actions
        self.head, self.rel, self.hide = head, rel, hide
        self.may_return = has_loops[rel]
        row, answer = index.neighbors(head, rel, hide)
        self.known = row * index.num_entities + answer

    def actions(self, query: Tensor, paths: Paths, *, last: bool) -> Actions:
        """The actions of `paths`, which serve the rows `query` `[n]` of the batch."""
        here = paths.end
        span = self.index.span(here, hide=None if self.hide is None else self.hide[query])
        quota = span.size.clamp(max=self.max_actions)
        row, rank = ragged_range(torch.zeros_like(quota), quota + 1)
        if (quota < span.size).any():
            size, count, salt = take(
                row, span.size, quota, seeded_hash(0, here) % span.size.clamp(min=1)
            )
            rank = (rank * size + salt) // count.clamp(min=1)
        edge = span.position(row, rank).clamp_(max=len(self.index.rel) - 1)
        relation, entity = take(edge, self.index.rel, self.index.target)
        stop = (quota + 1).cumsum(0) - 1
        relation[stop], entity[stop] = STOP, here
        allowed = None
        if last:
            allowed = self._can_end(query.index_select(0, row), entity)
            allowed[stop] &= paths.moves.any(dim=1)
        return Actions(quota + 1, row, relation, entity, allowed)

    def _can_end(self, query: Tensor, entity: Tensor) -> Tensor:
        width, rows = self.index.num_entities, (~self.may_return).nonzero()[:, 0]
        closed, key = (
            torch.cat([self.known, rows * width + self.head[rows]]),
            query * width + entity,
        )
        if len(self.head) * width > 16 * len(key):
            return find(closed.sort().values, key) < 0
        is_open = key.new_ones(len(self.head) * width, dtype=torch.bool)
        return is_open.index_fill_(0, closed, False).index_select(0, key)
