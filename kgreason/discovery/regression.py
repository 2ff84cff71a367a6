"""Logistic regression on a graph that has only some of the true facts."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 25, 10, 0.02


class Examples(NamedTuple):
    """Triples that a graph has and triples that it lacks, drawn at known rates.

    Attributes:
        features: `[n, features]`. The other fields are `[n]`.
        is_known: 1 for a fact of the graph, and 0 for a triple that it lacks.
        known_rate, absent_rate: how often the triple would be drawn in either case.
        weight: how many draws the row counts as.
    """

    features: Tensor
    relation: Tensor
    is_known: Tensor
    known_rate: Tensor
    absent_rate: Tensor
    weight: Tensor

    def where(self, mask: Tensor) -> Self:
        return type(self)(*(column[mask] for column in self))

    def expected(self, odds: Tensor, gap: Tensor) -> Tensor:
        """The log-odds of `is_known`, from the log-`odds` of being true and the share of true
        facts that are missing. Both end in the dimension `n`."""
        drawn = (self.known_rate / self.absent_rate).log()
        return (-gap).log1p() - gap.log().logaddexp(-odds) + drawn

    def surprise(self, odds: Tensor, gap: Tensor) -> Tensor:
        """The negative log-likelihood of each example, with the arguments of `expected`."""
        return self.weight * softplus(self.expected(odds, gap) * (1 - 2 * self.is_known))


def regress(
    examples: Examples, gap: Tensor, mean: Tensor, spread: Tensor, start: Tensor | None = None
) -> tuple[Tensor, float]:
    """The weights `[features]` of the log-odds of being true, by Fisher scoring, and their loss.

    Args:
        gap: `[n]`, as for `Examples.expected`.
        mean, spread: `[features]`, a normal prior on the weights.
    """
    features, weights = examples.features, mean if start is None else start

    def loss_of(weights: Tensor) -> float:
        prior = ((weights - mean) / spread).square().sum() / 2
        return float(examples.surprise(features @ weights, gap).sum() + prior)

    loss = loss_of(weights)
    for _ in range(_MOST_STEPS):
        odds = features @ weights
        chance, slope = examples.expected(odds, gap).sigmoid(), (-odds - gap.log()).sigmoid()
        pull = examples.weight * slope * (chance - examples.is_known)
        curvature = examples.weight * slope.square() * chance * (1 - chance)
        step = torch.linalg.solve(
            (features.T * curvature) @ features + spread.pow(-2).diag(),
            features.T @ pull + (weights - mean) / spread.square(),
        )
        for halvings in range(_MOST_HALVINGS):
            if (lower := loss_of(tried := weights - step / 2**halvings)) <= loss:
                break
        gain, weights, loss = loss - lower, tried, lower
        if gain < _TOLERANCE:
            break
    return weights, loss


def cross_fit(
    examples: Examples, gap: Tensor, mean: Tensor, spread: Tensor, folds: int = 4
) -> tuple[Tensor, Tensor]:
    """The weights of `regress`, and log-odds `[n]` from fits that have not seen their example."""
    weights, _ = regress(examples, gap, mean, spread)
    odds, fold = torch.empty_like(gap), torch.arange(len(gap), device=gap.device) % folds
    for number in range(folds):
        rest = fold != number
        own, _ = regress(examples.where(rest), gap[rest], mean, spread, weights)
        odds[~rest] = examples.features[~rest] @ own
    return weights, odds
