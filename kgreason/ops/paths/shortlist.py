"""The best answers of one query that `spread` has run."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.paths.forward import loop, ordered
from kgreason.ops.paths.layout import Scratch

_ENTITY = 0xFFFFFFFF


class Shortlist(NamedTuple):
    """Room for the `top` best answers of `n` queries, and who must not be among them.

    Attributes:
        entity, score: `[n, top]`, best first and with ties in the order of the ids. −1 pads a row.
        allowed, entity_type: `[n, types]` and `[entities]`.
        skips, skipped: `[n, 2]`, where each query's part of the entities `[m]` begins and ends.
    """

    entity: np.ndarray
    score: np.ndarray
    allowed: np.ndarray
    skips: np.ndarray
    entity_type: np.ndarray
    skipped: np.ndarray

    @classmethod
    def reserve(
        cls, top: int, skip: tuple[Tensor, Tensor], allowed: Tensor, entity_type: Tensor
    ) -> Self:
        """`skip` has the rows and the entities, both `[m]`, to leave out."""
        (row, entity), shape = skip, (len(allowed), top)
        if ((entity < 0) | (entity >= len(entity_type))).any():
            raise IndexError("an answer has an id that the graph lacks")
        sizes = row.bincount(minlength=len(allowed))
        skips = torch.stack([sizes.cumsum(0) - sizes, sizes.cumsum(0)], dim=1)
        given = (
            x.contiguous().numpy() for x in (allowed, skips, entity_type, entity[row.argsort()])
        )
        return cls(np.full(shape, -1), np.zeros(shape, np.float32), *given)

    def select(self, rows: slice) -> Self:
        """It shares their memory."""
        return type(self)._make([*(column[rows] for column in self[:4]), *self[4:]])


@loop
def fill(best: Shortlist, s: Scratch, query: int, reached: int) -> int:
    """Fills the row `query`, and returns the number of its answers."""
    for entity in best.skipped[best.skips[query, 0] : best.skips[query, 1]]:
        if s.node_of[entity]:  # `clear` resets no others.
            s.score[entity] = -np.inf
    keys, size = best.entity[query], 0
    for entity in s.reached[:reached]:
        score = s.score[entity]
        key = ordered(abs(score) if np.isnan(score) else score, entity)  # NaN must not stay unseen.
        if size == len(keys) and key < keys[size - 1]:
            continue
        if score != -np.inf and best.allowed[query, best.entity_type[entity]]:
            size = min(size + 1, len(keys))
            place = size - 1
            while place and keys[place - 1] < key:
                keys[place], place = keys[place - 1], place - 1
            keys[place] = key
    for place in range(size):
        keys[place] = _ENTITY - (keys[place] & _ENTITY)
        best.score[query, place] = s.score[keys[place]]
    return size
