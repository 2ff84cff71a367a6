"""A graph in, a saved reasoner out."""

from typing import TYPE_CHECKING

from kgreason.exports import on_first_use

if TYPE_CHECKING:
    from kgreason.pipeline.answers import Answer
    from kgreason.pipeline.changes import Change
    from kgreason.pipeline.comparison import compare
    from kgreason.pipeline.findings import Claim, Finding, Suggestion, Suspect
    from kgreason.pipeline.fitting import fit
    from kgreason.pipeline.mining import mine
    from kgreason.pipeline.reasoner import Reasoner, editing, load
    from kgreason.pipeline.reasons import Reason
    from kgreason.pipeline.results import Results
    from kgreason.pipeline.sources import open_graph

__all__ = [
    "Answer",
    "Change",
    "Claim",
    "Finding",
    "Reason",
    "Reasoner",
    "Results",
    "Suggestion",
    "Suspect",
    "compare",
    "editing",
    "fit",
    "load",
    "mine",
    "open_graph",
]

__getattr__, __dir__ = on_first_use(
    __name__,
    "answers",
    "changes",
    "findings",
    "reasons",
    "results",
    "sources",
    "reasoner",
    "mining",
    "fitting",
    "comparison",
)
