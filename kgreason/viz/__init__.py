"""Proofs as drawings and as PyG explanations."""

from kgreason.viz.drawing import draw_proof, drawing_format
from kgreason.viz.explanation import to_explanation

__all__ = ["draw_proof", "drawing_format", "to_explanation"]
