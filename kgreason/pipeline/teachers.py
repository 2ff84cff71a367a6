"""A teacher that was trained before `fit`, and must not be tested on what it has seen."""

import copy
import json
import os
from dataclasses import dataclass

import torch

from kgreason.data import KnowledgeGraph, hold_out
from kgreason.errors import InputError, unknown_name
from kgreason.io.text import StrPath
from kgreason.models import Teacher
from kgreason.models.adapters import PathTeacher
from kgreason.models.paths import PathModel
from kgreason.models.registry import MODELS, TEACHERS, Model, find_model
from kgreason.models.teacher import DEFAULT_TEACHER, NO_TEACHER
from kgreason.pipeline import folder, serial
from kgreason.pipeline.reasoner import Reasoner, load
from kgreason.training import calibrate


@dataclass(frozen=True)
class TrainedTeacher:
    """`model`, and the `graph` that it was trained on, with any held-out facts."""

    model: Teacher
    graph: KnowledgeGraph

    def hold_out(self, graph: KnowledgeGraph, splits: list[str], seed: int) -> KnowledgeGraph:
        """Splits `graph` as the teacher's was split or, failing that, around what it has seen."""
        theirs = self._graph_like(graph)
        held_out = {f"{split}_triples": theirs[f"{split}_triples"] for split in splits}
        borrowed = torch.cat(list(held_out.values()))
        if theirs.borrowed_splits == splits and graph.contains(borrowed).all():
            evidence = graph.triples[~graph.replace(borrowed).contains(graph.triples)]
            return graph.replace(evidence, borrowed_splits=splits, **held_out)
        _, stopped_on = graph.encode(theirs.named(theirs.valid_triples))
        seen = theirs.replace(torch.cat([theirs.triples, stopped_on]))
        return hold_out(graph, splits, seed, trained_on=seen)

    def for_graph(self, graph: KnowledgeGraph) -> Teacher:
        """A calibrated copy of the teacher, on the device of the split `graph`."""
        held_out = torch.cat([graph.valid_triples, graph.test_triples])
        if leaked := int(self._graph_like(graph).contains(held_out).sum()):
            raise InputError(f"the teacher was trained on {leaked} of this graph's held-out facts")
        teacher = copy.deepcopy(self.model).to(graph.device)
        if teacher.reads_facts:  # Hidden facts have the ids of `graph`.
            teacher = teacher.with_evidence(graph)
        if not teacher.is_calibrated:
            calibrate(teacher, graph)
        return teacher

    def _graph_like(self, ours: KnowledgeGraph) -> KnowledgeGraph:
        theirs = self.graph
        if (theirs.entity_names, theirs.relation_names) != (ours.entity_names, ours.relation_names):
            raise InputError("the teacher was trained on a graph with other entities or relations")
        return theirs.clone().to(ours.device)


TeacherSource = StrPath | type[Teacher] | Teacher | Reasoner
# A model that is still to be trained, a trained one, `NO_TEACHER`, or None for the default.
TeacherChoice = Model | TrainedTeacher | str | None


def open_teacher(source: TeacherSource | None) -> TeacherChoice:
    networks = [name for name, model in MODELS.items() if issubclass(model.cls, PathModel)]
    if source is None or source == NO_TEACHER:
        return source and NO_TEACHER
    if isinstance(source, str) and source in TEACHERS:
        return TEACHERS[source]
    if isinstance(source, type) and issubclass(source, Teacher):
        return find_model(source)
    if isinstance(source, str | os.PathLike):
        if not os.path.exists(source):
            raise unknown_name("teacher or folder", str(source), TEACHERS)
        parts, _ = folder.read(source)
        with serial.naming(source):
            if json.loads(parts["model.json"])["model"]["name"] not in networks:
                graph = serial.restore_graph(parts)
                source = Reasoner(graph, serial.restore_teacher(parts, graph))
        source = source if isinstance(source, Reasoner) else load(source)
    if isinstance(source, Teacher):
        return TrainedTeacher(source, source.graph)
    if not isinstance(source, Reasoner):
        given = source.__name__ if isinstance(source, type) else type(source).__name__
        raise InputError(f"a {given} is no teacher; subclass Teacher, or wrap it in an adapter")
    if isinstance(source.model, PathModel):
        return TrainedTeacher(PathTeacher(source.model), source.trained_on)
    if source.teacher is None:
        raise InputError(
            "that reasoner has no teacher, or was saved without its teacher; "
            f"leave out --teacher, or name one to train, such as {DEFAULT_TEACHER}"
        )
    return TrainedTeacher(source.teacher, source.trained_on)
