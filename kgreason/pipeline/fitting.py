"""The main job: from a graph to a trained reasoner."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from kgreason.data import KnowledgeGraph, hold_out
from kgreason.data.mirrors import report_mirrors
from kgreason.errors import InputError
from kgreason.io import ReadOptions
from kgreason.io.atomic import check_writable
from kgreason.io.text import StrPath
from kgreason.logic import Rule
from kgreason.models.kge import EmbeddingModel
from kgreason.models.registry import Model, ModelSource, find_model
from kgreason.models.teacher import teacher_of
from kgreason.pipeline import folder
from kgreason.pipeline.curation import without_struck
from kgreason.pipeline.inheritance import saved_source, starting_facts
from kgreason.pipeline.manifest import has_manifest
from kgreason.pipeline.model_choice import first_to_take, models_to_try
from kgreason.pipeline.reasoner import Reasoner
from kgreason.pipeline.recipe import recipe_of, repeated_settings
from kgreason.pipeline.rule_sources import RuleSource, open_rules
from kgreason.pipeline.run import Fitting
from kgreason.pipeline.schedule import Schedule
from kgreason.pipeline.settings import Config, gather_settings, open_device
from kgreason.pipeline.sources import DEMO, GraphSource, built_in_name
from kgreason.pipeline.statements import Statements
from kgreason.pipeline.teachers import (
    NO_TEACHER,
    TeacherChoice,
    TeacherSource,
    TrainedTeacher,
    open_teacher,
)
from kgreason.training import Journal, join_processes
from kgreason.training.budget import now, shared
from kgreason.utils import processes

logger = logging.getLogger(__name__)


def fit(
    graph: GraphSource = DEMO,
    *,
    model: ModelSource | None = None,
    options: Mapping[str, Any] | None = None,
    teacher: TeacherSource | None = None,
    rules: RuleSource | None = None,
    max_rules: int | None = None,
    negatives: Statements | None = None,
    reward: Callable[..., torch.Tensor] | None = None,
    preset: str | None = None,
    time: float | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    config: Config | None = None,
    reading: ReadOptions | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    force: bool = False,
    progress: bool = True,
) -> Reasoner:
    """Trains a reasoner. A graph with no validation facts is split first.

    Args:
        graph: a benchmark's name, a file, a folder or a graph in memory; by default a generated
            family graph. A saved reasoner brings its decisions and its given rules, and also its
            settings unless `model`, `options`, `preset` or `config` is given.
        model: a model's name, a `LinkPredictor` subclass, or the class of a layer.
        options: the settings of that model, and of its layer.
        teacher: an embedding model's name or class, or one that is trained already: a `Teacher`,
            a `Reasoner` or a saved reasoner's folder. "none" trains none.
        rules: a rule file, a list of rules, "published" or "mined" (the usual default).
        max_rules: distil the teacher into at most this many rules; the model is then the additive
            student unless another is named.
        negatives: facts that are known to be false, as a file, a data frame or triples.
        reward: a walker's reward, in place of the binary or soft one.
        preset: a named group of settings, such as "paper".
        time: about how many seconds to take, in place of the `epochs` and `patience` settings.
        config: a TOML file, or a mapping with the same content. The other arguments win over it.
        reading: how to read `graph`, and files of labels and types.
        out: a folder for the checkpoints, the logs and then the saved reasoner.
        resume: go on from the checkpoints that the same call left in `out`.
        force: replace a reasoner in `out` even if it is of another graph, or has added facts,
            and forget its decisions.
    """
    started = now()
    if out is not None:
        check_writable(Path(out), out)
    elif resume:
        raise InputError("resume needs `out`, the folder with the checkpoints")
    with ExitStack() as stack:
        writes = out is not None and processes.is_first()
        if out is not None and writes and has_manifest(out):  # It may be the graph too.
            stack.enter_context(folder.locked(out))
        saved = saved_source(graph)
        recipe = saved.recipe if saved else {}
        if all(own is None for own in (model, options, preset, config)):
            config = repeated_settings(recipe)
        if max_rules is not None:
            options = {**(options or {}), "max_rules": max_rules}
        chosen, its_teacher = None if model is None else find_model(model), open_teacher(teacher)
        own = [one for one in (its_teacher, chosen) if isinstance(one, Model)]
        flags = {"preset": preset, "time": time, "seed": seed, "device": device and str(device)}
        settings = gather_settings(config, own, options, **flags)
        named = chosen or (find_model(settings.model) if settings.model else None)
        target = join_processes(open_device(settings.device, graph))
        rules = settings.rules if rules is None else rules
        kept_rules = list(map(Rule.from_json, recipe.get("rules") or ())) if rules is None else []
        if kept_rules and (named is None or "rules" in named.cls.takes):
            logger.info("the %d given rules apply again; --rules mined drops them", len(kept_rules))
            rules = kept_rules
        given = {
            "teacher": None if its_teacher == NO_TEACHER else its_teacher,
            "rules": rules,
            "max_rules": max_rules,
            "reward": reward,
        }
        candidates = models_to_try(named, settings, [k for k, v in given.items() if v is not None])
        if its_teacher is None and any("teacher" in one.cls.takes for one in candidates):
            its_teacher = open_teacher(settings.teacher)

        facts = starting_facts(graph, saved, reading, negatives, None if force else out)
        data = _split(facts.graph.clone().to(target), its_teacher, settings.seed)
        schedule = Schedule(data, settings.time, shared(started)) if settings.time else None
        # Rules come first: a fault in them should not wait for the teacher's training.
        theory = None
        if any("rules" in one.cls.takes for one in candidates):
            theory = open_rules(rules, graph, data, settings.distinct)
        chosen = first_to_take(theory, candidates, data)
        recipe = recipe_of(settings, named, its_teacher, theory or kept_rules)
        facts = replace(facts, graph=data, recipe=recipe)
        own_options, journal = settings.options_of(chosen), None
        if out is not None:
            if writes:
                stack.enter_context(folder.locked(out))
            facts = facts.replacing(out, force=force)
            journal = stack.enter_context(Journal(Path(out), resume=resume))
        run = Fitting(
            model=chosen,
            graph=data,
            options=own_options,
            settings=settings,
            chosen_teacher=its_teacher,
            rules=theory,
            reward=reward,
            benchmark=built_in_name(graph),
            journal=journal,
            progress=progress,
            deadline=schedule.end if schedule else None,
            schedule=schedule,
        )
        trained = run.build()
        section = EmbeddingModel.section
        if settings.sections.get(section) and not (
            teacher_of(trained) or section in run.other_sections
        ):
            logger.warning("%s has no teacher here, so [%s] does not apply", chosen.name, section)
        in_use = without_struck(trained, facts.struck)
        sample = {"sample": schedule.sample(in_use)} if schedule else {}
        calibration = facts.calibration_of(in_use, **sample)
        if calibration is not None:
            logger.info(
                "the probabilities assume that the graph lacks about %.0f%% of the true facts",
                100 * calibration.missing,
            )
        reasoner = Reasoner(facts, trained, run.history, run.teacher_history, calibration)
        if out is not None and writes:
            reasoner.save(out, force=force)
    if schedule:
        schedule.report()
    return reasoner


def _split(graph: KnowledgeGraph, teacher: TeacherChoice, seed: int) -> KnowledgeGraph:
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
    report_mirrors(graph)
    return graph
