"""One protocol for every model."""

from kgreason.evaluation.cardinality import is_one_to_many
from kgreason.evaluation.evaluator import Evaluator, Metrics, Scorer
from kgreason.evaluation.faithfulness import FAITHFULNESS_FACTS, Faithfulness, faithfulness
from kgreason.evaluation.interpretability import Interpretability, interpretability
from kgreason.evaluation.path_scorers import (
    HeldOutPrecision,
    PathScorer,
    PlantedRules,
    RatedPaths,
    proof_steps,
)

__all__ = [
    "FAITHFULNESS_FACTS",
    "Evaluator",
    "Faithfulness",
    "HeldOutPrecision",
    "Interpretability",
    "Metrics",
    "PathScorer",
    "PlantedRules",
    "RatedPaths",
    "Scorer",
    "faithfulness",
    "interpretability",
    "is_one_to_many",
    "proof_steps",
]
