"""The miner's settings."""

import math

from pydantic import Field, PositiveInt

from kgreason.data import MAX_CHAIN
from kgreason.utils import Options

BUDGET = 20_000_000


class MiningOptions(Options):
    """The settings of the miner.

    Attributes:
        max_length: the most body atoms; by default the sparser the graph, the more.
        min_support: by default 2, but for `mine_bank` 1 in the chains of a rare relation.
        rules_per_relation: how many chains to keep for each head relation. `mine_rules` keeps as
            many other rules.
        constants: whether rules may name entities; by default all but the rules of a `Student` may.
        budget: the most steps with which to measure the rules that start with one relation. Past
            it, the measures are from a sample.
        min_confidence: for `mine_rules`, the least standard confidence.
        effort: scales the samples and the `budget`. A fit with a time limit lowers it if need be.
        walks: for `mine_bank`, how many walks a typical query may take, over all its chains.
    """

    max_length: int | None = Field(None, ge=1, le=MAX_CHAIN)
    min_support: PositiveInt | None = None
    rules_per_relation: PositiveInt | None = None
    constants: bool | None = None
    budget: int = Field(BUDGET, ge=1, le=10**10)
    min_confidence: float = Field(0.001, ge=0, le=1)
    walks: int = Field(150_000, ge=1, le=10**7)
    effort: float = Field(1.0, ge=0.001, le=1)

    @property
    def steps(self) -> int:
        return math.ceil(self.effort * self.budget)
