"""The probability that an answer is true, given that its query lacks an answer.

A validation fact shows one true answer of its query. The other answers are not all false: the
validation split holds only a share of the missing facts, and that share has to be estimated.
"""

from typing import NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import softplus

from kgreason.data import FactIndex, KnowledgeGraph, Queries, validation_sample
from kgreason.discovery.candidates import (
    RIVALS,
    Candidates,
    best_candidates,
    new_candidates,
    open_queries,
)
from kgreason.discovery.regression import log_odds, surprise
from kgreason.models import LinkPredictor
from kgreason.utils import Options, minimise

# The curve may bend at these log-odds of the score.
_KNOTS = (-21.0, -7.0, -4.0, -2.0, 0.0, 2.0, 21.0)
# An answer also competes with all that has no score, so a weak one gains little by being alone.
_UNSCORED = (0.05, 0.5)
_FEATURES = len(_KNOTS) + len(_UNSCORED) + 1
_LEAST_SHARE = 0.25
_SURE_ANSWERS = 50
# Only a fact is certain.
_MOST_PROBABILITY = 0.9999


class _Sample(NamedTuple):
    """Answers to validation queries; the two masks are `[n]`."""

    found: Candidates
    is_wanted: Tensor
    is_valid: Tensor


class Curve(Options):
    """Maps candidates to probabilities, and keeps their order within a query.

    Attributes:
        wanted: the weights for "this is the answer that the query was made from".
        also_true: those for "it is not, but it is true too".
    """

    wanted: list[float] = Field(min_length=_FEATURES, max_length=_FEATURES)
    also_true: list[float] = Field(min_length=_FEATURES, max_length=_FEATURES)

    def __call__(self, found: Candidates) -> Tensor:
        """The probabilities `[n]`."""
        features = _features(found)
        wanted, also_true = (
            _logit(features, features.new_tensor(weights)).sigmoid()
            for weights in (self.wanted, self.also_true)
        )
        return (wanted + (1 - wanted) * also_true).clamp(max=_MOST_PROBABILITY)


class Calibration(Options):
    """What the validation facts say about a model's scores.

    Attributes:
        answers, guesses: the curves of the model, and of its guesses with no proof.
        share: the estimated share of all missing facts that are validation facts.
    """

    answers: Curve
    guesses: Curve | None
    share: float = Field(gt=0, le=1)

    @classmethod
    def fit(cls, model: LinkPredictor, graph: KnowledgeGraph) -> Self | None:
        """None if the model has no answer to a validation query. The test split is never read."""
        valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
        if len(valid) == 0:
            return None
        index = FactIndex.from_graph(graph)
        held_out = FactIndex(valid, graph.num_entities, graph.num_relations)
        queries = Queries.from_triples(validation_sample(valid), graph.num_relations)

        def labelled(parts: list[Candidates]) -> _Sample:
            found = Candidates.join(parts)
            head, rel, tail, _ = queries.select(found.row)
            is_valid = held_out.lookup(head, rel, found.entity) >= 0
            return _Sample(found, found.entity == tail, is_valid)

        answers, guesses, start, guesser = [], [], 0, model.guesser
        asked = open_queries(*queries[:2])
        for batch, found in new_candidates(model, index, asked, RIVALS, dense=guesser is not None):
            answers.append(found._replace(row=found.row + start))
            if guesser is not None:
                guessed = unproved_guesses(guesser, index, batch, found, RIVALS)
                room = RIVALS - found.row.bincount(minlength=len(batch.head))
                guessed = guessed.where(guessed.place <= room[guessed.row])
                guesses.append(guessed._replace(row=guessed.row + start))
            start += len(batch.head)
        if len((sample := labelled(answers)).is_wanted) == 0:
            return None
        # Whatever else is missing, `hold_out` took equally many facts for each of its splits.
        share = min(_validation_share(sample), 1 / max(len(graph.borrowed_splits), 1))
        fallback = _fit_curve(labelled(guesses), share) if guesses else None
        return cls(answers=_fit_curve(sample, share), guesses=fallback, share=share)


def unproved_guesses(
    guesser: LinkPredictor, index: FactIndex, queries: Queries, proved: Candidates, top: int
) -> Candidates:
    """The guesser's `best_candidates` that are neither in `index` nor `proved`."""
    row, entity = index.neighbors(queries.head, queries.rel)
    skip = torch.cat([row, proved.row]), torch.cat([entity, proved.entity])
    return best_candidates(guesser, queries, skip, top)


def _validation_share(sample: _Sample) -> float:
    """How often the surest of the other answers are validation facts (Elkan and Noto, 2008).

    That is the share itself only if those answers are all true. So it is divided by an estimate
    of their precision: how often a query that has such an answer wanted one.
    """
    found, others = sample.found, ~sample.is_wanted
    score, order = found.score[others].sort(descending=True, stable=True)
    if len(score) < _SURE_ANSWERS:
        return 1.0
    count = torch.arange(1, len(score) + 1, device=score.device)
    rate = sample.is_valid[others][order].cumsum(0) / count
    # Three standard errors: the best of many cuts is often a lucky one.
    least = rate - 3 * (rate * (1 - rate) / count).sqrt()
    last = _SURE_ANSWERS - 1 + int(least[_SURE_ANSWERS - 1 :].argmax())
    sure = found.score >= score[last]
    precision = (sure & sample.is_wanted).sum().clamp(min=1) / len(found.row[sure].unique())
    return float((rate[last] / precision).clamp(_LEAST_SHARE, 1))


def _fit_curve(sample: _Sample, share: float) -> Curve:
    features, others = _features(sample.found), ~sample.is_wanted

    def fit(features: Tensor, label: Tensor, share: float) -> list[float]:
        def objective(weights: Tensor) -> Tensor:
            # The penalty decides only what the sample leaves open.
            penalty = 0.1 * (weights - start).square().sum()
            return surprise(_logit(features, weights), label, share) + penalty

        start = features.new_tensor([-2.0] + [-1.0] * (_FEATURES - 1))
        return minimise(objective, start).tolist()

    return Curve(
        wanted=fit(features, sample.is_wanted, 1.0),
        also_true=fit(features[others], sample.is_valid[others], share),
    )


def _features(found: Candidates) -> Tensor:
    """`[n, features − 1]`, each of which grows with the score."""
    knots = found.score.new_tensor(_KNOTS)
    pieces = log_odds(found.score)[:, None].clamp(knots[:-1], knots[1:])
    pieces = pieces - pieces.new_zeros(1).clamp(knots[:-1], knots[1:])
    rivals = torch.stack([found.best, *(found.total + rest for rest in _UNSCORED)], dim=1)
    margin = (found.score[:, None] / rivals.clamp(min=1e-300)).clamp(min=1e-9).log()
    return torch.cat([pieces, margin], dim=1)


def _logit(features: Tensor, weights: Tensor) -> Tensor:
    return weights[0] + features @ softplus(weights[1:])
