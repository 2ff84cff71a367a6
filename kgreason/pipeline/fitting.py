"""The main job: a teacher, then a student over rules or a walker."""

import logging
from contextlib import nullcontext
from pathlib import Path

import torch

from kgreason.data import KnowledgeGraph, RuleBank, hold_out
from kgreason.errors import InputError, unknown_name
from kgreason.io import ReadOptions
from kgreason.io.text import StrPath
from kgreason.logic import Rule
from kgreason.mining import mine_rules
from kgreason.models import LinkPredictor, Teacher
from kgreason.models.additive import ADDITIVE
from kgreason.models.kge import EMBEDDING_MODELS
from kgreason.models.students import STUDENT_LAYERS
from kgreason.models.walker import BENCHMARK_SETTINGS, VARIANTS, Reward
from kgreason.nn import RuleConv
from kgreason.pipeline.additions import check_keeps_additions
from kgreason.pipeline.folder import check_destination
from kgreason.pipeline.reasoner import Reasoner
from kgreason.pipeline.rule_sources import RuleSource, open_rules
from kgreason.pipeline.settings import Config, Settings, gather_settings, open_device
from kgreason.pipeline.sources import (
    DEMO,
    GraphSource,
    built_in_name,
    open_graph,
)
from kgreason.pipeline.stages import Stages
from kgreason.pipeline.teachers import TrainedTeacher, open_teacher
from kgreason.training import Journal, join_processes
from kgreason.utils import processes

logger = logging.getLogger(__name__)

NO_TEACHER = "none"

_Model = str | type[RuleConv]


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
    reading: ReadOptions | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Reasoner:
    """Trains a reasoner. A graph with no validation facts is split first.

    Args:
        graph: a benchmark's name, a file, a folder or a graph in memory; by default a generated
            family graph.
        model: a model's name, or a `RuleConv` subclass to train as a student. The default is
            "additive", or "g-rcbm" for rules of other shapes and for `student` settings.
        teacher: an embedding model's name (by default "complex"), or one that is trained already:
            a `Teacher`, a `Reasoner` or a saved reasoner's folder. "none" trains none.
        rules: a rule file, a list of rules, "published" or "mined" (the usual default).
        reward: a walker's reward, in place of the binary or soft one.
        preset: a named group of settings, such as "paper".
        config: a TOML file, or a mapping with the same content. The other arguments win over it.
        reading: how to read `graph`, and files of labels and types.
        out: a folder for the checkpoints, the logs and then the saved reasoner.
        resume: go on from the checkpoints that the same call left in `out`.
    """
    if out is not None:
        check_destination(out)
    elif resume:
        raise InputError("resume needs `out`, the folder with the checkpoints")
    settings = gather_settings(
        config,
        model=model if isinstance(model, str) else None,
        preset=preset,
        seed=seed,
        device=None if device is None else str(device),
    )
    chosen = _checked_model(settings.model if model is None else model)
    target = join_processes(open_device(settings.device))
    rules, teacher = settings.rules if rules is None else rules, teacher or settings.teacher
    if reward is not None and chosen not in VARIANTS:
        raise InputError("only a walker, such as sce, takes a reward")
    if chosen in VARIANTS and rules is not None:
        raise InputError(f"{chosen} is a walker: it takes no rules")
    if chosen in EMBEDDING_MODELS and (
        rules is not None or teacher not in (None, settings.teacher)
    ):
        raise InputError(f"{chosen} is an embedding model: it takes no teacher or rules")
    tutor = None
    if chosen in EMBEDDING_MODELS or teacher != NO_TEACHER:
        tutor = open_teacher(str(chosen) if chosen in EMBEDDING_MODELS else teacher or "complex")

    data = _split(open_graph(graph, reading).clone().to(target), tutor, settings.seed)
    if out is not None:
        check_keeps_additions(out, data)
    # Rules come first: a fault in them should not wait for the teacher's training.
    theory = bank = None
    if chosen not in (*VARIANTS, *EMBEDDING_MODELS):
        theory = open_rules(rules, graph, data, settings.distinct)
        chosen, bank = _rule_model(chosen, theory, data, settings, tutor is not None)
    if tutor is None and (chosen != ADDITIVE or settings.additive.get("teacher_share")):
        raise InputError("only an additive student with no teacher_share can do without a teacher")
    with nullcontext() if out is None else Journal(Path(out), resume=resume) as journal:
        run = Stages(data, settings, journal, progress)
        if chosen == ADDITIVE or tutor is None:
            trained: LinkPredictor = run.additive(bank, tutor)
        elif chosen in VARIANTS:
            published = BENCHMARK_SETTINGS.get(built_in_name(graph) or "", {})
            trained = run.walker(str(chosen), published, reward, tutor)
        elif chosen in EMBEDDING_MODELS:
            trained = run.teacher(tutor)
        else:
            layer = chosen if isinstance(chosen, type) else STUDENT_LAYERS[str(chosen)]
            trained = run.student(theory, layer, tutor)
        reasoner = run.reasoner(trained)
        if out is not None and processes.rank() == 0:
            reasoner.save(out)
    return reasoner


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
    data = open_graph(graph).clone().to(join_processes(open_device(settings.device)))
    return mine_rules(data, seed=settings.seed, **(settings.mining | given))


def _checked_model(model: _Model | None) -> _Model | None:
    if model is None or (isinstance(model, type) and issubclass(model, RuleConv)):
        return model
    if not isinstance(model, str):
        given = model.__name__ if isinstance(model, type) else f"a {type(model).__name__} object"
        raise InputError(f"`model` must be a name or a subclass of RuleConv, not {given}")
    if model not in (names := [ADDITIVE, *STUDENT_LAYERS, *VARIANTS, *EMBEDDING_MODELS]):
        raise unknown_name("model", model, names)
    return model


def _rule_model(
    model: _Model | None,
    theory: list[Rule] | None,
    graph: KnowledgeGraph,
    settings: Settings,
    has_teacher: bool,
) -> tuple[_Model, RuleBank | None]:
    """The student to train and, if it is additive and `theory` is given, that as a bank."""
    if model is None and settings.student and not settings.additive:
        logger.info("training a g-rcbm, since there are [student] settings")
        model = "g-rcbm"
    if model not in (None, ADDITIVE) or theory is None:
        return model or ADDITIVE, None
    bank, others = RuleBank.from_rules(theory, graph)
    if not others:
        return ADDITIVE, bank
    fault = f"the additive student cannot count {len(others)} of the rules, such as {others[0]}"
    if model == ADDITIVE or not has_teacher:
        raise InputError(f"{fault} Its chains need distinct variables; a g-rcbm takes any rule")
    logger.info("training a g-rcbm, since %s", fault)
    return "g-rcbm", None


def _split(
    graph: KnowledgeGraph, teacher: str | TrainedTeacher | None, seed: int
) -> KnowledgeGraph:
    if graph.num_edges == 0:
        raise InputError("the graph has no facts")
    if len(graph.valid_triples) == 0 and not graph.borrowed_splits:
        splits = ["valid"] if len(graph.test_triples) else ["valid", "test"]
        split = teacher.hold_out if isinstance(teacher, TrainedTeacher) else hold_out
        graph = split(graph, splits, seed)
    logger.info(
        "%d entities, %d relations; %d facts for training, %d for validation, %d for testing",
        *(graph.num_entities, graph.num_relations, graph.num_edges),
        *(len(graph.valid_triples), len(graph.test_triples)),
    )
    return graph
