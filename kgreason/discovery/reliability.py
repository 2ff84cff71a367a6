"""Whether answers are right as often as their probabilities say."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.discovery.candidates import new_candidates, open_queries
from kgreason.discovery.probabilities import Curve
from kgreason.errors import InputError
from kgreason.models import LinkPredictor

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
