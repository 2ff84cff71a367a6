"""The HTML report, proofs as drawings and as PyG explanations, and plots."""

from typing import TYPE_CHECKING

from kgreason.exports import on_first_use

if TYPE_CHECKING:
    from kgreason.viz.drawing import draw_proof, drawing_format
    from kgreason.viz.explanation import to_explanation
    from kgreason.viz.plots import plot_consistency, plot_curves, plot_relations
    from kgreason.viz.report import write_report

__all__ = [
    "draw_proof",
    "drawing_format",
    "plot_consistency",
    "plot_curves",
    "plot_relations",
    "to_explanation",
    "write_report",
]

__getattr__, __dir__ = on_first_use(__name__, "drawing", "plots", "explanation", "report")
