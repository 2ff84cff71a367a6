"""A teacher that was trained before `fit`, and must not be tested on what it has seen."""

import copy
import os
from dataclasses import dataclass

import torch

from kgreason.data import KnowledgeGraph, hold_out
from kgreason.errors import InputError, unknown_name
from kgreason.io.text import StrPath
from kgreason.models import Teacher
from kgreason.models.kge import EMBEDDING_MODELS
from kgreason.pipeline import folder, serial
from kgreason.pipeline.reasoner import Reasoner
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
        if not teacher.is_calibrated:
            calibrate(teacher, graph)
        return teacher

    def _graph_like(self, ours: KnowledgeGraph) -> KnowledgeGraph:
        theirs = self.graph
        if (theirs.entity_names, theirs.relation_names) != (ours.entity_names, ours.relation_names):
            raise InputError("the teacher was trained on a graph with other entities or relations")
        return theirs.clone().to(ours.device)


def open_teacher(source: StrPath | Teacher | Reasoner) -> str | TrainedTeacher:
    """The name of an embedding model that is still to be trained, or else the trained teacher."""
    if isinstance(source, str) and source in EMBEDDING_MODELS:
        return source
    if isinstance(source, str | os.PathLike):
        if not os.path.exists(source):
            raise unknown_name("teacher or folder", str(source), EMBEDDING_MODELS)
        parts, cpu = folder.read(source), torch.device("cpu")
        source = Reasoner(*serial.restore(parts, str(source), cpu, None, None, teacher_only=True))
    if isinstance(source, Teacher):
        return TrainedTeacher(source, source.graph)
    if not isinstance(source, Reasoner):
        raise InputError(f"a {type(source).__name__} is no teacher; wrap it in an adapter")
    if source.teacher is None:
        raise InputError("that reasoner has no teacher")
    return TrainedTeacher(source.teacher, source.trained_on)
