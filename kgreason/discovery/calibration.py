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

from kgreason.data import KnowledgeGraph
from kgreason.discovery.examples import draw_examples
from kgreason.discovery.features import PRIOR_WEIGHTS, Assessor
from kgreason.discovery.gaps import WIDEST_GAP, estimate_gaps, review_shift, upper_curve, with_doubt
from kgreason.discovery.regression import Examples, cross_fit
from kgreason.discovery.sample import SAMPLE
from kgreason.models import LinkPredictor
from kgreason.ops import segment_sum
from kgreason.utils import Options

# The spreads of the priors on the features' weights, and on a relation's own intercept.
_SPREAD, _OWN_SPREAD = 0.4, 0.5
_MOST_INTERCEPTS = 128
# From these log-odds of an absent triple upwards, the curve is fitted once more. Many facts allow
# a narrower stretch, up to 1 higher; half of that at so many.
_KNEE, _HALFWAY = -4.0, 100
# The second fit allows for a gap that is this much wider than the first one found.
_MARGIN = 1.1
# A threshold needs so many false facts, and this lead of true positives over false ones.
_FEWEST_FALSE, _LEAST_MARGIN = 20, 0.3
# With fewer validation facts than this, the test facts are used too.
_ENOUGH = 1_000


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
        threshold: the cut that best tells those from true facts, on the log-odds less the log of
            `Assessed.slips`. None if there were too few.
        used_test: it learned from the test facts, so they cannot measure it.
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
    used_test: bool = False

    @classmethod
    def fit(
        cls,
        model: LinkPredictor,
        graph: KnowledgeGraph,
        accepted: Tensor | None = None,
        sample: int = SAMPLE,
        may_use_test: bool = True,
    ) -> Self | None:
        """Calibrates `model`, which was trained on `graph`. None without validation facts.

        Args:
            accepted: `[n, 3]`, those facts of `graph` that were once suggestions.
            sample: the most facts to learn from. Each costs about 10 queries.
            may_use_test: a small graph learns from its test facts too, if `fit` held them out.
        """
        valid, is_random = graph.valid_triples, "valid" in graph.borrowed_splits
        if uses_test := may_use_test and "test" in graph.borrowed_splits and len(valid) < _ENOUGH:
            valid = torch.cat([valid, graph.test_triples])
        valid = valid[graph.can_score(valid)]
        accepted = valid[:0] if accepted is None else accepted
        valid = valid[~graph.replace(accepted).contains(valid)]
        if len(valid) == 0:
            return None
        if graph.borrowed_splits or len(accepted):
            graph = graph.with_borrowed_facts()
            # Accepted facts were not picked by chance. As evidence they would leave a graph that
            # seems to lack nothing, and would vouch for the very facts that suggested them.
            accepted = accepted[graph.contains(accepted)]
            graph = graph.without_triples(accepted)
            model = model.with_evidence(graph).eval()
        # The false rows of a test file must teach nothing.
        assessor = Assessor(model, graph.replace(test_false_triples=valid[:0]))
        examples, verdict, slips = draw_examples(assessor, valid, accepted, sample, is_random)
        facts = assessor.roles.facts[: graph.num_relations]
        pairs = assessor.roles.players.view(2, -1).prod(dim=0)
        fitted = cls.of(examples, slips, facts, room=int((pairs - facts).sum()))
        fitted = fitted.model_copy(update={"used_test": uses_test})
        return fitted.reviewed(examples, slips, facts, verdict) if verdict.any() else fitted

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
        knee = _KNEE + float(is_known.sum() / (is_known.sum() + _HALFWAY))
        # Too narrow a gap flattens the curve, so the two are fitted in turn.
        for margin in (1, _MARGIN):
            gaps = (gaps * margin).clamp(max=WIDEST_GAP)
            full, knees = examples._replace(features=design), knee - gaps.log()
            weights, odds = cross_fit(full, gaps[relation], mean, spread)
            lift, steepening, gaps, belief = upper_curve(examples, odds, knees, gaps)
        odds = (odds + lift + steepening * (odds - knees[relation]).relu())[is_known]
        gaps, exceptions = with_doubt(gaps, odds, belief, facts, room)
        relation = relation[is_known]
        is_weak = (odds + (-gaps[relation]).log1p() < slips[is_known].log()).double()
        weak = segment_sum(is_weak, relation, len(facts))
        count = relation.bincount(minlength=len(facts))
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

    def reviewed(self, examples: Examples, slips: Tensor, facts: Tensor, verdict: Tensor) -> Self:
        """With what the `verdict` `[n]` on each example teaches: 1 is accepted, and −1 false."""
        odds, gap = self.log_odds(*examples[:2])
        support = odds - slips.log()
        odds, is_known, rate = odds + gap.log(), examples.is_known > 0, examples.absent_rate
        weight, resolution = examples.weight / rate, 1 / min(float(rate[verdict != 0].max()), 1) - 1
        shift = review_shift(odds[~is_known], verdict[~is_known], weight[~is_known], resolution)
        gaps = (odds.new_tensor(self.gaps) * math.exp(shift)).clamp(max=WIDEST_GAP)
        threshold = _threshold(support[is_known], false := support[verdict < 0])
        learned = {"false_facts": len(false), "threshold": threshold}
        return self.model_copy(update=learned | _gap_fields(gaps, facts))

    def log_odds(self, features: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """For `features` `[n, features]` and `relation` `[n]`: the log-odds `[n]` of being true,
        before it is known whether the graph has the triple; and the relation's gap `[n]`."""
        intercepts, knees, gaps = features.new_tensor([self.intercepts, self.knees, self.gaps])
        odds = features @ features.new_tensor(self.weights) + intercepts[relation]
        odds = odds + self.steepening * (odds - knees[relation]).relu()
        return -(-odds).logaddexp(odds.new_tensor(math.log(self.exceptions))), gaps[relation]


def _gap_fields(gaps: Tensor, facts: Tensor) -> dict[str, Any]:
    """For the `gaps` of relations that have so many `facts`, both `[relations]`."""
    lacks = (facts * gaps / (1 - gaps)).sum()
    return {"gaps": gaps.tolist(), "missing": float(lacks / (lacks + facts.sum()))}


def _threshold(true: Tensor, false: Tensor) -> float | None:
    """The cut with the best balanced accuracy, for the values `true` `[n]` and `false` `[m]`."""
    if len(false) < _FEWEST_FALSE:
        return None
    cuts = torch.cat([true, false]).unique()
    below = [torch.searchsorted(part.sort().values, cuts) / len(part) for part in (true, false)]
    margin, best = (below[1] - below[0]).max(dim=0)
    # Rejected suggestions look as good as true facts do, and say nothing of where claims part.
    return float(cuts[best - 1 : best + 1].mean()) if margin >= _LEAST_MARGIN else 0.0
