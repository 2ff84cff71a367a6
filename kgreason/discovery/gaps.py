"""How much a graph lacks. A relation's *gap* is the share of its true facts that are missing."""

import math

import torch
from torch import Tensor

from kgreason.discovery.regression import Examples
from kgreason.ops import segment_sum

_LEAST_GAP, _MOST_GAP, _STEPS = 0.001, 0.9, 140
_FEWEST_SURE = 20
# Beforehand, a relation is this likely to have a gap of its own, and not that of the others.
_DIFFERS = 0.02
# A relation is complete if a gap this wide would hardly have gone unnoticed.
_NOTICED, _HARDLY = 0.05, 0.05
# So many verdicts move nothing.
_HANDFUL = 3


def estimate_gaps(examples: Examples, odds: Tensor, relations: int) -> tuple[Tensor, Tensor]:
    """The gaps `[relations]` if the surest triples are all true, and which relations have none.

    Args:
        odds: `[n]`, which order the examples.
    """
    sure = examples.where(_surest(examples, odds))
    low, high = (math.log(gap / (1 - gap)) for gap in (_LEAST_GAP, _MOST_GAP))
    grid = torch.linspace(low, high, _STEPS, dtype=odds.dtype, device=odds.device).sigmoid()
    surprise = sure.surprise(odds.new_tensor(torch.inf), grid[:, None])
    fit = -segment_sum(surprise.T, sure.relation, relations)
    own = fit.logsumexp(dim=1, keepdim=True) + math.log(_DIFFERS / _STEPS)
    common = fit.logaddexp(own).sum(dim=0).argmax()
    best, place = fit.max(dim=1)
    place = place.where(own[:, 0] > fit[:, common], common)
    is_tested = fit[:, grid >= _NOTICED][:, 0] - best < math.log(_HARDLY)
    is_complete = is_tested & (place == 0) & (fit[:, 0] == best)
    # A wider gap in one relation cannot be told from a rule with many exceptions.
    return grid[place.minimum(common)], is_complete


def review_shift(odds: Tensor, verdict: Tensor, weight: Tensor, resolution: float) -> float:
    """The least change of log-odds that makes room for what is known of absent triples.

    Nobody reviews at random, so verdicts are no sample. They are bounds: among the most probable
    triples, at least the accepted ones are true, and at least the rejected ones false.

    Args:
        odds, verdict, weight: `[n]`; the log-odds of being true; 1, −1 or 0 for accepted, false or
            neither; and how many triples each stands for.
        resolution: how many unreviewed triples a sample could have overlooked.
    """
    order = odds.argsort(descending=True, stable=True)
    odds, verdict, weight = odds[order], verdict[order], weight[order]
    shifts = torch.linspace(-12, 12, 97, dtype=odds.dtype, device=odds.device)
    chance, misfit = (odds + shifts[:, None]).sigmoid(), shifts.abs()
    for side, share in ((1, chance), (-1, 1 - chance)):
        excess = (weight * ((verdict == side).double() - share)).cumsum(dim=1).clamp(min=0)
        noise = (weight * share * (1 - share + (weight - 1).clamp(min=0) * share)).cumsum(dim=1)
        misfit += (excess.square() / (noise + resolution**2 + _HANDFUL**2)).amax(dim=1)
    return float(shifts[misfit.argmin()])


def _surest(examples: Examples, odds: Tensor) -> Tensor:
    """The rows above the cut where the fewest triples can be absent for each known fact.

    It goes by an upper confidence bound, since the best of many cuts is often a lucky one
    (Garg et al., 2021).
    """
    order = odds.argsort(descending=True, stable=True)
    _, _, is_known, known_rate, absent_rate, weight = examples.where(order)
    count, facts = is_known.cumsum(0), (is_known / known_rate).cumsum(0)
    each = (1 - is_known) * weight / absent_rate
    ratio = each.cumsum(0) / facts
    # The rates of the known facts show what one more absent triple would have stood for.
    unseen = (count / (is_known * absent_rate).cumsum(0)).square()
    noise = (each.square().cumsum(0) + unseen) / facts.square() + ratio.square() / count
    bound = (ratio + 2 * noise.sqrt()).nan_to_num(nan=torch.inf, posinf=1e300)
    bound = bound.masked_fill(count < (count[-1] / 2).clamp(max=_FEWEST_SURE), torch.inf)
    return order[: int(bound.argmin()) + 1]
