"""Counting by tensor joins, on any device. `loops.py` does the same, faster, on a CPU."""

from collections.abc import Iterator

import torch
from torch import Tensor

from kgreason.data import MAX_CHAIN, SELF, Adjacency, FactIndex
from kgreason.grounding.counting.counts import Counts
from kgreason.grounding.counting.plan import Plan
from kgreason.logic import CHAIN_STRENGTH
from kgreason.ops import find, find_all, group_rows, ragged_range, segment_sum, take

# The query, the entity, the use and the strength of groundings, each `[n]`.
_Groundings = tuple[Tensor, Tensor, Tensor, Tensor]


class Joins:
    """The arrays of `graph` and `plan` on the device of `index`."""

    def __init__(self, index: FactIndex, graph: Adjacency, plan: Plan) -> None:
        self.index, self.directed = index, 2 * index.num_relations
        arrays = plan._asdict() | {"first_run": graph.first_run, "run_rel": graph.run_rel}
        self.tables = {name: torch.from_numpy(a).to(index.keys) for name, a in arrays.items()}

    def count(self, head: Tensor, rel: Tensor, hide: Tensor, passage: float, limit: int) -> Counts:
        """The counts of the queries `head`, `rel` `[batch]`, with `hide` `[batch, k]`."""
        parts = [
            *self._chains(head, rel, hide, passage, limit),
            self._naming_the_answer(head, rel, hide),
            self._naming_the_query(head, rel, hide, limit),
        ]
        query, entity, use, strength = map(torch.cat, zip(*parts, strict=True))
        first, entry = group_rows([query, entity, use])
        strength = segment_sum(strength, entry, len(first))
        query, entity, use = take(first, query, entity, use)
        new = self.index.lookup(head[query], rel[query], entity, hide[query]) < 0
        query, entity, use, strength = take(new.nonzero()[:, 0], query, entity, use, strength)
        first, answer = group_rows([query, entity])
        return Counts(query[first], entity[first], answer.int(), use.int(), strength.log1p())

    def _runs(self, entity: Tensor) -> tuple[Tensor, Tensor]:
        """Each of `entity` `[n]` with each of its relations."""
        start, end = take(entity, self.tables["first_run"], self.tables["first_run"][1:])
        row, run = ragged_range(start, end - start)
        return row, self.tables["run_rel"][run]

    def _chains(
        self, head: Tensor, rel: Tensor, hide: Tensor, passage: float, limit: int
    ) -> Iterator[_Groundings]:
        index, node, visited = self.index, rel, head[:, None]
        query = torch.arange(len(head), device=head.device)
        strength = torch.full_like(head, CHAIN_STRENGTH, dtype=torch.float)
        for _ in range(MAX_CHAIN):
            row, via = self._runs(visited[:, -1])
            child = find(self.tables["node_key"], node[row] * self.directed + via)
            row, via, child = take((child >= 0).nonzero()[:, 0], row, via, child)
            span = index.span(visited[row, -1], via, hide=hide[query[row]])
            first, group = group_rows([query[row], child])
            fits = segment_sum(span.size, group, len(first))[group] <= limit
            step, edge = span._replace(size=span.size * fits).expand()
            row, to = row[step], index.target[edge]
            is_new = (visited[row] != to[:, None]).all(dim=1)
            row, to, node = take(is_new.nonzero()[:, 0], row, to, child[step] + self.directed)
            query, strength, use = query[row], strength[row], self.tables["node_use"][node]
            ends = (use >= 0).nonzero()[:, 0]
            yield query[ends], to[ends], use[ends], strength[ends]

            first_child = self.tables["first_child"]
            goes_on = (first_child[node + 1] > first_child[node]).nonzero()[:, 0]
            row, to, node, query, strength = take(goes_on, row, to, node, query, strength)
            visited = torch.column_stack([visited[row], to])
            strength = strength * passage / index.span(to, hide=hide[query]).size

    def _naming_the_answer(self, head: Tensor, rel: Tensor, hide: Tensor) -> _Groundings:
        query, via = self._runs(head)
        span = self.index.span(head[query], via, hide=hide[query])
        run, edge = span.expand()
        dangling = span.size.nonzero()[:, 0]
        strength = torch.cat([span.size[run].rsqrt(), torch.ones_like(dangling)])
        run, end = (
            torch.cat([run, dangling]),
            torch.cat([self.index.target[edge] + 1, dangling * 0]),
        )
        key = (rel[query] * self.directed + via)[run] * (self.index.num_entities + 1) + end
        row, at = find_all(self.tables["naming_key"], key)
        query, entity = query[run[row]], self.tables["naming_answer"][at]
        kept = (entity != head[query]).nonzero()[:, 0]
        entity = torch.where(entity == SELF, head[query], entity)
        return query[kept], entity[kept], self.tables["naming_use"][at[kept]], strength[row[kept]]

    def _naming_the_query(self, head: Tensor, rel: Tensor, hide: Tensor, limit: int) -> _Groundings:
        index = self.index
        query, at = find_all(self.tables["named_key"], rel * index.num_entities + head)
        end, via, use = (self.tables[f"named_{name}"][at] for name in ("end", "rel", "use"))
        span = index.span(end, via, hide=hide[query])
        row, edge = span._replace(size=span.size * (span.size <= limit)).expand()
        entity = index.target[edge]
        row, entity = take((entity != head[query[row]]).nonzero()[:, 0], row, entity)
        size = index.span(entity, index.inverse(via[row]), hide=hide[query[row]]).size
        return query[row], entity, use[row], size.rsqrt()
