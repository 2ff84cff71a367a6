"""From rules and queries to a grounded Markov network."""

from kgreason.grounding.grounder import Assume, Grounder
from kgreason.grounding.plan import obstacle, runnable_rules

__all__ = ["Assume", "Grounder", "obstacle", "runnable_rules"]
