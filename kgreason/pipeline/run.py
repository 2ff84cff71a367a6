"""One call of `fit`: it trains what a model's class asks for."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from kgreason.data import KnowledgeGraph
from kgreason.data.split import VALIDATION_FACTS
from kgreason.errors import InputError
from kgreason.logic import Rule
from kgreason.models import LinkPredictor
from kgreason.models.registry import MODELS, TEACHERS, Model, model_of
from kgreason.pipeline.schedule import Schedule, with_most_effort
from kgreason.pipeline.settings import Settings
from kgreason.pipeline.teachers import NO_TEACHER, TeacherChoice, TrainedTeacher
from kgreason.training import Epoch, Journal, calibrate, train
from kgreason.training.budget import now

logger = logging.getLogger(__name__)

# Shares of the time that is left.
_FOR_MINING, _FOR_A_TEACHER, _FOR_A_FALLBACK = 0.6, 0.3, 0.1


@dataclass
class Fitting:
    """The `kgreason.models.Run` of `model`. It and its teacher each start from the seed.

    Attributes:
        deadline: with a time limit, the time of `now` by which this run ends.
        schedule: then also what the run keeps back, unless its model only serves another.
        other_sections: those of the models that were trained to serve this one.
    """

    model: Model
    graph: KnowledgeGraph
    options: dict[str, Any]
    settings: Settings
    chosen_teacher: TeacherChoice
    rules: list[Rule] | None
    reward: Any
    benchmark: str | None
    journal: Journal | None
    progress: bool
    deadline: float | None
    schedule: Schedule | None
    history: list[Epoch] = field(default_factory=list, init=False)
    teacher_history: list[Epoch] = field(default_factory=list, init=False)
    other_sections: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self.layer, self.seed = self.model.layer, self.settings.seed
        self.time = self.settings.time
        self.mining, self.distinct = self.settings.mining, self.settings.distinct

    def build(self) -> LinkPredictor:
        with self._seeded():
            return self.model.cls.build(self).eval()

    def train(self, model: Any) -> Any:
        if not any(parameter.requires_grad for parameter in model.parameters()):
            facts = self.schedule.facts_to_calibrate(model) if self.schedule else VALIDATION_FACTS
            calibrate(model, self.graph, facts)
            return model
        reserve = self.schedule.reserve(model) if self.schedule else 0
        self.history = train(
            model,
            self.graph,
            time=None if self.deadline is None else max(self.deadline - reserve - now(), 0),
            name=model_of(model).name,
            progress=self.progress,
            journal=self.journal,
        )
        return model

    def teacher(self, default: str | None = None, *, required: bool = False, **options: Any) -> Any:
        chosen = self.chosen_teacher or (default and TEACHERS[default])
        if isinstance(chosen, TrainedTeacher):
            if self.settings.section_of(model_of(chosen.model)):
                section = chosen.model.section
                logger.warning("the teacher is trained already, so [%s] does not apply", section)
            return chosen.for_graph(self.graph)
        if isinstance(chosen, Model):
            run = self._run_of(chosen, options, _FOR_A_TEACHER if required else _FOR_A_FALLBACK)
            teacher, self.teacher_history = run.build(), run.history
            return teacher
        if required:
            hint = f"leave out --teacher {NO_TEACHER}" if chosen else "name one with --teacher"
            raise InputError(
                f"with these settings, {self.model.name} cannot do without a teacher; {hint}"
            )
        return None

    def another(self, name: str) -> Any:
        return self._run_of(MODELS[name], {}, _FOR_A_TEACHER).build()

    def seconds(self, share: float) -> float | None:
        kept = self.schedule.for_probabilities if self.schedule else 0
        return None if self.deadline is None else share * max(self.deadline - kept - now(), 0)

    def mined(self, mine: Callable[..., Any]) -> Any:
        if (seconds := self.seconds(_FOR_MINING)) is None or "effort" in self.mining:
            return mine(**self.mining)
        return with_most_effort(lambda effort: mine(**self.mining, effort=effort), seconds)

    def _run_of(self, model: Model, defaults: dict[str, Any], share: float) -> "Fitting":
        options = defaults | self.settings.section_of(model)
        self.other_sections.add(model.cls.section)
        seconds = self.seconds(share)
        deadline = None if seconds is None else now() + seconds
        return replace(
            self,
            model=model,
            options=options,
            chosen_teacher=None,
            rules=None,
            reward=None,
            deadline=deadline,
            schedule=None,
        )

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Leaves the caller's random state as it was."""
        device = self.graph.device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(self.seed)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index or 0].manual_seed(self.seed)
            yield
