"""The accuracy rewards. Any callable of the same form can take their place."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from kgreason.models.teacher import Teacher
from kgreason.models.walker.paths import Paths

Reward = Callable[[Paths, Tensor], Tensor]
"""Maps `n` paths and the right answers `[n]` to rewards: `[n]`, or `[n, steps]` for each step."""


def binary_reward(paths: Paths, answer: Tensor) -> Tensor:
    """1 for the right answer, and 0 for any other."""
    return (paths.end == answer).float()


@dataclass(frozen=True)
class SoftReward:
    """1 for the right answer, and the teacher's probability for any other.

    Attributes:
        hide: `[n]` or `[n, k]`, the facts that each path's query hides, from the teacher too.
    """

    teacher: Teacher
    hide: Tensor | None = None

    def __call__(self, paths: Paths, answer: Tensor) -> Tensor:
        belief = self.teacher.probability(paths.head, paths.rel, paths.end, self.hide)
        return belief.masked_fill(paths.end == answer, 1)
