"""From rules and queries to a grounded Markov network, or to counts of their groundings."""

from kgreason.grounding.counter import Counter
from kgreason.grounding.grounder import BYTES_OF_A_ROW, Grounder
from kgreason.grounding.plan import runnable_rules

__all__ = ["BYTES_OF_A_ROW", "Counter", "Grounder", "runnable_rules"]
