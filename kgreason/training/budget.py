"""Training for a given time."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from kgreason.ops.clock import working_time
from kgreason.utils import processes

# Of the time, for each validation: where its figure decides something, and where it is only shown.
_SHARE_TO_DECIDE, _SHARE_TO_SHOW = 0.05, 0.005
_FEWEST_FACTS = 8
# After the last step come a validation and, for some models, a calibration that costs as much.
_VALIDATIONS_AT_THE_END = 1.5


def now() -> float:
    """The clock of process 0, so that all processes stop at the same step.

    It stands still during compiling, so that a first run gets as much done as a later one.
    """
    return shared(working_time())


def shared(moment: float) -> float:
    """The `moment` that process 0 gives."""
    return float(processes.from_the_first(torch.tensor(moment, dtype=torch.double, device="cpu")))


@dataclass
class Budget:
    """The `seconds` that a training may take, and those `spent`.

    Attributes:
        facts: how many validation facts there is time to rank after each epoch.
        validation: the seconds that this takes.
    """

    seconds: float
    spent: float = 0.0
    facts: int = 0
    validation: float = 0.0

    @property
    def progress(self) -> float:
        """The share of the time for steps that is spent."""
        for_steps = self.seconds - _VALIDATIONS_AT_THE_END * self.validation
        return self.spent / for_steps if self.spent < for_steps else 1.0

    def fit_validation(self, validate: Callable[[int], object], most: int, decides: bool) -> None:
        """Times `validate` on more and more facts, to see how many of the `most` it can take."""
        allowed = self.seconds * (_SHARE_TO_DECIDE if decides else _SHARE_TO_SHOW)
        size = min(_FEWEST_FACTS, most)
        validate(1)  # The first call builds tables.
        while True:
            start = now()
            validate(size)
            took = max(now() - start, 1e-6)
            if size == most or 8 * took > allowed:
                break
            size = min(4 * size, most)
        self.facts = min(max(int(size * allowed / took), _FEWEST_FACTS), most)
        self.validation = took * self.facts / size
