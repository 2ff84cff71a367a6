"""From a model's scores to probable new facts, and to doubtful old ones."""

from kgreason.discovery.audit import Doubts, audit_facts
from kgreason.discovery.candidates import Candidates, best_candidates
from kgreason.discovery.probabilities import Calibration, Curve, unproved_guesses
from kgreason.discovery.reliability import Reliability, reliability
from kgreason.discovery.suggestions import Suggested, suggest_facts

__all__ = [
    "Calibration",
    "Candidates",
    "Curve",
    "Doubts",
    "Reliability",
    "Suggested",
    "audit_facts",
    "best_candidates",
    "reliability",
    "suggest_facts",
    "unproved_guesses",
]
