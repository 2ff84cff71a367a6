"""Proofs as drawings and as PyG explanations."""

from kgreason.viz.drawing import draw_proof
from kgreason.viz.explanation import to_explanation

__all__ = ["draw_proof", "to_explanation"]
