"""From what is said about a triple to the probability that it is true.

A true fact is taken to be missing from the graph by chance alone. Validation facts then look just
like the missing ones, and a regression can learn how they differ from all that the graph lacks.
Where the evidence is at its strongest, what the graph lacks is true, and that tells how much is
missing (Elkan and Noto, 2008).
"""

import math
from typing import Any, Self

import torch
from pydantic import Field
from torch import Tensor

from kgreason.data import KnowledgeGraph, validation_sample
from kgreason.discovery.features import PRIOR_WEIGHTS, Assessor
from kgreason.discovery.gaps import estimate_gaps, review_shift
from kgreason.discovery.regression import Examples, cross_fit, regress
from kgreason.discovery.sample import SAMPLE, AbsentSample
from kgreason.models import LinkPredictor
from kgreason.ops import segment_sum
from kgreason.utils import Options

# The spreads of the priors on the features' weights, and on a relation's own intercept.
_SPREAD, _OWN_SPREAD = 0.4, 0.5
_MOST_INTERCEPTS = 128
# From these log-odds of an absent triple upwards, the curve is fitted once more.
_KNEE = -4.0
_SCALES = (0.03, 0.1, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.12, 1.25, 1.4, 1.6, 2.0)
# The odds that the surest conclusion is false are this share of those of a typical true fact.
_EXCEPTIONS, _FEWEST_EXCEPTIONS, _MOST_EXCEPTIONS = 0.07, 0.001, 0.025
# This much of a gap that exceptions can explain is still taken for a gap.
_BENEFIT_OF_DOUBT = 0.02
# A gap is believed if this share of the validation facts would have such log-odds when absent,
# and if the likelihood gains this much for each missing fact to a known one.
_FEWEST_LEVEL, _LEVEL, _WANTED_GAIN = 0.02, 2.0, 20
_WIDEST_GAP = 0.95
_FEWEST_FALSE = 20


class Calibration(Options):
    """What the validation facts, and the false ones, say about a model's scores.

    Attributes:
        weights, intercepts: of the features, and by relation, for the log-odds of being true.
        knees, steepening: above its relation's knee, those log-odds rise by this much more.
        exceptions: the odds that a triple is false, however strong its evidence.
        gaps: by relation, the estimated share of its true facts that the graph lacks.
        missing: that share for the whole graph.
        complete: the relations that show no sign of a gap, although they would if they had one.
        unforeseen: by relation, the share of its validation facts that look no better than a
            wrong fact. Where that is common, a fact is not doubted for lack of support.
        false_facts: how many known false facts it learned from.
        threshold: the probability that best tells those from true facts, if there were enough.
    """

    weights: list[float] = Field(min_length=len(PRIOR_WEIGHTS), max_length=len(PRIOR_WEIGHTS))
    intercepts: list[float]
    knees: list[float]
    steepening: float = Field(ge=0)
    exceptions: float = Field(gt=0)
    gaps: list[float]
    missing: float = Field(ge=0, le=1)
    complete: list[int]
    unforeseen: list[float]
    false_facts: int = Field(0, ge=0)
    threshold: float | None = None

    @classmethod
    def fit(
        cls, model: LinkPredictor, graph: KnowledgeGraph, accepted: Tensor | None = None
    ) -> Self | None:
        """Calibrates `model`, which was trained on `graph`. None without validation facts.

        Args:
            accepted: `[n, 3]`, those facts of `graph` that were once suggestions.
        """
        valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
        accepted = valid[:0] if accepted is None else accepted
        valid = valid[~graph.replace(accepted).contains(valid)]
        if len(valid) == 0:
            return None
        if graph.borrowed_splits:
            graph = graph.with_borrowed_facts()
            model = model.with_evidence(graph).eval()
        assessor = Assessor(model, graph)
        examples, verdict, slips = _gather(assessor, valid, accepted)
        facts = assessor.roles.facts[: graph.num_relations]
        pairs = assessor.roles.players.view(2, -1).prod(dim=0)
        fitted = cls.of(examples, slips, facts, room=int((pairs - facts).sum()))
        return fitted.reviewed(examples, verdict, facts) if verdict.any() else fitted

    @classmethod
    def of(cls, examples: Examples, slips: Tensor, facts: Tensor, room: int) -> Self:
        """Fits the `examples`, which have these `slips` `[n]`.

        Args:
            facts: `[relations]`, how many the graph has.
            room: how many triples it lacks among those that pair a relation's heads and tails.
        """
        features, relation, is_known = *examples[:2], examples.is_known > 0
        centre, width = features[is_known].mean(dim=0), features.size(1)
        common = facts.argsort(descending=True, stable=True)[:_MOST_INTERCEPTS]
        design = torch.column_stack(
            [features - centre, torch.ones_like(relation), relation[:, None] == common]
        )
        mean = design.new_tensor([*PRIOR_WEIGHTS, 0, *[0] * len(common)])
        spread = design.new_tensor([*[_SPREAD] * width, 10, *[_OWN_SPREAD] * len(common)])

        # The first fit only finds the surest triples.
        shared, no_gap = slice(width + 1), torch.full_like(examples.weight, 1e-4)
        first = examples._replace(features=design[:, shared])
        _, odds = cross_fit(first, no_gap, mean[shared], spread[shared])
        gaps, complete = estimate_gaps(examples, odds, len(facts))
        weights, odds = cross_fit(examples._replace(features=design), gaps[relation], mean, spread)

        knees = _KNEE - gaps.log()
        lift, steepening, gaps, gain = _upper_curve(examples, odds, knees, gaps)
        odds = (odds + lift + steepening * (odds - knees[relation]).relu())[is_known]
        relation, gap = relation[is_known], float(gaps.max())
        exceptions = min(_EXCEPTIONS * float((-odds.median()).exp()), _MOST_EXCEPTIONS)
        exceptions += _FEWEST_EXCEPTIONS
        # A curve that never levels off fits weak evidence as well as it fits a wide gap.
        is_level = (odds + math.log(gap) > _LEVEL).double().mean() >= _FEWEST_LEVEL
        # With no evidence at all the curve is level throughout, as if every triple were true.
        has_room = 2 * (facts * gaps / (1 - gaps)).sum() < room
        if not (is_level and has_room and gain >= _WANTED_GAIN * gap / (1 - gap)):
            exceptions = max(exceptions, gap)
        is_weak = (odds + (-gaps[relation]).log1p() < slips[is_known].log()).double()
        weak, count = (segment_sum(x, relation, len(facts)) for x in (is_weak, is_weak**0))
        gaps = (gaps - exceptions).maximum(_BENEFIT_OF_DOUBT * gaps)
        # A few facts cannot show that nothing is missing, so half a fact always is.
        gaps = gaps.clamp(min=0.5 / float(facts.sum()))
        intercepts = torch.zeros_like(gaps).index_copy_(0, common, weights[width + 1 :])
        return cls(
            weights=weights[:width].tolist(),
            intercepts=(intercepts + weights[width] - centre @ weights[:width] + lift).tolist(),
            knees=(knees + lift).tolist(),
            steepening=steepening,
            exceptions=exceptions,
            complete=complete.nonzero()[:, 0].tolist(),
            unforeseen=((weak + is_weak.mean()) / (count + 1)).tolist(),
            **_gap_fields(gaps, facts),
        )

    def reviewed(self, examples: Examples, verdict: Tensor, facts: Tensor) -> Self:
        """With what the `verdict` `[n]` on each example teaches: 1 is accepted, and −1 false."""
        odds, gap = self.log_odds(*examples[:2])
        odds, is_known, rate = odds + gap.log(), examples.is_known > 0, examples.absent_rate
        weight, resolution = examples.weight / rate, 1 / min(float(rate[verdict != 0].max()), 1) - 1
        shift = review_shift(odds[~is_known], verdict[~is_known], weight[~is_known], resolution)
        gaps = (odds.new_tensor(self.gaps) * math.exp(shift)).clamp(max=_WIDEST_GAP)
        chance = (odds + (gaps[examples.relation] / gap).log()).sigmoid()
        threshold = _threshold(chance[is_known], false := chance[verdict < 0])
        learned = {"false_facts": len(false), "threshold": threshold}
        return self.model_copy(update=learned | _gap_fields(gaps, facts))

    def log_odds(self, features: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """For `features` `[n, features]` and `relation` `[n]`: the log-odds `[n]` of being true,
        before it is known whether the graph has the triple; and the relation's gap `[n]`."""
        intercepts, knees, gaps = features.new_tensor([self.intercepts, self.knees, self.gaps])
        odds = features @ features.new_tensor(self.weights) + intercepts[relation]
        odds = odds + self.steepening * (odds - knees[relation]).relu()
        return -(-odds).logaddexp(odds.new_tensor(math.log(self.exceptions))), gaps[relation]


def _gather(assessor: Assessor, valid: Tensor, accepted: Tensor) -> tuple[Examples, Tensor, Tensor]:
    """Examples from the known facts `valid` `[n, 3]`, with their verdicts and slips.

    The `accepted` facts `[m, 3]` count as absent, as they were before their review. They were not
    picked by chance, and would leave a graph that seems to lack nothing.
    """
    known, false, absent = assessor.known, assessor.false.triples, AbsentSample(assessor)
    accepted = accepted[known.lookup(*accepted.unbind(1)) >= 0]
    parts = [validation_sample(part, SAMPLE) for part in (valid, accepted, false)]
    totals = known.num_facts - len(accepted), len(accepted), len(false)
    shares = [len(part) / max(total, 1) for part, total in zip(parts, totals, strict=True)]
    triples = torch.cat([*parts, absent.triples])
    part = torch.repeat_interleave(valid.new_tensor([*map(len, parts), len(absent.triples)]))
    assessed = assessor(triples)
    rate, verdict = absent.rate(triples[:, 1], assessed), part.new_tensor([0, 1, -1, 0])[part]
    weight = (rate / rate.new_tensor([*shares, 1])[part]).where(verdict != 0, 1)
    rates = torch.full_like(rate, shares[0]), rate
    examples = Examples(assessed.features, triples[:, 1], (part == 0).double(), *rates, weight)
    return examples, verdict, assessed.slips


def _upper_curve(
    examples: Examples, odds: Tensor, knees: Tensor, gaps: Tensor
) -> tuple[float, float, Tensor, float]:
    """Fits the log-`odds` `[n]` above the `knees` `[relations]` again, and the `gaps` with them.

    With so few weights, a curve that levels off can only mean a gap.

    Returns:
        What to add to the log-odds, how much steeper they are above the knee, the gaps, and
        the log-likelihood that those gain over next to none.
    """
    height = odds - knees[examples.relation]
    features = torch.stack([odds, torch.ones_like(odds), height], dim=1)
    upper, fits = examples._replace(features=features).where(height > 0), []
    mean = odds.new_tensor([1, 0, 0])
    for scale in _SCALES:
        scaled = (gaps * scale).clamp(max=_WIDEST_GAP)
        # The curve may grow steeper, but not flatter.
        for steepening in (1.0, 1e-6):
            spread = odds.new_tensor([1e-6, 3, steepening])
            weights, loss = regress(upper, scaled[upper.relation], mean, spread)
            if weights[2] >= 0:
                break
        fits.append((loss, float(weights[1]), max(float(weights[2]), 0), scaled))
    loss, lift, steepening, gaps = min(fits, key=lambda fit: fit[0])
    return lift, steepening, gaps, fits[0][0] - loss


def _gap_fields(gaps: Tensor, facts: Tensor) -> dict[str, Any]:
    """For the `gaps` of relations that have so many `facts`, both `[relations]`."""
    lacks = (facts * gaps / (1 - gaps)).sum()
    return {"gaps": gaps.tolist(), "missing": float(lacks / (lacks + facts.sum()))}


def _threshold(true: Tensor, false: Tensor) -> float | None:
    """The cut with the best balanced accuracy, for probabilities `[n]` and `[m]`; at most ½."""
    if len(false) < _FEWEST_FALSE:
        return None
    cuts = torch.cat([true, false, true.new_tensor([0.5])]).clamp(max=0.5).unique()
    below = [torch.searchsorted(part.sort().values, cuts) / len(part) for part in (true, false)]
    best = int((below[1] - below[0]).argmax())
    return float((cuts[best] * cuts[max(best - 1, 0)]).sqrt())
