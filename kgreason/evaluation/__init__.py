"""One protocol for every model."""

from kgreason.evaluation.cardinality import is_one_to_many
from kgreason.evaluation.evaluator import Evaluator, Metrics
from kgreason.evaluation.interpretability import Interpretability, interpretability
from kgreason.evaluation.path_scorers import (
    HeldOutPrecision,
    PathScorer,
    PlantedRules,
    RatedPaths,
    proof_steps,
)

__all__ = [
    "Evaluator",
    "HeldOutPrecision",
    "Interpretability",
    "Metrics",
    "PathScorer",
    "PlantedRules",
    "RatedPaths",
    "interpretability",
    "is_one_to_many",
    "proof_steps",
]
