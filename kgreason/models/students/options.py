"""The settings of a student."""

from typing import Literal

from pydantic import Field, PositiveInt

from kgreason.models.base import MAX_WIDTH, TrainingOptions
from kgreason.nn import TNormName


class StudentOptions(TrainingOptions):
    """The settings of a student.

    Attributes:
        max_rules: distil the teacher into at most this many rules.
        hops: how deep proofs nest.
        assume: for each subgoal, how many of the teacher's best guesses may stand in for facts.
        assume_above: the least probability of such a guess.
        end_to_end: train the atom embeddings too, starting from the teacher's.
        budget: the most rows of one query in one join; see `Grounder`.
        tnorm, aggregation, update_embeddings, channels: see `RuleConv`.
    """

    epochs: PositiveInt = 20
    patience: PositiveInt | None = 3
    batch_size: int = Field(128, ge=4)
    epoch_size: int | None = Field(4096, ge=4)

    max_rules: PositiveInt | None = None
    hops: int = Field(1, ge=1, le=8)
    tnorm: TNormName = "godel"
    aggregation: Literal["max", "sum"] = "max"
    assume: int = Field(0, ge=0, le=1000)
    assume_above: float = Field(0.01, gt=0, le=1)
    channels: int = Field(16, ge=2, le=MAX_WIDTH)
    update_embeddings: bool = False
    end_to_end: bool = False
    budget: int = Field(100_000, ge=1, le=10**8)
    seed: int = 0
