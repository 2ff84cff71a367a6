"""From rules and queries to a grounded Markov network."""

from kgreason.grounding.grounder import BYTES_OF_A_ROW, Assume, Grounder
from kgreason.grounding.plan import runnable_rules

__all__ = ["BYTES_OF_A_ROW", "Assume", "Grounder", "runnable_rules"]
