"""Whether answers are right as often as their probabilities say."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data import validation_sample
from kgreason.discovery.judge import Judge
from kgreason.discovery.sample import SAMPLE, AbsentSample
from kgreason.errors import InputError
from kgreason.ops import segment_sum

_BINS = 10


class Bin(NamedTuple):
    """`answers` with about the same probability: its mean, and the share that are right."""

    probability: float
    right: float
    answers: int


@dataclass(frozen=True)
class Reliability:
    """Suggestions in ten bins of equal width; empty bins are left out."""

    bins: list[Bin]

    @classmethod
    def of(cls, probability: Tensor, right: Tensor, weight: Tensor | None = None) -> Self:
        """All are `[n]`. An answer stands for `weight` answers, or else for one."""
        weight = torch.ones_like(probability) if weight is None else weight
        place = (probability * _BINS).long().clamp(max=_BINS - 1)
        columns = torch.stack([probability * weight, right * weight, weight], dim=1)
        sums = segment_sum(columns, place, _BINS).tolist()
        return cls([Bin(p / n, min(true / n, 1), round(n)) for p, true, n in sums if round(n)])

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between probability and share right."""
        gaps = sum(abs(probability - right) * size for probability, right, size in self.bins)
        return gaps / sum(size for *_, size in self.bins)


def measure_reliability(judge: Judge, triples: Tensor) -> Reliability:
    """Judges the suggestions that would be made if the true facts `triples` `[n, 3]` were missing.

    It takes as many suggestions as there are `triples`. These are only some of the missing facts,
    so each of them that is found stands for the others too.
    """
    assessor, calibration = judge.assessor, judge.require_calibration()
    triples = triples[judge.graph.can_score(triples)]
    if len(triples) == 0:
        raise InputError("none of these facts can be judged: the evidence lacks their names")
    known, true = assessor.known, validation_sample(triples, SAMPLE)
    absent = AbsentSample(assessor, SAMPLE // 2)
    others = absent.triples[~judge.graph.replace(triples).contains(absent.triples)]
    assessed = assessor(drawn := torch.cat([true, others]))
    is_true = torch.arange(len(drawn), device=drawn.device) < len(true)
    weight = (1 / absent.rate(drawn[:, 1], assessed)).masked_fill(is_true, len(triples) / len(true))

    odds, gap = calibration.log_odds(assessed.features, drawn[:, 1])
    one_fact = (1 - calibration.missing) / known.num_facts
    taken = int((known.lookup(*triples.unbind(1)) >= 0).sum())
    gap = (gap + taken * one_fact).clamp(min=len(triples) * one_fact)
    probability, right = (odds + gap.log()).sigmoid(), is_true * gap / (len(triples) * one_fact)
    order = probability.argsort(descending=True, stable=True)
    order = order[weight[order].cumsum(0) - weight[order] < len(triples)]
    return Reliability.of(probability[order], right[order], weight[order])
