"""The adjacency that the grounder, the miner and the ranking filter share."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph
from kgreason.ops import find, group_rows, offsets, ragged_range, seeded_hash, take
from kgreason.ops.walks import Adjacency, Ints

_Table = TypeVar("_Table")

# A table of offsets by source and relation is made up to this size, or that of the keys twice,
# once a look-up has a row for so many of its entries.
_SMALL_TABLE, _ENTRIES_FOR_A_ROW = 2**23, 2**12


def _derived(make: Callable[[Any], _Table]) -> _Table:
    """An attribute that is made at its first use on a device, and shared with every copy."""

    @functools.wraps(make)
    def get(index: "FactIndex") -> _Table:
        if (key := (make.__name__, index.keys.device)) not in index._tables:
            with torch.inference_mode(False):
                index._tables[key] = make(index)
        return index._tables[key]

    return property(get)  # type: ignore[return-value]


class Span(NamedTuple):
    """For each of `n` look-ups, a run of a `FactIndex`'s edges less the hidden ones.

    Attributes:
        start: `[n]`, where the run begins.
        size: `[n]`, its visible edges.
        gaps: `[n, k]`, the ascending positions of hidden edges from `start` on.
    """

    start: Tensor
    size: Tensor
    gaps: Tensor

    def position(self, row: Tensor, rank: Tensor) -> Tensor:
        """Where the `rank`-th visible edge of the look-up `row` is; all are `[m]`."""
        position = self.start.index_select(0, row) + rank
        for gap in self.gaps.unbind(1):
            position += position >= gap.index_select(0, row)
        return position

    def expand(self) -> tuple[Tensor, Tensor]:
        """The look-up and the position of every visible edge, both `[size.sum()]`."""
        row, rank = ragged_range(torch.zeros_like(self.size), self.size)
        return row, self.position(row, rank)


class FactIndex(torch.nn.Module):
    """Each fact as two directed edges, sorted by source, relation and target.

    The relation `r + R` is the inverse of `r`, and both edges carry the fact's id. Every look-up
    takes `hide`: `[n]` or `[n, k]` fact ids, padded with −1, that each row must not see. Hiding a
    fact gives exactly the result of deleting it. Being a module, the index moves with its model.

    Args:
        triples: `[facts, 3]`, without repeats. A fact's id is its row.
        start: an index of the first rows of `triples`, with the same relations and no more
            entities. The other facts are merged into a copy of it.

    Attributes:
        keys, fact: `[2 * facts]`, one entry for each edge. The other tables are made on demand.
    """

    triples: Tensor
    keys: Tensor
    fact: Tensor

    def __init__(
        self,
        triples: Tensor,
        num_entities: int,
        num_relations: int,
        start: "FactIndex | None" = None,
    ) -> None:
        super().__init__()
        self.num_entities = num_entities
        self.num_relations = num_relations
        self.num_facts = len(triples)
        self._tables: dict[tuple[str, torch.device], Any] = {}
        first = 0 if start is None else start.num_facts
        head, rel, tail = triples[first:].unbind(1)
        keys = torch.cat([self._key(head, rel, tail), self._key(tail, rel + num_relations, head)])
        keys, fact = keys.sort()
        fact = fact.remainder_(max(len(head), 1)).add_(first)
        if start is not None:
            old = start.keys
            if gained := num_entities - start.num_entities:
                old = (old // max(start.num_entities, 1)).mul_(gained).add_(old)
            is_new = old.new_zeros(len(old) + len(keys), dtype=torch.bool)
            place = torch.searchsorted(old, keys) + torch.arange(len(keys), device=old.device)
            is_new.index_fill_(0, place, True)
            keys, fact = _merged(old, keys, is_new), _merged(start.fact, fact, is_new)
        for name, tensor in {"triples": triples, "keys": keys, "fact": fact}.items():
            self.register_buffer(name, tensor, persistent=False)

    @classmethod
    @torch.inference_mode(False)
    def from_graph(cls, graph: KnowledgeGraph, more: Tensor | None = None) -> Self:
        """The index of the evidence. The graph keeps it, so all who ask share its memory.

        Args:
            more: `[n, 3]`, facts to number after the evidence, less any repeats. Unseen names
                among them make the index wider than the graph.
        """
        entities, relations, facts = graph.num_entities, graph.num_relations, graph.num_edges
        cache, extra = graph.index_cache, graph.edge_index.new_empty(0, 3)
        if more is not None and len(more):
            extra = more[group_rows(more.unbind(1))[0].sort().values]
            extra = extra[~graph.contains(extra)]
            entities = max(entities, int(more[:, ::2].max()) + 1)
            relations = max(relations, int(more[:, 1].max()) + 1)

        def is_start(index: FactIndex | None) -> bool:
            return (
                index is not None
                and (index.keys.device, index.num_relations) == (graph.device, relations)
                and index.num_entities <= entities
                and index.triples[facts:].equal(extra[: max(index.num_facts - facts, 0)])
            )

        starts = filter(is_start, [cache.index, *cache.wider])
        index = max(starts, key=lambda x: (x.num_facts, x.num_entities), default=None)
        if index is None or (index.num_facts, index.num_entities) != (facts + len(extra), entities):
            triples = torch.cat([graph.triples, extra]) if len(extra) else graph.triples
            index = cls(triples, entities, relations, index)
        if len(extra):
            cache.wider.add(twin := index._twin())
            return twin
        cache.index = index
        return index._twin()

    @_derived
    def rel(self) -> Tensor:
        """The relation of each edge, `[2 * facts]`."""
        return (self.keys // self.num_entities).remainder_(2 * self.num_relations)

    @_derived
    def target(self) -> Tensor:
        """The target of each edge, `[2 * facts]`."""
        return self.keys % self.num_entities

    @property
    def source(self) -> Tensor:
        """The source of each edge, `[2 * facts]`."""
        return self.keys // (2 * self.num_relations * self.num_entities)

    @_derived
    def rowptr(self) -> Tensor:
        """`[entities + 1]`, where each source's edges begin."""
        source = torch.arange(self.num_entities + 1, device=self.keys.device)
        return torch.searchsorted(self.keys, source * (2 * self.num_relations * self.num_entities))

    @_derived
    def relptr(self) -> Tensor:
        """`[entities * 2R + 1]`, where the edges of each source and relation begin."""
        runs = self.num_entities * 2 * self.num_relations
        return offsets((self.keys // self.num_entities).bincount(minlength=runs))

    @_derived
    def edges_of_fact(self) -> Tensor:
        """`[facts + 1, 2]`, the ascending positions of each fact's two edges.

        The last row answers the padding id −1 with positions past every edge.
        """
        position = torch.arange(len(self.keys), device=self.keys.device)
        edges = position.new_full((self.num_facts + 1, 2), 2 * len(position) + 1)
        edges[:, 0].scatter_reduce_(0, self.fact, position, "amin")
        edges[:-1, 1].zero_().scatter_reduce_(0, self.fact, position, "amax")
        return edges

    @_derived
    def adjacency(self) -> Adjacency:
        """The same edges as arrays, for compiled loops."""
        directed, keys = 2 * self.num_relations, self.keys.cpu().numpy()
        run = keys // max(self.num_entities, 1)
        is_first = np.ones(len(keys) + 1, bool)
        np.not_equal(run[1:], run[:-1], out=is_first[1:-1])
        first_edge = np.flatnonzero(is_first).astype(np.int32)
        run_rel = (run[first_edge[:-1]] % max(directed, 1)).astype(np.int32)
        run *= self.num_entities
        target = np.subtract(keys, run, out=run).astype(np.int32)
        run_of = is_first.cumsum(dtype=np.int32)
        run_of -= 1
        first, second = self.edges_of_fact[:-1].int().cpu().numpy().T
        twin = np.empty_like(target)
        twin[first], twin[second] = second, first
        return Adjacency(
            first_run=run_of[self.rowptr.cpu().numpy()],
            first_edge=first_edge,
            run_rel=run_rel,
            target=target,
            run_of=run_of[:-1],
            twin=twin,
            fact=self.fact.int().cpu().numpy(),
            edge_of_fact=first.copy(),
            num_relations=self.num_relations,
        )

    @_derived
    def sources(self) -> list[Ints]:
        """For each directed relation, the entities that have it, in an order that looks random."""
        source, rel = self.adjacency.run_source, self.adjacency.run_rel
        lot = seeded_hash(0, torch.arange(self.num_entities, device="cpu")).numpy()
        key = rel.astype(np.int64) << 32 | lot[source]
        order = torch.from_numpy(key).argsort(stable=True).numpy()  # A radix sort, unlike NumPy's.
        ends = np.bincount(rel, minlength=2 * self.num_relations).cumsum()
        return np.split(source[order], ends[:-1])

    @_derived
    def sizes(self) -> Tensor:
        """The number of facts `[relations]` of each relation, on the CPU."""
        return self.triples[:, 1].bincount(minlength=self.num_relations).cpu()

    def inverse(self, rel: Tensor) -> Tensor:
        """The opposite direction of each of `rel` `[n]`."""
        return (rel + self.num_relations) % (2 * self.num_relations)

    def as_stored(self, source: Tensor, rel: Tensor, target: Tensor) -> Tensor:
        """Directed edges, each argument `[n]`, as triples `[n, 3]` in the graph's direction."""
        flip = rel >= self.num_relations
        head, tail = torch.where(flip, target, source), torch.where(flip, source, target)
        return torch.stack([head, rel % self.num_relations, tail], dim=1)

    def lookup(
        self, source: Tensor, rel: Tensor, target: Tensor, hide: Tensor | None = None
    ) -> Tensor:
        """The fact id `[n]` of each edge, or −1; the three columns are `[n]`."""
        position = find(self.keys, self._key(source, rel, target))
        if self.num_facts == 0:
            return position
        missing = position < 0
        fact = self.fact[position]
        if hide is not None:
            missing |= (fact[:, None] == as_matrix(hide)).any(dim=1)
        return fact.masked_fill_(missing, -1)

    def span(
        self,
        source: Tensor,
        rel: Tensor | None = None,
        target: Tensor | None = None,
        hide: Tensor | None = None,
    ) -> Span:
        """Counts the matching edges without listing them, so that a hub can be sampled.

        Args:
            source: `[n]`.
            rel: `[n]`, or None for every relation.
            target: `[n]`, with −1 for every target. It needs `rel`.
        """
        if rel is None:
            start, end = take(source, self.rowptr, self.rowptr[1:])
        elif target is None and self._is_worth_a_table(len(source)):
            run = source * (2 * self.num_relations) + rel
            start, end = take(run, self.relptr, self.relptr[1:])
        else:
            low = self._key(source, rel, 0 if target is None else target.clamp(min=0))
            width = self.num_entities
            high = low + (width if target is None else torch.where(target < 0, width, 1))
            start, end = torch.searchsorted(self.keys, low), torch.searchsorted(self.keys, high)
        if hide is None:
            return Span(start, end - start, start.new_empty(len(start), 0))
        past_the_end = self.edges_of_fact[-1, 0]
        gaps = self.edges_of_fact[as_matrix(hide)].flatten(1)
        if gaps.size(1) > 2:
            gaps = gaps.sort(dim=1).values
        irrelevant = gaps < start[:, None]
        irrelevant[:, 1:] |= gaps[:, 1:] == gaps[:, :-1]
        gaps = torch.where(irrelevant, past_the_end, gaps)
        size = end - start
        for gap in gaps.unbind(1):
            size -= (gap < end).long()
        return Span(start, size, gaps)

    def neighbors(
        self, source: Tensor, rel: Tensor | None = None, hide: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Follows `rel` `[n]`, or every relation, from `source` `[n]`.

        Returns:
            The row of `source` and the entity reached, both `[edges]`, sorted by row.
        """
        row, position = self.span(source, rel, hide=hide).expand()
        return row, self.keys[position] % self.num_entities

    def answers_among(
        self, scores: Tensor, source: Tensor, rel: Tensor, hide: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """As `neighbors`, but it may leave out those with no entry in `scores` `[n, entities]`.

        A hub's query then costs as much as its sparse scores, however many answers it has.
        """
        span = self.span(source, rel, hide=hide)
        if not scores.is_sparse or span.size.sum() <= len(scores.values()):
            row, position = span.expand()
            return row, self.keys[position] % self.num_entities
        row, entity = scores.indices()
        hidden = None if hide is None else hide[row]
        is_known = self.lookup(source[row], rel[row], entity, hidden) >= 0
        return row[is_known], entity[is_known]

    def query_rows(self, head: Tensor, rel: Tensor, hide: Tensor | None) -> Tensor:
        """`head`, `rel` `[n]` and `hide` side by side, checked: compiled loops check nothing."""
        rows = torch.column_stack([head, rel, torch.full_like(head, -1) if hide is None else hide])
        limits = [self.num_entities, 2 * self.num_relations, *[self.num_facts] * (rows.size(1) - 2)]
        if (rows[:, :2] < 0).any() or ((rows < -1) | (rows >= rows.new_tensor(limits))).any():
            raise IndexError("a query has an id that the graph lacks")
        return rows

    def _twin(self) -> Self:
        """A copy that shares all memory, and moves between devices on its own."""
        twin = copy.copy(self)
        twin._buffers = dict(self._buffers)
        return twin

    def _is_worth_a_table(self, rows: int) -> bool:
        """Whether `relptr` should save the binary searches of so many look-ups."""
        entries = self.num_entities * 2 * self.num_relations
        affordable = min(max(_SMALL_TABLE, 2 * len(self.keys)), rows * _ENTRIES_FOR_A_ROW)
        return entries <= affordable or ("relptr", self.keys.device) in self._tables

    def _key(self, source: Tensor, rel: Tensor, target: Tensor | int) -> Tensor:
        return (source * (2 * self.num_relations) + rel) * self.num_entities + target


def _merged(old: Tensor, new: Tensor, is_new: Tensor) -> Tensor:
    """`[n + m]`: `new` `[m]` where `is_new` `[n + m]` holds, and `old` `[n]` elsewhere."""
    return old.new_empty(len(is_new)).masked_scatter_(~is_new, old).masked_scatter_(is_new, new)


def as_matrix(hide: Tensor) -> Tensor:
    """`hide` `[n]` or `[n, k]`, as `[n, k]`."""
    return hide[:, None] if hide.dim() == 1 else hide
