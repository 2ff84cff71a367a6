"""What the model and the graph say about a triple, from both its ends, while it is hidden."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.data.mirrors import Mirrors, find_mirrors, inverse_permutation
from kgreason.discovery.pairs import Pairs
from kgreason.discovery.roles import Roles
from kgreason.discovery.standing import Ranker, Standing
from kgreason.models import LinkPredictor
from kgreason.models.base import distinct_queries
from kgreason.ops import group_rows, segment_cumsum, take

PRIOR_WEIGHTS = (1, 0, 0.6, 0, 0.6, 0, 0.5, 0, 0, 0, 0, 0.5, *[0] * 4, 0.4, 0.8)
"""Before any example is seen, belief, share, growth, lift and the pair speak for a triple."""

_FAINTEST = 1e-9
# With fewer gaps than this, a mirror is a second copy of its fact, and no evidence for it.
_MOST_GAPS = 0.01
# The log-odds from a pair's facts, if they leave no doubt.
_SURE_PAIR = 4
_MOST_HIDDEN = 16


class Assessed(NamedTuple):
    """`n` triples.

    Attributes:
        features: `[n, features]`; the last two are `Assessor.pair_features`.
        queries, standing: `[2n]`, from the head and then from the tail.
        answers: `[2, n]`, the other known answers of those two queries.
        chance: `[2, n]`, that a random replacement of the head, or the tail, is this one.
        slips: `[n]`, how often each would arise if every fact had one end replaced by a wrong one.
    """

    features: Tensor
    queries: Queries
    standing: Standing
    answers: Tensor
    chance: Tensor
    slips: Tensor

    @property
    def fact(self) -> Tensor:
        """`[n]`: the id among the known facts, or −1."""
        return self.queries.hide[: len(self.features), 0]


class Assessor:
    """Asks `model`, whose evidence is that of `graph`, about any triples.

    Attributes:
        known: the evidence and then the held-out facts, so a fact of the evidence keeps its id.
        false: the facts that are known to be false.
    """

    def __init__(self, model: LinkPredictor, graph: KnowledgeGraph) -> None:
        self.model, self.graph = model, graph
        held_out = torch.cat([graph.valid_triples, graph.test_triples])
        false = torch.cat([graph.false_triples, graph.test_false_triples])
        held_out, false = (part[graph.can_score(part)] for part in (held_out, false))
        self.known = FactIndex.from_graph(graph, held_out)
        self.false = FactIndex(false, graph.num_entities, graph.num_relations)
        self.roles, self.ranker = Roles(self.known), Ranker(model, graph, self.known)

    def __call__(
        self, triples: Tensor, without: Tensor | None = None, standing: Standing | None = None
    ) -> Assessed:
        """Assesses `triples` `[n, 3]`.

        Args:
            without: as for `queries`.
            standing: `[2n]`, to use instead of asking the model.
        """
        queries = self.queries(triples, without)
        (head, rel, _, hide), size = queries, len(triples)
        first, query = distinct_queries(head, rel, hide)
        standing = standing or self.ranker(queries.select(first), query, queries.tail)
        answers = self.known.span(head, rel, hide=hide).size
        affinity, lift, _ = take(query, *self.roles.fit(*take(first, head, rel, hide)))
        is_new = answers == 0
        belief, share = (value.logit(_FAINTEST) for value in (standing.belief, standing.share))
        sides = torch.stack(
            [
                belief,
                belief.clamp(-6, 6),
                share.clamp(max=0),
                share.clamp(-4, 0),
                share.clamp(0, 6),
                (standing.score > -torch.inf).double(),
                self.roles.growth(rel, answers, hide[:, 0] >= 0).log(),
                answers.double().log1p(),
                is_new.double(),
                affinity.log() * is_new,
                affinity.log(),
                lift.log(),
            ],
            dim=1,
        ).unflatten(0, (2, size))
        is_loop = (triples[:, 0] == triples[:, 2]).double()[:, None]
        pair = self.pair_features(triples, hide[:size])
        features = torch.cat(
            [sides.mean(dim=0), sides[..., [0, 2, 3]].amax(dim=0), is_loop, pair], dim=1
        )
        chance = self.roles.chance(rel, ~is_new).view(2, size)
        answers, players = answers.view(2, size), self.roles.players[rel].view(2, size).flip(0)
        # Of those who could answer a query, the known answers would make no wrong fact.
        slips = ((answers + 1) * chance.flip(0) / (1 - answers / (players + 1))).mean(dim=0)
        return Assessed(features, queries, standing, answers, chance, slips)

    def pair_features(self, triples: Tensor, hide: Tensor | None = None) -> Tensor:
        """`[n, 2]`: that no other fact joins the ends of `triples` `[n, 3]`; or their support.

        They need no model, and so are cheap, and fair to the facts that the model trained on.
        """
        hide = self.queries(triples).hide[: len(triples)] if hide is None else hide
        support = self._pairs(triples, hide)
        return _SURE_PAIR * torch.stack([support.isnan(), support.nan_to_num().clamp(0, 1)], dim=1)

    def glance(self, facts: Tensor) -> Assessed:
        """A rough assessment of known `facts` `[n, 3]`, from far fewer queries.

        Each is asked for only from the end that has more answers, and taken to look the same from
        the other. Up to half of those answers are hidden at once, and share the query.
        """
        both, row = self.queries(facts), torch.arange(len(facts), device=facts.device)
        answers, side = self.known.span(both.head, both.rel).size.view(2, -1).max(dim=0)
        asked, most = both.select(row + side * len(row)), (answers // 2).clamp(1, _MOST_HIDDEN)
        _, query = group_rows([asked.rel, asked.head])
        in_order, order = query.sort(stable=True)
        rank = inverse_permutation(order) - torch.searchsorted(in_order, query)
        first, group = group_rows([asked.rel, asked.head, rank // most])
        hide = row.new_full((len(first), int(most.max()), asked.hide.size(1)), -1)
        hide = hide.index_put_((group, rank % most), asked.hide).flatten(1)
        shared = asked.select(first)._replace(hide=hide)
        standing = self.ranker(shared, group, asked.tail, hidden_compete=False)
        return self(facts, standing=standing.twice())

    def queries(self, triples: Tensor, without: Tensor | None = None) -> Queries:
        """Both queries of `triples` `[n, 3]`, whose `hide` `[2n, k]` begins with the fact itself.

        Args:
            without: `[n]`, the id of one more fact to hide from each, or −1.
        """
        queries = Queries.from_triples(triples, self.graph.num_relations)
        fact = self.known.lookup(*queries[:3])
        hide = torch.column_stack([fact] if without is None else [fact, without.repeat(2)])
        if (hide >= 0).any():
            hide = torch.cat([hide, self._copies[hide].flatten(1)], dim=1)
        return queries._replace(hide=hide)

    @cached_property
    def _mirrors(self) -> Mirrors:
        return find_mirrors(self.known.triples)

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs(self.known, self._mirrors.relations[self._mirrors.gaps < _MOST_GAPS])

    @cached_property
    def _copies(self) -> Tensor:
        """`[facts + 1, k]`: the mirrors to hide with each known fact, padded with −1."""
        mirrors = self._mirrors
        is_copy = mirrors.gaps[mirrors.kind] < _MOST_GAPS
        fact, order = mirrors.fact[is_copy].sort(stable=True)
        column = segment_cumsum(torch.ones_like(fact), fact) - 1
        copies = fact.new_full((self.known.num_facts + 1, len(column.unique())), -1)
        return copies.index_put_((fact, column), mirrors.mirror[is_copy][order])
