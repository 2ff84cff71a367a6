"""A graph in, a saved reasoner out."""

from kgreason.pipeline.answers import Answer
from kgreason.pipeline.findings import Finding, Suggestion, Suspect
from kgreason.pipeline.fitting import fit, mine
from kgreason.pipeline.folder import check_destination
from kgreason.pipeline.reasoner import Reasoner, load
from kgreason.pipeline.sources import open_graph

__all__ = [
    "Answer",
    "Finding",
    "Reasoner",
    "Suggestion",
    "Suspect",
    "check_destination",
    "fit",
    "load",
    "mine",
    "open_graph",
]
