"""A path network on one graph's evidence, by the compiled loops where they apply."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgreason import memory
from kgreason.data import KnowledgeGraph, Queries
from kgreason.models.base import distinct_queries
from kgreason.models.paths.neighbors import Neighbors
from kgreason.models.paths.network import PathNetwork, Spread
from kgreason.models.paths.options import PathOptions
from kgreason.models.paths.walks import strongest_paths
from kgreason.ops import find, segment_sum
from kgreason.ops.paths.chains import Chains
from kgreason.ops.paths.fused import FusedPaths
from kgreason.ops.paths.layout import Goals
from kgreason.ops.paths.shortlist import Shortlist
from kgreason.ops.paths.tracing import strongest_chains

# The tensors of a message's width that autograd keeps or makes for it, and its ids.
_COPIES_OF_A_MESSAGE, _IDS_OF_A_MESSAGE = 8, 8
_BYTES_OF_A_PATH = 400
_MOST_QUERIES, _MOST_TRACED, _MOST_PATHS = 128, 256, 2**16


class Trace(NamedTuple):
    """The `chains` to the tails of `asked`, the `rows` `[n]` of a batch; the rest are `[n]`."""

    rows: Tensor
    asked: Queries
    chains: Chains
    is_exact: Tensor
    prior: Tensor


class Search(torch.nn.Module):
    """Runs a network on the evidence of `graph`. The `hide` of all queries is `[batch, k]`.

    Args:
        has_loops: `[2R]`, whether an entity may answer its own query.
    """

    has_loops: Tensor

    def __init__(self, graph: KnowledgeGraph, options: PathOptions, has_loops: Tensor) -> None:
        super().__init__()
        self.size, self.options, self.neighbors = graph.num_entities, options, Neighbors(graph)
        self.fused = FusedPaths(
            self.neighbors.arrays, options.frontier or self.size, options.fanout
        )
        self.register_buffer("has_loops", has_loops, persistent=False)

    def queries_at_once(self, network: PathNetwork, most: int) -> int:
        """How many queries fit in the memory budget. The compiled loops run one at a time."""
        if network.is_fused:
            return most
        row = self.options.hops * network.layer.channels * 4
        table = row * network.layer.num_relations
        message = row * _COPIES_OF_A_MESSAGE + self.options.hops * _IDS_OF_A_MESSAGE * 8
        return memory.at_once(
            2 * table + message * self.fused.messages, most, self.has_loops.device
        )

    def answers_at_once(self, network: PathNetwork, beam: int) -> int:
        """For how many answers the paths fit in the memory budget."""
        if network.is_fused:
            return memory.at_once(2 * beam * _BYTES_OF_A_PATH, _MOST_PATHS // beam)
        copies = beam * self.fused.keep * _COPIES_OF_A_MESSAGE
        return memory.at_once(copies * 4 * network.layer.channels, _MOST_TRACED)

    def loss(self, network: PathNetwork, batch: Queries, targets: Tensor, shares: Tensor) -> Tensor:
        """The summed cross-entropy over all new answers, where one that no path reaches scores 0.

        Args:
            targets, shares: `[batch, k]`, the right answers, and weights that add up to 1.
        """
        rows, size = len(targets), self.size
        if network.is_fused:
            offsets = torch.rand(rows, device="cpu").numpy()
            goals = Goals(targets.numpy(), shares.numpy(), offsets, self.options.draws)
            return self.fused.loss(network.tables(batch.rel), self._columns(batch), goals)
        spread = self.spread(network, batch)
        row, (head, rel, _, hide) = spread.key // size, batch
        unreached = size + 1 - segment_sum(torch.ones_like(row), row, rows)
        # Masks, not selections, for which a GPU would be waited for.
        fact = self.neighbors.index.lookup(head[row], rel[row], spread.key % size, hide[row])
        kept = self._may_answer(batch, spread) & (fact < 0)
        score = spread.score.where(kept, -torch.inf)
        peak = score.new_zeros(rows).scatter_reduce_(0, row, score.detach(), "amax")
        whole = segment_sum((score - peak[row]).exp(), row, rows) + unreached * (-peak).exp()
        wanted = torch.arange(rows, device=row.device)[:, None] * size + targets
        right = pad(spread.score.where(kept, 0), (0, 1))[find(spread.key, wanted.flatten())]
        return (whole.log() + peak).sum() - right @ shares.flatten()

    def answers(self, network: PathNetwork, queries: Queries) -> Iterator[tuple[Tensor, ...]]:
        """The rows, entities and scores, each `[n]`, of a few queries at a time."""
        step = self.queries_at_once(network, _MOST_QUERIES)
        for start in range(0, len(queries.head), step):
            batch = queries.select(slice(start, start + step))
            if network.is_fused:
                for found in self.fused.scores(network.tables(batch.rel), self._columns(batch)):
                    yield found.row + start, found.entity, found.score
            else:
                spread = self.spread(network, batch)
                kept = self._may_answer(batch, spread)
                key = spread.key[kept]
                yield key // self.size + start, key % self.size, spread.score[kept]

    def traces(
        self, network: PathNetwork, asked: Queries, rows: Tensor, beam: int
    ) -> Iterator[Trace]:
        """The paths to the tails of the `rows` `[n]` of `asked`, where there are any."""
        for own in self._chunks(network, asked, rows, beam):
            head, rel, tail, hide = part = asked.select(own)
            first, query = distinct_queries(head, rel, hide)
            queries = part.select(first)
            if network.is_fused:
                batch = self.fused, network.tables(queries.rel), self._columns(queries)
                found, chains, prior = strongest_chains(*batch, query, tail, beam)
                if len(found):
                    yield Trace(own[found], part.select(found), chains, found >= 0, prior)
                continue
            spread = self.spread(network, queries)
            answer = find(spread.key, query * self.size + tail)
            found = pad(self._may_answer(queries, spread), (0, 1))[answer].nonzero()[:, 0]
            if len(found):
                paths, exact = strongest_paths(
                    network.layer, spread, query[found], tail[found], beam
                )
                chains = Chains.of_paths(paths.answer, paths.entity, paths.rel, paths.points)
                yield Trace(
                    own[found], part.select(found), chains, exact, spread.prior[answer[found]]
                )

    def best_traces(
        self, network: PathNetwork, queries: Queries, best: Shortlist, beam: int
    ) -> Iterator[Trace]:
        """Fills `best` by the compiled loops. The `rows` of the traces count its cells."""
        top = best.entity.shape[1]
        step = self.answers_at_once(network, beam) // top
        for start in range(0, len(queries.head), step):
            rows = slice(start, start + step)
            part, own = queries.select(rows), best.select(rows)
            tail = torch.from_numpy(own.entity).view(-1)
            query = torch.arange(len(tail), device="cpu") // top
            batch = self.fused, network.tables(part.rel), self._columns(part)
            found, chains, prior = strongest_chains(*batch, query, tail, beam, own)
            if len(found):
                asked = part.select(query[found])._replace(tail=tail[found])
                yield Trace(start * top + found, asked, chains, found >= 0, prior)

    def spread(self, network: PathNetwork, queries: Queries) -> Spread:
        """The tensor form."""
        return network(self.neighbors, queries, self.fused.keep, self.options.fanout)

    def _columns(self, queries: Queries) -> tuple[Tensor, ...]:
        """`queries` as the compiled loops take them."""
        head, rel, _, hide = queries
        graph = self.neighbors
        graph.index.query_rows(head, rel, hide)  # Checks the ids.
        return head, rel, graph.hidden_edges(hide), graph.ends(hide), self.has_loops[rel]

    def _may_answer(self, queries: Queries, spread: Spread) -> Tensor:
        """`[answers]`: false for a query's own entity, unless it has facts and may loop."""
        has_fact = self.neighbors.index.span(queries.head, hide=queries.hide).size > 0
        row, entity = spread.key // self.size, spread.key % self.size
        return (entity != queries.head[row]) | (has_fact & self.has_loops[queries.rel])[row]

    def _chunks(
        self, network: PathNetwork, asked: Queries, rows: Tensor, beam: int
    ) -> Iterator[Tensor]:
        """`rows` `[n]` in parts that fit in the memory budget, with a query's answers together."""
        queries = self.queries_at_once(network, _MOST_QUERIES)
        answers = self.answers_at_once(network, beam)
        head, rel, _, hide = asked.select(rows)
        query, order = distinct_queries(head, rel, hide)[1].sort(stable=True)
        for group in rows[order].split((query // queries).bincount().tolist()):
            yield from group.split(answers)
