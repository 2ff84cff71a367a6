"""Reasoning layers: PyG modules over the graph's edges, or over a `GroundedNetwork`."""

from kgreason.nn.contextual import ContextualConv
from kgreason.nn.dcr import DCRConv
from kgreason.nn.gated import GatedConv
from kgreason.nn.nbf import NBFConv
from kgreason.nn.neural_lp import NeuralLPConv
from kgreason.nn.path_conv import PathConv, Senders
from kgreason.nn.relational import RelationalConv
from kgreason.nn.rule_conv import Hop, RuleConv
from kgreason.nn.rule_linear import RuleLinear
from kgreason.nn.tnorm import TNORMS, TNormName

__all__ = [
    "TNORMS",
    "ContextualConv",
    "DCRConv",
    "GatedConv",
    "Hop",
    "NBFConv",
    "NeuralLPConv",
    "PathConv",
    "RelationalConv",
    "RuleConv",
    "RuleLinear",
    "Senders",
    "TNormName",
]
