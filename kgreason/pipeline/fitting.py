"""The main job: a teacher, then a student over rules or a walker."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch

from kgreason.data import KnowledgeGraph, hold_out
from kgreason.errors import InputError, unknown_name
from kgreason.io.text import StrPath
from kgreason.logic import Rule
from kgreason.mining import mine_rules
from kgreason.models import Teacher
from kgreason.models.kge import EMBEDDING_MODELS
from kgreason.models.students import STUDENT_LAYERS, Student
from kgreason.models.walker import BENCHMARK_SETTINGS, VARIANTS, Reward, Walker
from kgreason.nn import RuleConv
from kgreason.pipeline.reasoner import Reasoner
from kgreason.pipeline.settings import Config, Settings, gather_settings, open_device
from kgreason.pipeline.sources import (
    DEMO,
    GraphSource,
    RuleSource,
    built_in_name,
    open_graph,
    open_rules,
)
from kgreason.pipeline.teachers import TrainedTeacher, open_teacher
from kgreason.training import train

logger = logging.getLogger(__name__)

# A theory this small was written or picked by someone, and is meant to be chained.
_MOST_RULES_TO_CHAIN = 100


def fit(
    graph: GraphSource = DEMO,
    *,
    model: str | type[RuleConv] | None = None,
    teacher: StrPath | Teacher | Reasoner | None = None,
    rules: RuleSource | None = None,
    reward: Reward | None = None,
    preset: str | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    config: Config | None = None,
    progress: bool = True,
) -> Reasoner:
    """Trains a reasoner. A graph with no validation facts is split first.

    Args:
        graph: a benchmark's name, a file, a folder or a `KnowledgeGraph`; by default a generated
            family graph.
        model: a model's name (by default "g-rcbm"), or a `RuleConv` subclass to train as a student.
        teacher: an embedding model's name (by default "complex", but "conve" for a walker), or
            one that is trained already: a `Teacher`, a `Reasoner` or a saved reasoner's folder.
        rules: a rule file, a list of rules, "published" or "mined" (the usual default).
        reward: a walker's reward, in place of the binary or soft one.
        preset: a named group of settings, such as "paper".
        config: a TOML file, or a mapping with the same content. The other arguments win over it.
    """
    settings = gather_settings(
        config,
        model=model if isinstance(model, str) else None,
        preset=preset,
        seed=seed,
        device=None if device is None else str(device),
    )
    layer = _student_layer(settings.model if model is None else model)
    is_walker = layer is None and settings.model in VARIANTS
    target = open_device(settings.device)
    rules = settings.rules if rules is None else rules
    if reward is not None and not is_walker:
        raise InputError("only a walker, such as sce, takes a reward")
    if is_walker and rules is not None:
        raise InputError(f"{settings.model} is a walker: it takes no rules")
    tutor: str | TrainedTeacher = settings.model
    if layer or is_walker:
        tutor = open_teacher(teacher or settings.teacher or ("conve" if is_walker else "complex"))
    elif teacher is not None or rules is not None:
        raise InputError(f"{settings.model} is an embedding model: it takes no teacher or rules")

    data = _split(open_graph(graph).clone().to(target), tutor, settings.seed)
    if is_walker:
        options = BENCHMARK_SETTINGS.get(built_in_name(graph) or "", {})
        return _fit_walker(data, options, reward, tutor, settings, progress)
    if layer is None:
        return _fit_embedding(settings.model, data, settings, progress)
    # Rules come first: a fault in them should not wait for the teacher's training.
    theory = open_rules(rules, graph, data, settings.distinct)
    return _fit_student(data, theory, layer, tutor, settings, progress)


def mine(
    graph: GraphSource,
    *,
    seed: int | None = None,
    device: str | None = None,
    config: Config | None = None,
    **options: int | float | None,
) -> list[Rule]:
    """The rules of a graph's evidence; `options` that are not None win over `config`."""
    settings = gather_settings(config, seed=seed, device=device)
    given = {name: value for name, value in options.items() if value is not None}
    data = open_graph(graph).clone().to(open_device(settings.device))
    return mine_rules(data, seed=settings.seed, **(settings.mining | given))


def _fit_embedding(
    name: str, graph: KnowledgeGraph, settings: Settings, progress: bool
) -> Reasoner:
    with _seeded(settings.seed, graph.device):
        model = EMBEDDING_MODELS[name](graph, **settings.embedding)
        return Reasoner(graph, model, train(model, graph, name=name, progress=progress))


def _fit_student(
    graph: KnowledgeGraph,
    theory: list[Rule] | None,
    layer: type[RuleConv],
    teacher: str | TrainedTeacher,
    settings: Settings,
    progress: bool,
) -> Reasoner:
    options = {"seed": settings.seed}
    if theory is None:
        theory = mine_rules(graph, seed=settings.seed, **settings.mining)
    elif len(theory) <= _MOST_RULES_TO_CHAIN:
        options["hops"] = 2
    if not theory:
        logger.warning("no rule was found, so nothing can be proved; the graph needs more facts")
    trained = _teacher(teacher, graph, settings, progress)
    with _seeded(settings.seed, graph.device):
        student = Student(graph, theory, trained, layer, **(options | settings.student))
        reasoner = Reasoner(graph, student)
        if theory:
            reasoner.history = train(student, graph, name=reasoner.name, progress=progress)
    return reasoner


def _fit_walker(
    graph: KnowledgeGraph,
    defaults: dict[str, Any],
    reward: Reward | None,
    teacher: str | TrainedTeacher,
    settings: Settings,
    progress: bool,
) -> Reasoner:
    options = defaults | VARIANTS[settings.model] | settings.walker | {"variant": settings.model}
    wanted = Walker.resolve(graph, **options)
    needs_teacher = (wanted.soft_reward and reward is None) or (
        wanted.reads_vectors and wanted.vectors == "teacher"
    )
    trained = embeddings = None
    if needs_teacher or isinstance(teacher, TrainedTeacher):
        trained = _teacher(teacher, graph, settings, progress)
    if wanted.reads_vectors and wanted.vectors == "transe":
        embeddings = _teacher("transe", graph, settings, progress)
    with _seeded(settings.seed, graph.device):
        walker = Walker(graph, trained, embeddings=embeddings, reward=reward, **options)
        return Reasoner(graph, walker, train(walker, graph, name=settings.model, progress=progress))


def _student_layer(model: str | type[RuleConv]) -> type[RuleConv] | None:
    if isinstance(model, type) and issubclass(model, RuleConv):
        return model
    if not isinstance(model, str):
        given = model.__name__ if isinstance(model, type) else f"a {type(model).__name__} object"
        raise InputError(f"`model` must be a name or a subclass of RuleConv, not {given}")
    if model not in (names := [*STUDENT_LAYERS, *VARIANTS, *EMBEDDING_MODELS]):
        raise unknown_name("model", model, names)
    return STUDENT_LAYERS.get(model)


def _split(graph: KnowledgeGraph, teacher: str | TrainedTeacher, seed: int) -> KnowledgeGraph:
    if graph.num_edges == 0:
        raise InputError("the graph has no facts")
    if len(graph.valid_triples) == 0 and not graph.borrowed_splits:
        splits = ["valid"] if len(graph.test_triples) else ["valid", "test"]
        if isinstance(teacher, str):
            graph = hold_out(graph, splits, seed)
        else:
            graph = teacher.hold_out(graph, splits, seed)
    logger.info(
        "%d entities, %d relations; %d facts for training, %d for validation, %d for testing",
        *(graph.num_entities, graph.num_relations, graph.num_edges),
        *(len(graph.valid_triples), len(graph.test_triples)),
    )
    return graph


def _teacher(
    source: str | TrainedTeacher, graph: KnowledgeGraph, settings: Settings, progress: bool
) -> Teacher:
    if isinstance(source, TrainedTeacher):
        if settings.embedding:
            logger.warning("the teacher is trained already, so the embedding settings do not apply")
        return source.for_graph(graph)
    return cast(Teacher, _fit_embedding(source, graph, settings, progress).model)


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch for one stage, and leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
