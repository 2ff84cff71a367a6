"""The graph, its index, and the network that rules make of it."""

from kgreason.data.edited import EditedGraph, shrink
from kgreason.data.encoding import NamedTriple
from kgreason.data.fact_index import FactIndex, Span
from kgreason.data.graph import KnowledgeGraph
from kgreason.data.network import GroundedNetwork
from kgreason.data.queries import Queries
from kgreason.data.rule_bank import MAX_CHAIN, RuleBank, reversed_chains
from kgreason.data.split import facts_like_validation, hold_out, validation_sample
from kgreason.data.triples import is_among, pair_keys
from kgreason.data.type_filter import TypeFilter
from kgreason.ops.prefix_tree import FREE, OTHER, SELF
from kgreason.ops.walks import Adjacency, Floats, Ints

__all__ = [
    "FREE",
    "MAX_CHAIN",
    "OTHER",
    "SELF",
    "Adjacency",
    "EditedGraph",
    "FactIndex",
    "Floats",
    "GroundedNetwork",
    "Ints",
    "KnowledgeGraph",
    "NamedTriple",
    "Queries",
    "RuleBank",
    "Span",
    "TypeFilter",
    "facts_like_validation",
    "hold_out",
    "is_among",
    "pair_keys",
    "reversed_chains",
    "shrink",
    "validation_sample",
]
