"""One probability for a fact, and the evidence against it."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph, NamedTriple, Queries
from kgreason.discovery.calibration import Calibration
from kgreason.discovery.constraints import Constraints, LearnedSchema
from kgreason.discovery.features import Assessed, Assessor
from kgreason.discovery.schema import Schema
from kgreason.errors import InputError
from kgreason.models import LinkPredictor

WRONG = 0.01
"""The share of a graph's facts that are assumed to be wrong."""

# The log-odds of 99.99%: no evidence makes a fact certain.
_SUREST = math.log(9999)
# Two roles clash if they share this much less of their players than chance would have it.
_CLASH = 0.15

Kind = Literal["false", "conflict", "type", "complete"]


class Judged(NamedTuple):
    """`triples` `[n, 3]`, each judged by the rest of the graph. The other fields are `[n]`.

    Attributes:
        probability: that it is true; None without a calibration.
        known: it is in the evidence, or held out.
        plausible: it is more like the true facts than like the known false ones; None if too
            few are known.
        score: as shown, for `query`; −inf if the model has none.
        query: the direction that supports it best, with the fact hidden.
        rival: such a query whose `tail` the model prefers to the fact, or is −1.
        rival_score: as shown, for `rival`.
    """

    triples: Tensor
    probability: Tensor | None
    known: Tensor
    plausible: Tensor | None
    score: Tensor
    query: Queries
    rival: Queries
    rival_score: Tensor

    def select(self, rows: Tensor) -> "Judged":
        def part(column: Tensor | Queries) -> Tensor | Queries:
            return column.select(rows) if isinstance(column, Queries) else column[rows]

        return Judged._make(None if column is None else part(column) for column in self)


class Objection(NamedTuple):
    """A piece of evidence against a triple, with the known `facts` that it rests on."""

    kind: Kind
    text: str
    facts: list[NamedTriple]


class Judge:
    """Judges triples with `model`, whose evidence is that of `graph`.

    Args:
        graph: with its held-out and its false facts.
        corrections: what the curator has stated of the schema. It binds the probabilities, which
            otherwise weigh the same things by what the graph shows.
    """

    def __init__(
        self,
        model: LinkPredictor,
        graph: KnowledgeGraph,
        calibration: Calibration | None,
        corrections: Schema | None = None,
    ) -> None:
        self.graph, self.assessor = graph, Assessor(model, graph)
        self.calibration, self.corrections = calibration, corrections or Schema()

    def __call__(self, triples: Tensor, hide: Tensor | None = None) -> Judged:
        """Judges `triples` `[n, 3]`, each without the fact `hide` `[n]`, where that is not −1."""
        assessor, size = self.assessor, len(triples)
        assessed = assessor(triples, hide)
        standing, queries = assessed.standing, assessor.ranker.for_model(assessed.queries)
        forward = torch.arange(size, device=triples.device)
        best = forward + size * standing.belief.view(2, size).argmax(dim=0)
        # A rival matters most in the direction in which the relation has the fewer values.
        single = assessor.roles.players[queries.rel] * (standing.rival >= 0)
        contested = forward + size * single.view(2, size).argmax(dim=0)
        rival = queries._replace(tail=standing.rival).select(contested)
        probability = plausible = None
        if self.calibration is not None:
            probability = self.probability(triples, assessed)
            if self.calibration.threshold is not None:
                odds, _ = self.calibration.log_odds(assessed.features, triples[:, 1])
                is_supported = odds - assessed.slips.log() >= self.calibration.threshold
                plausible = (is_supported & (probability > 0)) | (probability >= 0.5)
        own = assessed.fact >= 0, plausible, standing.score[best], queries.select(best)
        return Judged(triples, probability, *own, rival, standing.rival_score[contested])

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise InputError("this reasoner has no probabilities: it had no validation facts")
        return self.calibration

    def probability(self, triples: Tensor, assessed: Assessed) -> Tensor:
        """`[n]`: that each of `triples` `[n, 3]` is true. It needs a calibration."""
        return self.log_odds(triples, assessed).clamp(max=_SUREST).sigmoid()

    def log_odds(self, triples: Tensor, assessed: Assessed) -> Tensor:
        """`[n]`: that each of `triples` `[n, 3]` is true. Without a calibration it is the model's
        belief, and serves only to order them."""
        is_known, is_barred = assessed.fact >= 0, self._is_barred(triples, assessed)
        if self.calibration is None:
            odds = assessed.standing.belief.view(2, len(triples)).amax(dim=0).logit()
        else:
            evidence, gap = self.calibration.log_odds(assessed.features, triples[:, 1])
            odds = evidence + gap.log()
            if is_known.any():
                # A fact of the graph is either true, or a true fact with one end replaced.
                floor = odds.new_tensor(self.calibration.unforeseen)[triples[:, 1]].square()
                likelier = evidence.exp() * (1 - gap) / assessed.slips + floor
                odds = (likelier / torch.where(is_barred, 1, WRONG)).log().where(is_known, odds)
        is_false = self.assessor.false.lookup(*triples.unbind(1)) >= 0
        return odds.masked_fill(is_false | (is_barred & ~is_known), -torch.inf)

    def with_possible_rivals(self, found: Judged) -> Judged:
        """`found`, less each rival that is known to be false, or whose place another fact has."""
        head, rel, tail, hide = found.rival
        is_false = self.assessor.false.lookup(head, rel, tail.clamp(min=0)) >= 0
        has_others = self.assessor.known.span(head, rel, hide=hide).size > 0
        tail = tail.masked_fill(is_false | (self._constraints.single[rel] & has_others), -1)
        return found._replace(rival=found.rival._replace(tail=tail))

    def objections(self, triples: Tensor) -> list[list[Objection]]:
        """The evidence against each of `triples` `[n, 3]`."""
        known, rules, size = self.assessor.known, self._constraints, len(triples)
        head, rel, _, hide = self.assessor.queries(triples)
        found: list[list[Objection]] = [[] for _ in range(size)]

        def object_to(rows: Tensor, kind: Kind, text: str, role: Tensor | None = None) -> None:
            """For the queries in the mask `rows`, with their entity's facts of `role` `[2n]`."""
            for row in rows.nonzero()[:, 0].tolist():
                facts, own = [], slice(row, row + 1)
                if role is not None:
                    _, position = known.span(head[own], role[own], hide=hide[own]).expand()
                    position = position if kind == "conflict" else position[:1]
                    facts = self.graph.named(known.triples[known.fact[position]])
                end, other = ("head", "tail") if row < size else ("tail", "head")
                found[row % size].append(Objection(kind, text.format(end=end, other=other), facts))

        is_false = self.assessor.false.lookup(*triples.unbind(1)) >= 0
        object_to(is_false, "false", "it is known to be false")
        has_others = known.span(head, rel, hide=hide).size > 0
        text = "this relation allows one {other} for each {end}, and another is known"
        object_to(rules.single[rel] & has_others, "conflict", text, rel)
        misfits = rules.misfits(head, rel)
        object_to(misfits, "type", "its {end} has none of the types that this relation takes")
        _, lift, other = self.assessor.roles.fit(head, rel, hide)
        text = "an entity with such a fact is hardly ever the {end} of this relation"
        object_to((lift < _CLASH) & ~misfits, "type", text, other)
        is_absent = hide[:size, 0] < 0
        text = "the relation is complete, and the graph lacks this fact"
        object_to(rules.complete[rel[:size]] & is_absent, "complete", text)
        return found

    @cached_property
    def schema(self) -> Schema:
        """As it is learned from the graph, with the corrections."""
        return self._learned.by_name()

    def corrected(self, text: str) -> Schema:
        """All corrections, the earlier ones too, after `text`: an edited `schema.to_toml()`."""
        return self.corrections.updated(self.schema.changes(text, self.graph.entity_names))

    def _is_barred(self, triples: Tensor, assessed: Assessed) -> Tensor:
        """`[n]`: whether each triple breaks what the curator has stated."""
        if not (self.corrections.relations or self.corrections.types):
            return torch.zeros_like(assessed.fact, dtype=torch.bool)
        head, rel, *_ = assessed.queries
        rules = self._stated_constraints
        breaks = rules.misfits(head, rel) | (rules.single[rel] & (assessed.answers.flatten() > 0))
        is_surplus = rules.complete[triples[:, 1]] & (assessed.fact < 0)
        return breaks.view(2, len(triples)).any(dim=0) | is_surplus

    @cached_property
    def _learned(self) -> LearnedSchema:
        complete = self.calibration.complete if self.calibration else []
        return LearnedSchema(self.graph, self.assessor.roles, complete, self.corrections)

    @cached_property
    def _constraints(self) -> Constraints:
        return Constraints(self._learned)

    @cached_property
    def _stated_constraints(self) -> Constraints:
        return Constraints(self._learned, self.corrections)
