"""Neural LP, which shares the path network's search for proofs and none of its weights."""

from dataclasses import replace
from itertools import starmap
from statistics import fmean
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from kgreason import memory
from kgreason.data import KnowledgeGraph, Queries
from kgreason.data.fact_index import as_matrix
from kgreason.logic import Proof, Rule
from kgreason.models.base import MAX_DRAWS, LinkPredictor
from kgreason.models.paths.model import PathModel
from kgreason.models.paths.neighbors import Neighbors
from kgreason.models.paths.network import Hop, Spread
from kgreason.models.paths.options import PathOptions
from kgreason.models.paths.striking import chains_of
from kgreason.nn.neural_lp import NeuralLPConv
from kgreason.ops import find, segment_sum, take

_LEAST_SCORE, _LEAST_TOTAL = 1e-20, 1e-12
_SHORTEST_EPOCH, _LONGEST_EPOCH = 2**11, 2**15
_BYTES_OF_AN_EDGE = 320


class NeuralLPOptions(PathOptions):
    """Those of the path network that apply. The others have one value: every path counts."""

    frontier: None = None
    fanout: int = Field(MAX_DRAWS, ge=MAX_DRAWS)
    keep: Literal["best", "last"] = "best"


class _Memories(torch.nn.Module):
    """Takes the place of `PathNetwork`. Each memory adds up to 1 over a query's entities."""

    is_fused = False

    def __init__(self, layer: NeuralLPConv) -> None:
        super().__init__()
        self.layer = layer

    def forward(
        self, graph: Neighbors, queries: Queries, *limits: int, wanted: Tensor | None = None
    ) -> Spread:
        """Given the keys `wanted` `[n]`, the last hop has only the edges into them."""
        head, rel, hide = queries.head, queries.rel, queries.hide
        layer, size = self.layer, graph.index.num_entities
        by_relation, by_memory = layer.attention(rel)
        key = torch.arange(len(head), device=head.device) * size + head
        state, hops = by_memory[:, :, 0], []
        for hop in range(layer.hops):
            query, entity, sent = key // size, key % size, state
            runs, row, rows = graph.shared_runs(entity, query, hide)
            table = by_relation[:, hop].T.contiguous()
            spent = runs.totals(table, runs.span.size.to(table.dtype), rows).flatten()
            spent = spent.index_select(0, row * len(head) + query) * sent[:, hop]
            total = segment_sum(spent, query, len(head)).clamp(min=_LEAST_TOTAL)
            share = pad(by_relation[:, hop] / total[:, None], (0, 1))
            weights = (share[:, :, None] * by_memory[:, None, :, hop + 1]).flatten(0, 1)

            into = wanted if hop == layer.hops - 1 else None
            sender, via, reached = _edges(graph, key, hide, into)
            key, receiver = reached.unique_consecutive(return_inverse=True)
            weight = weights.index_select(0, query.index_select(0, sender) * share.size(1) + via)
            state = layer(sent, torch.stack([sender, receiver]), via, weight, hop, len(key))
            every, gate = torch.arange(len(sent), device=key.device), torch.ones_like(sent[:, :1])
            hops.append(Hop(every, entity, sent, gate, sender, via, receiver, weight, key, state))
        readout = state.new_zeros(len(head), layer.hops, layer.channels)
        readout[:, -1, -1:].fill_(1)
        return Spread(size, head, readout, hops, key, state[:, -1], state.new_zeros(len(key)))


class NeuralLP(PathModel):
    """Runs `NeuralLPConv`. A score is the answer's share of the walks, weighted by attention."""

    Options: ClassVar[Any] = NeuralLPOptions
    section = "neural-lp"
    takes: ClassVar[Any] = ()
    hosts: ClassVar[Any] = NeuralLPConv
    layer_class = NeuralLPConv
    network_class = _Memories

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, seconds: float | None = None) -> dict[str, Any]:
        epoch = min(max(2 * graph.num_edges, _SHORTEST_EPOCH), _LONGEST_EPOCH)
        shape = {"hops": 2, "channels": 128, "epoch_size": epoch}
        return shape | {"learning_rate": 0.001, "weight_decay": 0.0, "clip_norm": 5.0}

    @property
    def about(self) -> str:
        return (
            "It has learned which chains of facts to attend to for each relation. A score is the "
            "share of that attention which reaches the answer."
        )

    @property
    def guesser(self) -> None:  # type: ignore[override]
        return None

    def queries_in_a_pass(self) -> int:
        if self.options.hops > 2:
            return super().queries_in_a_pass()
        edges = 2 * int(self.neighbors.index.rowptr.diff().max()) + 2  # Those at the two ends.
        return memory.at_once(_BYTES_OF_AN_EDGE * edges, self.options.batch_size, self.device)

    def loss(self, batch: Queries) -> Tensor:
        rows = torch.arange(len(batch.head), device=batch.head.device)
        wanted = rows * self.graph.num_entities + batch.tail
        asked = batch._replace(hide=as_matrix(batch.hide))
        spread = self.network(self.neighbors, asked, wanted=wanted)
        right = pad(spread.score, (0, 1))[find(spread.key, wanted)]
        return -right.clamp(min=_LEAST_SCORE).log().mean()

    def learning_rate_factor(self, progress: float, step: int) -> float:
        return 1.0

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        share = score.clamp(_LEAST_SCORE, 1)
        return share, LinkPredictor.beliefs(self, row, share.log(), rows)[1]

    def predict_unproved(self, head: Tensor, rel: Tensor) -> None:  # type: ignore[override]
        return None

    def explain(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None, top: int = 1
    ) -> list[list[Proof]]:
        """As for the path network, but there is no prior."""
        found = super().explain(head, rel, tail, hide, top)
        return [[replace(proof, context=None) for proof in own] for own in found]

    @torch.no_grad()
    def learned(self, relation: int | None = None) -> list[tuple[Rule, dict[str, float]]]:
        """The rules in use, each with the paper's confidence: its `attention`, from both ends."""
        every = torch.arange(2 * self.graph.num_relations, device=self.device)
        by_relation, by_memory = (x.cpu() for x in self.layer.attention(every))

        def attention(rel: int, body: tuple[int, ...]) -> float:
            """The layer's sum on a graph that is only this chain, with no divisors."""
            state = pad(by_memory[rel, None, :, 0], (0, 0, 0, len(body)))
            for hop, own in enumerate(by_relation[rel]):
                state[1:] += (state[:-1, hop] * own[list(body)]).outer(by_memory[rel, :, hop + 1])
            return float(state[-1, -1])

        return [
            (rule, {"attention": fmean(starmap(attention, chains_of([rule], self.graph)))} | rest)
            for rule, rest in super().learned(relation)
            if rule.head.head != rule.head.tail
        ]


def _edges(graph: Neighbors, key: Tensor, hide: Tensor, into: Tensor | None) -> list[Tensor]:
    """The row of `key` `[n]`, the relation and the key reached, ascending, of each edge from it.

    Args:
        into: `[m]`, keys. Only the edges into them are listed, from their end.
    """
    index, ends = graph.index, key if into is None else into.unique()
    query, entity = ends // index.num_entities, ends % index.num_entities
    runs = graph.runs(entity, hide[query])
    row, via, other = graph.messages(entity, runs, 2 * index.num_facts, entity)
    reached = other + (ends - entity).index_select(0, row)
    if into is not None:
        row, reached = find(key, reached), ends.index_select(0, row)
        via = torch.where(via < 2 * index.num_relations, index.inverse(via), via)
        row, via, reached = take((row >= 0).nonzero()[:, 0], row, via, reached)
    reached, order = reached.sort(stable=True)
    return [*take(order, row, via), reached]
