"""Whether answers are right as often as their probabilities say."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries, validation_sample
from kgreason.discovery.calibration import SAMPLE
from kgreason.discovery.candidates import new_candidates, open_queries
from kgreason.discovery.judge import Judge
from kgreason.discovery.probabilities import Curve
from kgreason.discovery.sample import AbsentSample
from kgreason.errors import InputError
from kgreason.models import LinkPredictor
from kgreason.ops import segment_sum

_BINS = 10


class Bin(NamedTuple):
    """`answers` with about the same probability: its mean, and the share that are right."""

    probability: float
    right: float
    answers: int


@dataclass(frozen=True)
class Reliability:
    """First answers in ten bins of equal width; empty bins are left out."""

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


def reliability(
    model: LinkPredictor, curve: Curve, graph: KnowledgeGraph, triples: Tensor
) -> Reliability:
    """Judges the first new answer to each of the two queries of `triples` `[n, 3]`.

    An answer is right if it is among `triples` or the graph's held-out facts.
    """
    index = FactIndex.from_graph(graph)
    truth = graph.replace(torch.cat([graph.valid_triples, graph.test_triples, triples]))
    asked = Queries.from_triples(triples, graph.num_relations)
    has_relation = (triples[:, 1] < graph.num_relations).repeat(2)
    asked = asked.select(has_relation & (asked.head < graph.num_entities))
    parts = [triples.new_empty(0, 2).double()]
    for batch, found in new_candidates(model, index, open_queries(*asked[:2]), top=1):
        right = truth.contains(index.as_stored(*batch.select(found.row)[:2], found.entity))
        parts.append(torch.stack([curve(found), right], dim=1))
    if len(answers := torch.cat(parts)) == 0:
        raise InputError("none of these queries has an answer, so there is no probability to judge")
    place = (answers[:, 0] * _BINS).long().clamp(max=_BINS - 1)
    groups = (answers[place == number].T for number in place.unique())
    return Reliability([Bin(float(p.mean()), float(right.mean()), len(p)) for p, right in groups])


def measure_reliability(judge: Judge, triples: Tensor) -> Reliability:
    """Judges the suggestions that would be made if the true facts `triples` `[n, 3]` were missing.

    It takes as many suggestions as there are `triples`. These are only some of the missing facts,
    so each of them that is found stands for the others too.
    """
    assessor, calibration = judge.assessor, judge.calibration
    if calibration is None:
        raise InputError("this reasoner has no probabilities: it had no validation facts")
    triples = triples[judge.graph.can_score(triples)]
    if len(triples) == 0:
        raise InputError("none of these facts can be judged: the evidence lacks their names")
    known, true = assessor.known, validation_sample(triples, SAMPLE)
    absent = AbsentSample(assessor, min(SAMPLE, 2 * known.num_facts))
    others = absent.triples[~judge.graph.replace(triples).contains(absent.triples)]
    assessed = assessor(drawn := torch.cat([true, others]))
    is_true = torch.arange(len(drawn), device=drawn.device) < len(true)
    weight = (1 / absent.rate(drawn[:, 1], assessed)).masked_fill(is_true, len(triples) / len(true))

    odds, gap = calibration.log_odds(drawn[:, 1], assessed)
    one_fact = (1 - calibration.missing) / known.num_facts
    taken = int((known.lookup(*triples.unbind(1)) >= 0).sum())
    gap = (gap + taken * one_fact).clamp(min=len(triples) * one_fact)
    probability, right = (odds + gap.log()).sigmoid(), is_true * gap / (len(triples) * one_fact)
    order = probability.argsort(descending=True, stable=True)
    order = order[weight[order].cumsum(0) - weight[order] < len(triples)]
    return Reliability.of(probability[order], right[order], weight[order])
