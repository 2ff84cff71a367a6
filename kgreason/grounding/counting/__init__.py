"""Counts the groundings of a `RuleBank` for each query and answer, with no network built."""

from kgreason.grounding.counting.counter import Counter
from kgreason.grounding.counting.counts import Counts
from kgreason.grounding.counting.plan import Plan

__all__ = ["Counter", "Counts", "Plan"]
