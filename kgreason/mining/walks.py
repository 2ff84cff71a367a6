"""Which paths the miner follows, and the pairs of entities that they connect."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FactIndex
from kgreason.ops import (
    fair_share,
    group_rows,
    ragged_range,
    seeded_hash,
    segment_cumsum,
    segment_sum,
    spread_sample,
)
from kgreason.utils import processes

# Small enough for the sorts to stay in the cache.
_PATHS_AT_ONCE = 2**19
_BYTES_OF_A_PATH = 128
_MAX_PATHS_OF_A_START = 2**21


class Starts(NamedTuple):
    """Entities with a first relation to follow; each field is `[n]`, sorted by `rel`.

    Attributes:
        cost: the number of paths from this start, at most.
    """

    entity: Tensor
    rel: Tensor
    cost: Tensor


class Pairs(NamedTuple):
    """Distinct rows `[n]`, sorted: a path of the type `body` leads from `source` to `target`.

    `body` has the path's directed relations as digits in base `2R`, the first one highest.
    """

    source: Tensor
    body: Tensor
    target: Tensor


def walks_per_entity(index: FactIndex, length: int) -> Tensor:
    """`[entities]`: how many walks of `length` edges leave each entity (as floats)."""
    count, source = index.keys.new_ones(index.num_entities, dtype=torch.double), index.source
    for _ in range(length):
        count = segment_sum(count[index.target], source, index.num_entities)
    return count


class PathSample:
    """Enumerates simple paths of one length: all of them, or a sample if that costs too much.

    The sample is stratified by first relation, so a rare relation is still counted exactly.

    Args:
        budget: about how many paths to follow.

    Attributes:
        scale: `[2R]`, by first relation: all its starts, over those in the sample.
        sampled: `[2R]`, whether anything was left out.
    """

    def __init__(self, index: FactIndex, length: int, budget: int, seed: int) -> None:
        self.index, self.length, self.seed = index, length, seed
        directed = 2 * index.num_relations
        first, start_of_edge = group_rows([index.rel, index.source])
        onward = walks_per_entity(index, length - 1)[index.target]
        cost = segment_sum(onward, start_of_edge, len(first))
        entity, rel = index.source[first], index.rel[first]
        order = (rel * 2**32 + seeded_hash(seed, entity, rel)).argsort(stable=True)
        entity, rel, cost = entity[order], rel[order], cost[order]

        # When sampling, no single start may use up more than a part of its relation's share.
        self.start_limit = _MAX_PATHS_OF_A_START
        if cost.sum() > budget:
            self.start_limit = min(self.start_limit, max(budget // (16 * directed), 1024))
        capped = cost.clamp(max=self.start_limit).long()
        demand = segment_sum(capped, rel, directed)
        share = fair_share(demand, torch.zeros_like(demand), 1, budget).clamp(min=1)
        chosen = segment_cumsum(capped, rel) - capped < share[rel]

        self.starts = Starts(entity[chosen], rel[chosen], capped[chosen])
        taken = self.starts.rel.bincount(minlength=directed)
        self.scale = rel.bincount(minlength=directed).double() / taken.clamp(min=1)
        self.sampled = rel[~chosen | (cost > capped)].bincount(minlength=directed) > 0

    def chunks(self, wanted: Tensor) -> Iterator[Pairs]:
        """This process's pairs from the starts `wanted` `[n]`, a mask; none twice for a body."""
        for starts in self._split(wanted, memory.at_once(_BYTES_OF_A_PATH, _PATHS_AT_ONCE)):
            body, visited = self._walk(*starts, self.length)
            distinct, _ = group_rows([visited[0], body, visited[-1]])
            yield Pairs(visited[0][distinct], body[distinct], visited[-1][distinct])

    def stems(self, wanted: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The same paths less their last edge: `body` `[m]`, sorted, and entities `[m, length]`."""
        for starts in self._split(wanted, memory.at_once(_BYTES_OF_A_PATH, 16 * _PATHS_AT_ONCE)):
            body, visited = self._walk(*starts, self.length - 1)
            body, order = body.sort(stable=True)
            yield body, torch.stack(visited, dim=1)[order]

    def _split(self, wanted: Tensor, paths: int) -> Iterator[tuple[Tensor, Tensor]]:
        own = processes.own_share(wanted.nonzero()[:, 0])
        entity, rel, cost = (column[own] for column in self.starts)
        chunk = (cost.cumsum(0) - cost) // paths
        sizes = chunk.unique_consecutive(return_counts=True)[1].tolist()
        return zip(entity.split(sizes), rel.split(sizes), strict=True)

    def _walk(self, entity: Tensor, rel: Tensor, steps: int) -> tuple[Tensor, list[Tensor]]:
        index = self.index
        start = torch.arange(len(entity), device=entity.device)
        visited, body = [entity], torch.zeros_like(entity)
        for step in range(steps):
            span = index.span(visited[-1], rel if step == 0 else None)
            if segment_sum(span.size, start, len(entity)).max() > self.start_limit:
                quota = fair_share(span.size, start, len(entity), self.start_limit)
                row, rank = spread_sample(span.size, quota, seeded_hash(self.seed, *visited))
                edge = span.position(row, rank)
            else:
                row, edge = ragged_range(span.start, span.size)
            reached = index.target[edge]
            is_new = torch.ones_like(reached, dtype=torch.bool)
            for earlier in visited:
                is_new &= earlier[row] != reached
            kept = is_new.nonzero()[:, 0]
            row = row[kept]
            start, body = start[row], body[row] * (2 * index.num_relations) + index.rel[edge[kept]]
            visited = [*(earlier[row] for earlier in visited), reached[kept]]
        return body, visited
