"""Building and training each kind of model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from kgreason.data import KnowledgeGraph, RuleBank, facts_like_validation
from kgreason.discovery import Calibration
from kgreason.logic import Rule
from kgreason.mining import measured, mine_bank, mine_rules
from kgreason.models import LinkPredictor, Teacher
from kgreason.models.additive import AdditiveStudent
from kgreason.models.kge import EMBEDDING_MODELS, EmbeddingOptions
from kgreason.models.students import Student
from kgreason.models.teacher import teacher_of
from kgreason.models.walker import VARIANTS, Reward, Walker
from kgreason.nn import RuleConv
from kgreason.pipeline.reasoner import Reasoner
from kgreason.pipeline.serial import model_name
from kgreason.pipeline.settings import Settings
from kgreason.pipeline.teachers import TrainedTeacher
from kgreason.training import Epoch, Journal, train

logger = logging.getLogger(__name__)

_MOST_RULES_TO_CHAIN = 100
_QUERIES_OF_A_FALLBACK = 12_000_000
_NO_RULE = "no rule was found, so nothing can be proved; the graph needs more facts"


@dataclass
class Stages:
    """The stages of one run on the split `graph`. Each starts from the run's seed."""

    graph: KnowledgeGraph
    settings: Settings
    journal: Journal | None
    progress: bool
    _histories: dict[LinkPredictor | None, list[Epoch]] = field(default_factory=dict)

    def teacher(self, source: str | TrainedTeacher, **defaults: Any) -> Teacher:
        if isinstance(source, TrainedTeacher):
            if self.settings.embedding:
                logger.warning(
                    "the teacher is trained already, so the embedding settings do not apply"
                )
            return source.for_graph(self.graph)
        options = defaults | self.settings.embedding
        with self._seeded():
            self._train(model := EMBEDDING_MODELS[source](self.graph, **options))
        return model

    def student(
        self, theory: list[Rule] | None, layer: type[RuleConv], teacher: str | TrainedTeacher
    ) -> Student:
        """`theory` is None for mined rules."""
        graph, settings = self.graph, self.settings
        options = {"seed": settings.seed}
        if theory is None:
            theory = mine_rules(graph, seed=settings.seed, **settings.mining)
        elif "hops" not in settings.student and _should_chain(theory, settings):
            logger.info("proofs may nest two rules deep; [student] hops = 1 is much faster")
            options["hops"] = 2
        if not theory:
            logger.warning(_NO_RULE)
        trained = self.teacher(teacher)
        with self._seeded():
            student = Student(graph, theory, trained, layer, **(options | settings.student))
            if theory:
                self._train(student)
        return student

    def additive(
        self, rules: RuleBank | None, teacher: str | TrainedTeacher | None
    ) -> AdditiveStudent:
        """`rules` is None for mined ones, of which only the useful stay."""
        graph, settings = self.graph, self.settings
        facts = facts_like_validation(graph, settings.seed)
        if rules is None:
            bank = mine_bank(graph, facts=facts, seed=settings.seed, **settings.mining)
        else:  # A file's own figures may have seen the facts that are held out here.
            bank = measured(rules, graph, settings.seed)
        trained = None if teacher is None else self.teacher(teacher, **self._fallback_schedule())
        with self._seeded():
            student = AdditiveStudent(graph, bank, trained, facts=facts, **settings.additive)
            if bank.size:
                self._train(student)
        pruned = student if rules else student.pruned()
        self._histories[pruned] = self._histories.pop(student, [])
        if pruned.rules.size == 0:
            logger.warning(_NO_RULE)
        return pruned

    def walker(
        self,
        variant: str,
        defaults: dict[str, Any],
        reward: Reward | None,
        teacher: str | TrainedTeacher,
    ) -> Walker:
        options = defaults | VARIANTS[variant] | self.settings.walker | {"variant": variant}
        wanted = Walker.resolve(self.graph, **options)
        needs_teacher = (wanted.soft_reward and reward is None) or (
            wanted.reads_vectors and wanted.vectors == "teacher"
        )
        trained = embeddings = None
        if needs_teacher or isinstance(teacher, TrainedTeacher):
            trained = self.teacher(teacher)
        if wanted.reads_vectors and wanted.vectors == "transe":
            embeddings = self.teacher("transe")
        with self._seeded():
            walker = Walker(self.graph, trained, embeddings=embeddings, reward=reward, **options)
            self._train(walker)
        return walker

    def reasoner(self, model: LinkPredictor) -> Reasoner:
        teacher = teacher_of(model) if model.gives_proofs else None
        histories = [self._histories.get(trained, []) for trained in (model, teacher)]
        calibration = Calibration.fit(model.eval(), teacher, self.graph)
        return Reasoner(self.graph, model, histories[0], histories[1], calibration)

    def _fallback_schedule(self) -> dict[str, int]:
        """A teacher that teaches nothing is not worth hours on a large graph."""
        epochs = max(_QUERIES_OF_A_FALLBACK // (2 * self.graph.num_edges), 1)
        if (
            self.settings.additive.get("teacher_share")
            or epochs >= EmbeddingOptions.checked({}).epochs
        ):
            return {}
        return {"epochs": epochs}

    def _train(self, model: LinkPredictor) -> None:
        self._histories[model] = train(
            model, self.graph, name=model_name(model), progress=self.progress, journal=self.journal
        )

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Leaves the caller's random state as it was."""
        device = self.graph.device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(self.settings.seed)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index or 0].manual_seed(self.settings.seed)
            yield


def _should_chain(theory: list[Rule], settings: Settings) -> bool:
    """A small theory is meant to be chained, unless it was mined: a miner finds chains itself."""
    mined = 0 if settings.distinct else sum(rule.looks_mined for rule in theory)
    return 2 * mined < len(theory) <= _MOST_RULES_TO_CHAIN
