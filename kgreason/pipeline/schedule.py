"""How a fit with a time limit sizes the stages that cannot simply stop: mining and calibration."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, Queries, validation_sample
from kgreason.data.split import VALIDATION_FACTS
from kgreason.discovery.sample import SAMPLE
from kgreason.evaluation.modes import evaluating
from kgreason.models import LinkPredictor
from kgreason.ops.clock import seconds_compiling
from kgreason.training.budget import now

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")

# The passes over all facts that follow the training take about as long as so many indexings.
_INDEXINGS_AT_THE_END = 12
# Shares of the whole time. The spare one is for what is not measured.
_SPARE, _FOR_PROBABILITIES, _FOR_A_CALIBRATION, _FOR_A_PROBE = 0.03, 0.15, 0.03, 0.004
_TOLERATED_OVERRUN = 0.1
# Each unit of a calibration's sample costs about as much as so many queries.
_QUERIES_OF_A_UNIT, _LEAST_SAMPLE = 12, 50
_PROBES = (1, 4, 16, 64)
# Few and far apart, so that a resumed run comes to the same one.
_EFFORTS = (1 / 64, 1 / 16, 1 / 4, 1)


class Schedule:
    """For a fit of `graph` that may take `seconds`, and `started` at that time of `now`.

    Attributes:
        end: when the work that can be cut short has to end.
        for_probabilities: the most seconds that are planned for them, before `end`.
    """

    def __init__(self, graph: KnowledgeGraph, seconds: float, started: float) -> None:
        self.graph, self.seconds, self.started = graph, seconds, started
        self.for_probabilities = _FOR_PROBABILITIES * seconds
        self._compiled_before, before = seconds_compiling(), now()
        FactIndex.from_graph(graph)  # Every model needs it, and it shows the pace of this machine.
        self.end = started + (1 - _SPARE) * seconds - _INDEXINGS_AT_THE_END * (now() - before)

    def reserve(self, model: LinkPredictor) -> float:
        """The seconds to keep for the probabilities of `model`, which is yet to be trained."""
        unit = _QUERIES_OF_A_UNIT * self._seconds_of_a_query(model)
        return unit * _sample(self.for_probabilities, unit, SAMPLE)

    def sample(self, model: LinkPredictor) -> int:
        """The size of the sample from which there is still time to learn the probabilities.

        It times `model` anew, since training and pruning change what a query costs.
        """
        unit = _QUERIES_OF_A_UNIT * self._seconds_of_a_query(model)
        return _sample(self.end - now(), unit, SAMPLE)

    def facts_to_calibrate(self, model: LinkPredictor) -> int:
        """On how many facts to calibrate the scores of `model`, which needs no training."""
        both_ways = 2 * self._seconds_of_a_query(model)
        return _sample(_FOR_A_CALIBRATION * self.seconds, both_ways, VALIDATION_FACTS)

    def report(self) -> None:
        """Says why the fit took longer than it was given, if it did."""
        tolerated = _TOLERATED_OVERRUN * self.seconds
        if (compiling := seconds_compiling() - self._compiled_before) > tolerated:
            logger.warning(
                "compiling took %.0f s, which --time does not count; later runs reuse the result",
                compiling,
            )
        if (took := now() - self.started) > self.seconds + tolerated:
            logger.warning(
                "the fit took %.1f s, not %g: reading, indexing and the least mining, training "
                "and calibration cannot be cut short",
                *(took, self.seconds),
            )

    def _seconds_of_a_query(self, model: LinkPredictor) -> float:
        graph = self.graph
        valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
        if len(valid) == 0:
            return 0
        size = memory.queries_at_once(graph.num_entities, dense=not model.gives_proofs)

        def time_of_a_query(facts: int) -> float:
            head, rel, *_ = Queries.from_triples(
                validation_sample(valid, facts), graph.num_relations
            )
            before = now()
            for batch in zip(head.split(size), rel.split(size), strict=True):
                model.predict(*batch)
            if graph.device.type == "cuda":
                torch.cuda.synchronize(graph.device)
            return (now() - before) / len(head)

        with evaluating(model.to(graph.device)):
            time_of_a_query(1)  # The first call builds tables.
            for facts in _PROBES:
                if (each := time_of_a_query(facts)) * 2 * facts > _FOR_A_PROBE * self.seconds:
                    break
        return each


def with_most_effort(work: Callable[[float], _Result], seconds: float) -> _Result:
    """The result of `work`, whose time grows at most like its effort, within about `seconds`.

    It tries the least effort, and then the greatest that is sure to end in time.
    """
    effort, end = _EFFORTS[0], now() + seconds
    while True:
        before = now()
        result, after = work(effort), now()
        able = [x for x in _EFFORTS if x > effort and (after - before) * x / effort <= end - after]
        if not able:
            break
        effort = able[-1]
    if effort < 1:
        logger.info("for lack of time, the miner ran with effort = %g", effort)
    return result


def _sample(seconds: float, unit: float, most: int) -> int:
    return most if unit == 0 else min(max(int(seconds / unit), _LEAST_SAMPLE), most)
