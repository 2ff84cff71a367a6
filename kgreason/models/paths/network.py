"""The path network's weights, and its tensor form, which runs any layer on any device."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from kgreason.data import Queries
from kgreason.models.paths.neighbors import Neighbors, Runs
from kgreason.nn import PathConv, Senders
from kgreason.ops import segment_sum, take
from kgreason.ops.paths.layout import DEAD_END, Weights
from kgreason.ops.selection import best_in_groups

# The prior has no layers to speed it up, so its weights count for more.
_PRIOR_PACE = 8


class Hop(NamedTuple):
    """One hop of a batch. A *key* is `query * entities + entity`.

    Attributes:
        frontier, entity: `[senders]`, each sender's row in the hop before, and its entity.
        sent, gate: `[senders, channels]`, its state; and its gate, which may be one column.
        sender, rel, receiver: `[edges]`, sorted by the receiver, a row of `key`.
        weight: `[edges, channels]`.
        key, state: `[reached]`, ascending, and `[reached, channels]`.
    """

    frontier: Tensor
    entity: Tensor
    sent: Tensor
    gate: Tensor
    sender: Tensor
    rel: Tensor
    receiver: Tensor
    weight: Tensor
    key: Tensor
    state: Tensor


class Spread(NamedTuple):
    """All hops from `head` `[batch]`, with `readout` `[batch, hops, channels]`.

    Attributes:
        key, score, prior: `[answers]`, by ascending key. The prior is part of the score.
    """

    num_entities: int
    head: Tensor
    readout: Tensor
    hops: list[Hop]
    key: Tensor
    score: Tensor
    prior: Tensor


class _ByRelation(torch.nn.Module):
    """A vector for each relation: a part that all share, and a small part of its own.

    A rare relation thus starts from what the others have learned.
    """

    def __init__(self, relations: int, shared: Tensor, spread: float) -> None:
        super().__init__()
        self.shared = Parameter(shared)
        self.own = Parameter(spread * torch.randn(relations, len(shared)))

    def forward(self, rel: Tensor) -> Tensor:
        return self.shared + self.own.index_select(0, rel)


class PathNetwork(torch.nn.Module):
    """A `layer`, with the state that a query starts from and the scores that are read off.

    An entity's *profile* is learned from how many facts it has of each relation. The *prior* is
    a function of it and of the query's relation.
    """

    def __init__(self, layer: PathConv) -> None:
        super().__init__()
        relations, channels = layer.num_relations, layer.channels
        self.layer = layer
        self.start = _ByRelation(relations, torch.randn(channels), 0.3)
        # What is like an answer is worth keeping, so one vector both ranks and reads scores.
        # Each hop corrects it for the scores, since a step on the way need not be an answer.
        self.ranker = _ByRelation(relations, torch.randn(channels) * (8 / channels) ** 0.5, 0.1)
        self.by_hop = _ByRelation(relations, torch.zeros(layer.hops * channels), 0)
        self.by_profile = _ByRelation(relations, torch.zeros(channels), 0.02)
        # For how often the entity answers this relation, whether it ever does, and being reached.
        self.by_count = _ByRelation(relations, torch.tensor([0.5, 0, 3]), 0)
        self.profile = Parameter((2 * torch.rand(relations + 1, channels) - 1) / relations**0.5)

    @property
    def is_fused(self) -> bool:
        """Whether the compiled loops can run it."""
        return self.profile.is_cpu and self.profile.dtype == torch.float and self.layer.is_stock

    def readout(self, rel: Tensor) -> Tensor:
        """`[batch, hops, channels]`: what turns a state into points, for `rel` `[batch]`."""
        return self.ranker(rel)[:, None] + self.by_hop(rel).unflatten(1, (self.layer.hops, -1))

    def tables(self, rel: Tensor) -> Weights[Tensor]:
        """The weights that the compiled loops need for the queries `rel` `[batch]`."""
        layer = self.layer
        vectors = self.start(rel), self.ranker(rel), _PRIOR_PACE * self.by_profile(rel)
        gates = layer.gate_shared + layer.gate_own.index_select(0, rel)
        return Weights(
            relation=layer.shared + layer.relation,
            by_query=layer.by_query,
            if_asked=layer.if_asked,
            query_vectors=torch.stack(vectors, dim=1),
            mix=layer.mix,
            profile=self.profile,
            hop_vectors=torch.cat([gates, self.readout(rel)[:, :, None]], dim=2),
            gate_terms=layer.gate_terms,
            query_terms=self.by_count(rel),
            factors=layer.query.index_select(0, rel),
        )

    def forward(self, graph: Neighbors, queries: Queries, keep: int, fanout: int) -> Spread:
        """Runs `queries`, whose `hide` is `[batch, k]`.

        Args:
            keep, fanout: the most entities that send in a hop, and the most edges of one run.
        """
        (head, rel, _, hide), layer, size = queries, self.layer, graph.index.num_entities
        weights, readout = layer.relation_weights(rel).flatten(0, 2), self.readout(rel)
        query = torch.arange(len(head), device=head.device)
        key, state, hops, scores = query * size + head, self.start(rel), [], []
        ranker, priority = self.ranker(rel), state.new_zeros(len(head))
        # A GPU is waited for four times in a hop: to size the frontier, its runs, its messages
        # and the entities reached.
        for hop in range(layer.hops):
            if hop and keep < size:
                is_dead_end = graph.index.span(key % size, hide=hide[query]).size < 2
                frontier = best_in_groups(priority.detach() - DEAD_END * is_dead_end, query, keep)
            else:
                frontier = torch.arange(len(key), device=key.device)
            query, entity, sent, why = take(frontier, query, key % size, state, priority)
            runs = graph.runs(entity, hide[query])
            degree = segment_sum(runs.span.size, runs.row, len(entity)).to(sent.dtype)
            profile = self._profiles(runs, len(entity))
            gate = layer.gate(Senders(sent, profile, why, degree.log1p(), rel[query]), hop)

            sender, via, target = graph.messages(entity, runs, fanout, head[query])
            asker = query.index_select(0, sender)
            reached = asker * size + target
            row = (asker * layer.hops + hop) * (layer.num_relations + 1) + via
            reached, order = reached.sort(stable=True)
            sender, via, row = take(order, sender, via, row)
            key, receiver = reached.unique_consecutive(return_inverse=True)

            weight, query = weights.index_select(0, row), key // size
            state = layer(sent * gate, torch.stack([sender, receiver]), via, weight, hop, len(key))
            priority = (state * ranker.index_select(0, query)).sum(dim=1)
            scores.append((state * readout[:, hop].index_select(0, query)).sum(dim=1))
            hops.append(
                Hop(frontier, entity, sent, gate, sender, via, receiver, weight, key, state)
            )

        key, answer = torch.cat([hop.key for hop in hops]).unique(return_inverse=True)
        prior = self.prior(graph, queries, key // size, key % size)
        score = segment_sum(torch.cat(scores), answer, len(key)) + prior
        return Spread(size, head, readout, hops, key, score, prior)

    def prior(self, graph: Neighbors, queries: Queries, query: Tensor, entity: Tensor) -> Tensor:
        """The points `[n]` that each `entity` `[n]` has with no path, for its `query` `[n]`."""
        runs, row, rows = graph.shared_runs(entity, query, queries.hide)
        profile = self._profiles(runs, rows).index_select(0, row)
        back = graph.index.inverse(queries.rel)
        vector, terms, back, hide = take(
            query, self.by_profile(queries.rel), self.by_count(queries.rel), back, queries.hide
        )
        answered = graph.index.span(entity, back, hide=hide).size.to(profile.dtype)
        return _PRIOR_PACE * (profile * vector).sum(dim=1) + _by_count(terms, answered)

    def all_priors(self, graph: Neighbors, rel: Tensor) -> Tensor:
        """`[batch, entities]`, for `rel` `[batch]`, with nothing hidden."""
        entity = torch.arange(graph.index.num_entities, device=rel.device)
        row, via, span = runs = graph.runs(entity, None)
        asked, number = rel.unique(return_inverse=True)
        query, run = (graph.index.inverse(asked)[:, None] == via).nonzero().unbind(1)
        answered = self.profile.new_zeros(len(asked), len(entity))
        answered[query, row[run]] = span.size[run].to(answered.dtype)
        priors = _PRIOR_PACE * self.by_profile(asked) @ self._profiles(runs, len(entity)).T
        return (priors + _by_count(self.by_count(asked)[:, None], answered))[number]

    def _profiles(self, runs: Runs, rows: int) -> Tensor:
        """`[rows, channels]`, of the entities that have the `runs`."""
        weight = runs.span.size.to(self.profile.dtype).log1p()
        return (runs.totals(self.profile, weight, rows) + self.profile[-1]).relu()


def _by_count(terms: Tensor, answered: Tensor) -> Tensor:
    """`terms` is `[..., 3]`, and `answered` `[...]` counts an entity's facts of the relation."""
    return terms[..., 0] * answered.log1p() + terms[..., 1] * (answered > 0) + terms[..., 2]
