"""The triples that a calibration learns from, each with the chance that it was drawn."""

import torch
from torch import Tensor

from kgreason.data import validation_sample
from kgreason.discovery.features import Assessor
from kgreason.discovery.regression import Examples
from kgreason.discovery.sample import AbsentSample
from kgreason.models.paths.examples import can_have_a_path

# A stratum has at least this many validation facts.
_STRATUM, _MOST_STRATA = 15, 8


def draw_examples(
    assessor: Assessor, valid: Tensor, accepted: Tensor, sample: int, is_random: bool
) -> tuple[Examples, Tensor, Tensor]:
    """Examples from the known facts `valid` `[n, 3]`, with their verdicts and slips.

    A verdict is 1 for an accepted fact, −1 for a false one, and 0 for any other.

    Args:
        accepted: `[m, 3]`, true facts that the evidence lacks.
        is_random: `valid` is known to be a random sample of the facts.
    """
    graph, known, absent = assessor.graph, assessor.known, AbsentSample(assessor, sample)
    false = graph.false_triples[graph.can_score(graph.false_triples)]
    unreviewed = absent.triples[~graph.replace(accepted).contains(absent.triples)]
    parts = [validation_sample(part, sample) for part in (valid, accepted, false)]
    # An entity's only fact is never held out, so the validation facts do not stand for those.
    could_be_held = can_have_a_path(graph.replace(known.triples))
    totals = max(int(could_be_held.sum()), len(valid)), len(accepted), len(false)
    shares = [len(part) / max(total, 1) for part, total in zip(parts, totals, strict=True)]
    triples = torch.cat([*parts, unreviewed])
    part = torch.repeat_interleave(valid.new_tensor([*map(len, parts), len(unreviewed)]))
    assessed = assessor(triples)
    rate, verdict = absent.rate(triples[:, 1], assessed), part.new_tensor([0, 1, -1, 0])[part]
    weight = (rate / rate.new_tensor([*shares, 1])[part]).where(verdict != 0, 1)
    known_rate = torch.full_like(rate, shares[0])
    if is_random and len(parts[0]) >= 2 * _STRATUM:
        others = could_be_held.nonzero()[:, 0]
        others = known.triples[others[:: len(others) // (10 * sample) + 1]]
        everyone = assessor.pair_features(others)[:, -1].contiguous()
        known_rate *= _luck(assessed.features[:, -1], part == 0, everyone)
    is_known = (part == 0).double()
    examples = Examples(assessed.features, triples[:, 1], is_known, known_rate, rate, weight)
    return examples, verdict, assessed.slips


def _luck(value: Tensor, is_drawn: Tensor, everyone: Tensor) -> Tensor:
    """`[n]`: how many facts with about each `value` `[n]` were drawn, over the number to expect.

    This is post-stratification. `everyone` `[m]` has the values of all the facts, and so lets those
    that the model trained on take the noise out of a small sample.
    """
    size = int(is_drawn.sum())
    strata = min(size // _STRATUM, _MOST_STRATA)
    cuts = everyone.quantile(torch.arange(1, strata, device=value.device).double() / strata)
    stratum = torch.bucketize(value.contiguous(), cuts)
    expected = torch.bucketize(everyone, cuts).bincount(minlength=strata) * size / len(everyone)
    return ((stratum[is_drawn].bincount(minlength=strata) + 1) / (expected + 1))[stratum]
