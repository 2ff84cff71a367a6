"""The graph, its index, and the network that rules make of it."""

from kgreason.data.fact_index import FactIndex, Span
from kgreason.data.graph import KnowledgeGraph, NamedTriple
from kgreason.data.growth import grow
from kgreason.data.network import GroundedNetwork
from kgreason.data.queries import Queries
from kgreason.data.split import hold_out, validation_sample
from kgreason.data.type_filter import TypeFilter

__all__ = [
    "FactIndex",
    "GroundedNetwork",
    "KnowledgeGraph",
    "NamedTriple",
    "Queries",
    "Span",
    "TypeFilter",
    "grow",
    "hold_out",
    "validation_sample",
]
