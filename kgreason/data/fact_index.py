"""The adjacency that the grounder, the miner and the ranking filter share."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from kgreason.data.graph import KnowledgeGraph
from kgreason.ops import find, offsets, ragged_range, seeded_hash, take
from kgreason.ops.walks import Adjacency, Ints

_SMALL_TABLE = 2**23
# The index of each `edge_index` that is still in use.
_built = WeakIdKeyDictionary()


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

    Attributes:
        keys, rel, target, fact: `[2 * facts]`, one entry for each edge.
        rowptr: `[entities + 1]`, where each source's edges begin.
    """

    triples: Tensor
    keys: Tensor
    rel: Tensor
    target: Tensor
    fact: Tensor
    rowptr: Tensor
    edges_of_fact: Tensor
    relptr: Tensor | None

    def __init__(self, triples: Tensor, num_entities: int, num_relations: int) -> None:
        super().__init__()
        self.num_entities = num_entities
        self.num_relations = num_relations
        self.num_facts = len(triples)
        self._arrays: dict[str, Any] = {}  # On the CPU, and shared with every copy.
        head, relation, tail = triples.unbind(1)
        source, target = torch.cat([head, tail]), torch.cat([tail, head])
        rel = torch.cat([relation, relation + num_relations])
        keys, order = self._key(source, rel, target).sort()
        # The extra last row answers the padding id −1 with positions past every edge.
        past_the_end = order.new_full((1, 2), 2 * len(order) + 1)
        position = torch.arange(len(order), device=order.device)
        twins = torch.empty_like(order).scatter_(0, order, position).view(2, self.num_facts)
        edges_of_fact = torch.stack([torch.minimum(*twins), torch.maximum(*twins)], dim=1)
        # Where it fits, a table of offsets by source and relation saves the binary searches.
        runs, relptr = num_entities * 2 * num_relations, None
        if runs <= max(_SMALL_TABLE, 2 * len(keys)):
            relptr = offsets((source * 2 * num_relations + rel).bincount(minlength=runs))
        for name, tensor in {
            "triples": triples,
            "keys": keys,
            "rel": rel[order],
            "target": target[order],
            "fact": order % max(self.num_facts, 1),
            "rowptr": offsets(source.bincount(minlength=num_entities)),
            "edges_of_fact": torch.cat([edges_of_fact, past_the_end]),
            "relptr": relptr,
        }.items():
            self.register_buffer(name, tensor, persistent=False)

    @classmethod
    @torch.inference_mode(False)
    def from_graph(cls, graph: KnowledgeGraph) -> Self:
        """The index of the evidence. It is built once, and all who ask for it share its memory."""
        index, triples = _built.get(graph.edge_index), graph.triples
        sizes = graph.num_entities, graph.num_relations
        same_sizes = index is not None and (index.num_entities, index.num_relations) == sizes
        if not (same_sizes and torch.equal(index.triples, triples)):
            index = _built[graph.edge_index] = cls(triples, *sizes)
        index = copy.copy(index)
        index._buffers = dict(index._buffers)  # Each moves between devices on its own.
        return index

    @property
    def adjacency(self) -> Adjacency:
        """The same edges as arrays, for compiled loops."""
        if "adjacency" not in self._arrays:
            runs, run_of, size = (self.keys // self.num_entities).unique_consecutive(
                return_inverse=True, return_counts=True
            )
            pairs, directed = self.edges_of_fact[:-1], 2 * self.num_relations
            twin = torch.empty_like(run_of).scatter_(0, pairs.flatten(), pairs.flip(1).flatten())
            first_run = offsets((runs // directed).bincount(minlength=self.num_entities))
            columns = first_run, offsets(size), runs % directed, self.target, run_of, twin
            arrays = [
                c.int().contiguous().cpu().numpy() for c in (*columns, self.fact, pairs[:, 0])
            ]
            self._arrays["adjacency"] = Adjacency._make([*arrays, self.num_relations])
        return self._arrays["adjacency"]

    @property
    def sources(self) -> list[Ints]:
        """For each directed relation, the entities that have it, in an order that looks random."""
        if "sources" not in self._arrays:
            source, rel = self.adjacency.run_source, self.adjacency.run_rel
            order = np.lexsort((seeded_hash(0, torch.from_numpy(source)).numpy(), rel))
            ends = np.bincount(rel, minlength=2 * self.num_relations).cumsum()
            self._arrays["sources"] = np.split(source[order], ends[:-1])
        return self._arrays["sources"]

    @property
    def source(self) -> Tensor:
        """The source of each edge, `[2 * facts]`."""
        return self.keys // (2 * self.num_relations * self.num_entities)

    @property
    def sizes(self) -> Tensor:
        """The number of facts `[relations]` of each relation, on the CPU."""
        if "sizes" not in self._arrays:
            self._arrays["sizes"] = self.triples[:, 1].bincount(minlength=self.num_relations).cpu()
        return self._arrays["sizes"]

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
        elif target is None and self.relptr is not None:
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
        return row, self.target[position]

    def query_rows(self, head: Tensor, rel: Tensor, hide: Tensor | None) -> Tensor:
        """`head`, `rel` `[n]` and `hide` side by side, checked: compiled loops check nothing."""
        rows = torch.column_stack([head, rel, torch.full_like(head, -1) if hide is None else hide])
        limits = [self.num_entities, 2 * self.num_relations, *[self.num_facts] * (rows.size(1) - 2)]
        if (rows[:, :2] < 0).any() or ((rows < -1) | (rows >= rows.new_tensor(limits))).any():
            raise IndexError("a query has an id that the graph lacks")
        return rows

    def _key(self, source: Tensor, rel: Tensor, target: Tensor | int) -> Tensor:
        return (source * (2 * self.num_relations) + rel) * self.num_entities + target


def as_matrix(hide: Tensor) -> Tensor:
    """`hide` `[n]` or `[n, k]`, as `[n, k]`."""
    return hide[:, None] if hide.dim() == 1 else hide
