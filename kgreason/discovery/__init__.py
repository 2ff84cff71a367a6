"""From a model's scores to one probability for each fact, and to the facts worth a look."""

from kgreason.discovery.calibration import Calibration
from kgreason.discovery.candidates import Candidates, best_candidates, unproved_guesses
from kgreason.discovery.judge import Judge, Judged, Objection
from kgreason.discovery.reliability import Reliability, measure_reliability
from kgreason.discovery.schema import Schema

__all__ = [
    "Calibration",
    "Candidates",
    "Judge",
    "Judged",
    "Objection",
    "Reliability",
    "Schema",
    "best_candidates",
    "measure_reliability",
    "unproved_guesses",
]
