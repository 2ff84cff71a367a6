"""One protocol for every model."""

from kgreason.evaluation.evaluator import Evaluator, Metrics

__all__ = ["Evaluator", "Metrics"]
