"""From what is said about a triple to the probability that it is true.

A true fact is taken to be missing from the graph by chance alone. Held-out facts then look just
like the missing ones, and a regression can learn how they differ from all that the graph lacks.
Where the evidence is at its strongest, what the graph lacks is true, and that tells how much is
missing (Elkan and Noto, 2008).
"""

import math
from typing import NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import logsigmoid

from kgreason.data import KnowledgeGraph, validation_sample
from kgreason.discovery.features import Assessed, Assessor
from kgreason.discovery.sample import AbsentSample
from kgreason.models import LinkPredictor
from kgreason.ops import segment_sum
from kgreason.utils import Options, minimise

SAMPLE = 2_000
_FEWEST_FALSE = 20
KNOWN, ABSENT, ACCEPTED, FALSE = range(4)
_DOUBT = 1.0
_SPREAD, _OWN_SPREAD, _OWN_MISSING = 0.5, 1.0, 0.3


class Examples(NamedTuple):
    """Triples to learn from.

    Attributes:
        features: `[n, features]`.
        relation, kind: `[n]`; a kind is `KNOWN`, `ABSENT`, `ACCEPTED` or `FALSE`.
        rate: `[n, 4]`, how often the triple would be drawn if it were of each kind.
    """

    features: Tensor
    relation: Tensor
    kind: Tensor
    rate: Tensor


class Calibration(Options):
    """What the held-out facts, and the false ones, say about a model's scores.

    Attributes:
        weights: of the features, for the log-odds that a triple is true.
        intercepts: of those log-odds, by relation.
        gaps: by relation, the estimated share of its true facts that the graph lacks.
        missing: that share for the whole graph.
        complete: the relations that show no sign of a gap, although they would if they had one.
        false_facts: how many known false facts it learned from.
        threshold: the probability that best tells those from true facts, if there were enough.
    """

    weights: list[float]
    intercepts: list[float]
    gaps: list[float]
    missing: float = Field(ge=0, le=1)
    complete: list[int]
    false_facts: int = Field(ge=0)
    threshold: float | None

    @classmethod
    def fit(
        cls, model: LinkPredictor, graph: KnowledgeGraph, accepted: Tensor | None = None
    ) -> Self | None:
        """Calibrates `model`, which was trained on `graph`. None without validation facts.

        Args:
            accepted: `[n, 3]`, those facts of `graph` that were once suggestions.
        """
        valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
        if len(valid) == 0:
            return None
        if graph.borrowed_splits:
            graph = graph.with_borrowed_facts()
            model = model.with_evidence(graph).eval()
        assessor = Assessor(model, graph)
        examples = gather(assessor, valid, valid[:0] if accepted is None else accepted)
        return cls.of(examples, assessor.roles.facts[: graph.num_relations])

    @classmethod
    def of(cls, examples: Examples, facts: Tensor) -> Self:
        """Fits `examples`, of a graph with so many `facts` `[relations]`."""
        weights, intercepts, gaps = _regress(examples, len(facts))
        features, relation, kind, rate = examples
        odds = features @ weights + intercepts[relation]
        sure = (odds > math.log(9)).double()
        lacking = segment_sum(sure * (kind == ABSENT), relation, len(facts))
        seen = sure * (kind == KNOWN) * rate[:, ABSENT] / rate[:, KNOWN]
        complete = (lacking == 0) & (segment_sum(seen, relation, len(facts)) >= 60)
        lacks = (facts * gaps / (1 - gaps)).sum()
        chance = (odds + gaps.log()[relation]).sigmoid()
        return cls(
            weights=weights.tolist(),
            intercepts=intercepts.tolist(),
            gaps=gaps.tolist(),
            missing=float(lacks / (lacks + facts.sum())),
            complete=complete.nonzero()[:, 0].tolist(),
            false_facts=int((kind == FALSE).sum()),
            threshold=_threshold(chance[kind == KNOWN], chance[kind == FALSE]),
        )

    def log_odds(self, relation: Tensor, assessed: Assessed) -> tuple[Tensor, Tensor]:
        """Both `[n]`: the log-odds that each triple is true, whether or not the graph has it,
        and the share of its `relation` `[n]` that is missing."""
        weights, intercepts, gaps = map(
            assessed.features.new_tensor, (self.weights, self.intercepts, self.gaps)
        )
        return assessed.features @ weights + intercepts[relation], gaps[relation]


def gather(assessor: Assessor, held_out: Tensor, accepted: Tensor) -> Examples:
    """Draws examples of each kind; `held_out` and `accepted` `[n, 3]` are known facts."""
    graph, known = assessor.graph, assessor.known
    accepted = accepted[graph.can_score(accepted)]
    accepted = accepted[known.lookup(*accepted.unbind(1)) >= 0]
    held_out = held_out[~graph.replace(accepted).contains(held_out)]
    absent = AbsentSample(assessor, min(SAMPLE, 2 * known.num_facts))
    parts = [
        validation_sample(part, SAMPLE) for part in (held_out, accepted, assessor.false.triples)
    ]
    totals = known.num_facts - len(accepted), len(accepted), assessor.false.num_facts
    rates = [len(part) / max(total, 1) for part, total in zip(parts, totals, strict=True)]
    parts.insert(ABSENT, absent.triples)
    triples = torch.cat(parts)
    assessed = assessor(triples)
    rate = assessed.features.new_tensor([rates[0], 0, *rates[1:]]).repeat(len(triples), 1)
    rate[:, ABSENT] = absent.rate(triples[:, 1], assessed)
    kind = torch.repeat_interleave(triples.new_tensor([len(part) for part in parts]))
    return Examples(assessed.features, triples[:, 1], kind, rate)


def _regress(examples: Examples, relations: int) -> tuple[Tensor, Tensor, Tensor]:
    features, relation, kind, rate = examples
    centre = features.mean(dim=0)
    width = features.size(1)
    # Whitening
    x = features - centre
    cov = 0.05 * x.T @ x + torch.eye(width, dtype=x.dtype, device=x.device) / _SPREAD**2
    basis = torch.linalg.inv(torch.linalg.cholesky(cov)).T
    x = x @ basis
    size = relation.bincount(minlength=relations).double()
    pace = (0.05 * size + 1).rsqrt()
    shared = (0.05 * len(x) + 1) ** -0.5
    log_rate = rate.clamp(min=1e-300).log()
    sizes = [width, 1, relations, 1, relations, 4]

    def unpack(theta):
        w, b, own, m, own_m, v = theta.split(sizes)
        return w, b * shared, own * pace, m * 0.3, own_m * _OWN_MISSING, v

    def fit(start, review):
        def objective(theta):
            w, b, own, m, own_m, v = unpack(theta)
            odds = x @ w + b + own[relation]
            gap = (m - 3 + own_m)[relation]
            true = odds + logsigmoid(gap)
            if review is None:
                logits = (
                    torch.stack([odds + logsigmoid(-gap), -logsigmoid(-true)], 1) + log_rate[:, :2]
                )
                logits, k = logits[kind < 2], kind[kind < 2]
            else:
                seen = review @ v[:2] + v[2:, None]
                seen = seen - 50 * (rate[:1, 2:] == 0).T
                rest = (true + logsigmoid(-seen[0])).logaddexp(logsigmoid(-seen[1]))
                logits = (
                    torch.stack(
                        [
                            odds + logsigmoid(-gap),
                            rest,
                            true + logsigmoid(seen[0]),
                            logsigmoid(seen[1]),
                        ],
                        1,
                    )
                    + log_rate
                )
                k = kind
            loss = torch.nn.functional.cross_entropy(logits, k, reduction="sum")
            prior = (
                (basis @ w / _SPREAD).square().sum()
                + (own / _OWN_SPREAD).square().sum()
                + (own_m / _OWN_MISSING).square().sum()
                + (v / 10).square().sum()
                + (b / 20).square().sum()
            )
            return (
                loss
                + prior / 2
                + _DOUBT * ((m - 3).exp() + 1e-3).log().sum()
                + ((m - 3) / 10).square().sum()
            )

        return minimise(objective, start)

    theta = fit(x.new_zeros(sum(sizes)), None)
    if (kind > ABSENT).any():
        w, b, own, *_ = unpack(theta)
        review = torch.stack([x @ w + b + own[relation], log_rate[:, ABSENT]], dim=1)
        theta = fit(theta, review)
    w, b, own, m, own_m, _ = unpack(theta)
    return basis @ w, b + own - centre @ basis @ w, (m - 3 + own_m).sigmoid()


def _threshold(true: Tensor, false: Tensor) -> float | None:
    """The cut with the best balanced accuracy, for probabilities `[n]` and `[m]`; at most ½."""
    if len(false) < _FEWEST_FALSE or len(true) == 0:
        return None
    cuts = torch.cat([true, false, true.new_tensor([0.5])]).clamp(max=0.5).unique()
    below = [torch.searchsorted(part.sort().values, cuts) / len(part) for part in (true, false)]
    best = int((below[1] - below[0]).argmax())
    return float((cuts[best] * cuts[max(best - 1, 0)]).sqrt())
