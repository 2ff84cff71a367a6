"""A trained model with its names and its evidence."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import torch

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, NamedTriple, Queries
from kgreason.defaults import SUGGESTION_BUDGET
from kgreason.discovery import search
from kgreason.discovery.calibration import Calibration
from kgreason.discovery.judge import Judge
from kgreason.discovery.reliability import Reliability, measure_reliability
from kgreason.errors import InputError
from kgreason.evaluation import (
    FAITHFULNESS_FACTS,
    Faithfulness,
    Interpretability,
    Metrics,
    PathScorer,
)
from kgreason.io import NamedQuery, ReadOptions, read_triples
from kgreason.io.text import StrPath
from kgreason.logic import Atom, Proof, Rule
from kgreason.models import LinkPredictor, Teacher
from kgreason.models.registry import ModelSource
from kgreason.models.teacher import teacher_of
from kgreason.pipeline import findings, folder, serial
from kgreason.pipeline.answers import Answer, Answerer, Detail
from kgreason.pipeline.curation import Curated
from kgreason.pipeline.held_out import EvaluationSet
from kgreason.pipeline.manifest import read_manifest
from kgreason.pipeline.other_graph import in_terms_of
from kgreason.pipeline.results import Results
from kgreason.pipeline.saving import AbsentTeacher, Folders
from kgreason.pipeline.settings import open_device
from kgreason.pipeline.sources import GraphSource, open_graph
from kgreason.pipeline.statements import Statements, open_rows
from kgreason.pipeline.stored import StoredFacts
from kgreason.training import Epoch, join_processes
from kgreason.utils.precision import scoring

logger = logging.getLogger(__name__)

Facts = StrPath | Iterable[NamedTriple]
Split = Literal["valid", "test"]

_MOST_ANSWERS, _MOST_PROOFS = 10**9, 10**6
# Queries are asked in batches of about so many answers. Reasons are slow, so they get the fewest.
_ANSWERS_AT_ONCE, _FEWEST_QUERIES = 2048, 64


class Reasoner(Curated):
    """Answers queries by name. `kgreason.fit` and `kgreason.load` return one.

    Attributes:
        graph: the graph as it was split for training, or the one given to `with_graph`.
        trained_on: the graph as it was split for training, also after `with_graph`.
        history, teacher_history: the loss and the validation MRR of each epoch of the model, and
            of a teacher that was trained for it.
        evidence: what answers rest on: the training split, any facts that `fit` itself held out,
            and every change by `add`, `remove` and `review`.
    """

    def __init__(
        self,
        graph: KnowledgeGraph | StoredFacts,
        model: LinkPredictor,
        history: Sequence[Epoch] = (),
        teacher_history: Sequence[Epoch] = (),
        calibration: Calibration | None = None,
    ) -> None:
        super().__init__(graph if isinstance(graph, StoredFacts) else StoredFacts(graph), model)
        self.history, self.teacher_history = list(history), list(teacher_history)
        self.trained_on, self._calibration = self.graph, calibration
        self._needs_calibration = False
        self._folders = Folders()
        self._absent_teacher: AbsentTeacher | None = None

    @property
    def teacher(self) -> Teacher | None:
        """The model's teacher, or the model itself if it is an embedding model."""
        return teacher_of(self.model)

    @property
    def calibration(self) -> Calibration | None:
        """It turns scores into probabilities."""
        if self._needs_calibration:
            self._calibration = self._facts.calibration_of(self.model)
            self._needs_calibration = False
        return self._calibration

    def ask(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        proofs: int = 1,
        fallback: bool = False,
        reasons: bool = False,
        probabilities: bool = True,
    ) -> Results[Answer]:
        """The best answers that the evidence does not have yet, best first.

        With both `head` and `tail`, the answer is about that one triple, known or not.

        Args:
            proofs: the most proofs for each answer.
            fallback: fill the list up with guesses, which have no proof.
            reasons: also work out each proof's record, share and counterfactual.
            probabilities: without them, it saves one query for each answer.
        """
        if relation is None:
            raise InputError("a query needs a relation")
        detail = {"fallback": fallback, "reasons": reasons, "probabilities": probabilities}
        (answers,) = self.ask_all([(head, relation, tail)], top=top, proofs=proofs, **detail)
        if isinstance(answers, InputError):
            raise answers
        return answers

    def ask_all(
        self,
        queries: Sequence[NamedQuery],
        *,
        top: int = 10,
        proofs: int = 1,
        fallback: bool = False,
        reasons: bool = False,
        probabilities: bool = True,
    ) -> Iterator[Results[Answer] | InputError]:
        """One result for each of `queries`, in order: its answers, or why it cannot be asked."""
        _check_counts(top, proofs)
        guesser = self._answerer.model.guesser if fallback else None
        if fallback and guesser is None and self.model.gives_proofs:
            cause = self._absent_teacher and f"pass {self._absent_teacher.name} to kgreason.load"
            raise InputError(f"there is no teacher to fall back on: {cause or 'none was trained'}")
        detail = Detail(proofs, reasons, probabilities=probabilities)
        dense = fallback or not self.model.gives_proofs
        size = max(0 if reasons else _ANSWERS_AT_ONCE // top, _FEWEST_QUERIES)
        size = min(size, memory.queries_at_once(self.evidence.num_entities, dense=dense))
        for start in range(0, len(queries), size):
            encoded = [self._encode(query) for query in queries[start : start + size]]
            rows = [ids for ids in encoded if isinstance(ids, tuple)]
            found: Iterator[Results[Answer]] = iter(())
            if rows:
                batch = Queries(*self.graph.edge_index.new_tensor(rows).T.contiguous())
                found = iter(self._answerer(batch, top, detail, guesser))
            yield from (
                next(found) if isinstance(ids, tuple) else ids or Results() for ids in encoded
            )

    def suggest(
        self,
        relation: str | None = None,
        *,
        top: int = 20,
        proofs: int = 1,
        reasons: bool = False,
        budget: int = SUGGESTION_BUDGET,
        progress: bool = True,
    ) -> Results[findings.Suggestion]:
        """The most probable missing facts of the whole graph, or of one `relation`.

        None is a held-out fact, or known to be false.

        Args:
            budget: the most queries to ask. A graph with more gets its likeliest ones asked.
        """
        _check_counts(top, proofs)
        if budget < 1:
            raise InputError("the budget must be at least 1")
        judge, number = self._answerer.judge, self._relation_id(relation)
        found = search.suggest(judge, relation=number, top=top, budget=budget, progress=progress)
        return findings.suggestions(self._answerer, found, Detail(proofs, reasons))

    def audit(
        self,
        relation: str | None = None,
        *,
        top: int = 20,
        proofs: int = 1,
        reasons: bool = False,
        progress: bool = True,
    ) -> Results[findings.Suspect]:
        """The least probable facts of the evidence, but for those that a review has accepted."""
        _check_counts(top, proofs)
        if not self.model.gives_proofs:
            raise InputError(
                f"{self.name} has learned its facts by heart and cannot judge one without it; "
                "fit a model that gives proofs"
            )
        judge, number = self._answerer.judge, self._relation_id(relation)
        vouched = self._vouched_for
        found = search.audit(judge, relation=number, top=top + len(vouched), progress=progress)
        is_open = [fact not in vouched for fact in self.evidence.named(found.triples)]
        found = found.select(found.triples.new_tensor(is_open).nonzero()[:top, 0])
        return findings.suspects(self._answerer, found, Detail(proofs, reasons))

    def check(
        self,
        claims: Statements,
        reading: ReadOptions | None = None,
        *,
        proofs: int = 1,
        reasons: bool = False,
    ) -> Results[findings.Claim]:
        """Judges each row of `claims`, in order: a file, a data frame, triples or results."""
        _check_counts(1, proofs)
        facts = [row.fact for row in open_rows(claims, reading, self._vocabulary)]
        return findings.claims(self._answerer, self._vocabulary, facts, Detail(proofs, reasons))

    def evaluate(
        self,
        facts: Facts | None = None,
        *,
        split: Split | None = None,
        tail_only: bool = False,
        relations: str | None = None,
    ) -> Metrics:
        """The metrics on `facts` (a file or named triples), or else on a held-out `split`.

        The default split is the test facts or, if there are none, the validation facts.
        `relations` keeps only the facts of "1-to-1" or of "1-to-n" relations.
        """
        return self._to_score(facts, split, relations).metrics(tail_only=tail_only)

    def reliability(
        self,
        facts: Facts | None = None,
        *,
        split: Split | None = None,
        relations: str | None = None,
    ) -> Reliability:
        """How well suggestions' probabilities hold, if the facts of `evaluate` were missing."""
        if self.calibration is None:
            raise InputError("this reasoner has no probabilities: it had no validation facts")
        asked = self._to_score(facts, split, relations)
        return measure_reliability(self._judge_for_testing(), asked.triples)

    def interpretability(
        self,
        facts: Facts | None = None,
        *,
        split: Split | None = None,
        relations: str | None = None,
        scorer: PathScorer | None = None,
    ) -> Interpretability:
        """PR, LI and GI of the tails of the facts that `evaluate` would use.

        The default `scorer` is the precision of a proof's rule on all held-out facts.
        """
        return self._to_score(facts, split, relations).interpretability(scorer)

    def faithfulness(
        self,
        facts: Facts | None = None,
        *,
        split: Split | None = None,
        relations: str | None = None,
        sample: int = FAITHFULNESS_FACTS,
    ) -> Faithfulness:
        """Whether the proofs are the real reasons, on a `sample` of the facts of `evaluate`."""
        return self._to_score(facts, split, relations).faithfulness(sample)

    @scoring()
    def score_path(self, fact: NamedTriple, path: Sequence[NamedTriple]) -> Proof:
        """A walker's proof of `fact` by the facts `path`, in order from the end that is known."""
        model, index = self._answerer.model, self._answerer.index
        atoms: list[Atom] = []
        for triple in (fact, *path):
            if isinstance(ids := self._encode(triple), InputError):
                raise ids
            if ids is None:
                raise InputError(f"{Atom(*triple)} has a name that is not in the evidence")
            if atoms and index.lookup(*index.triples.new_tensor(ids[:3])[:, None]) < 0:
                raise InputError(f"{Atom(*triple)} is not in the evidence")
            atoms.append(self.evidence.atom(*ids[:3]))
        steps = tuple(Proof(atom, "fact", 1.0) for atom in atoms[1:])
        return model.score_path(Proof(atoms[0], "path", 0.0, children=steps))

    def rules(self, relation: str | None = None) -> list[tuple[Rule, dict[str, float]]]:
        """The rules, or those for `relation`, most trusted first, with what was learned of each."""
        listed = self.model.learned(self._relation_id(relation))
        return sorted(
            listed, key=lambda own: (sum(own[1].values()), own[0].weight or 0), reverse=True
        )

    def with_graph(self, source: GraphSource, reading: ReadOptions | None = None) -> "Reasoner":
        """The same weights, with the facts of another graph in place of the evidence."""
        other = open_graph(source, reading).with_borrowed_facts()
        graph = in_terms_of(self.graph, other, self._check_new_entities)
        record = self.history, self.teacher_history, self.calibration
        facts = StoredFacts(graph, corrections=self._facts.corrections)
        moved = Reasoner(facts, self.model.with_evidence(graph), *record)
        moved.trained_on, moved._absent_teacher = self.trained_on, self._absent_teacher
        return moved

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Writes to the folder `path`, whole or not at all. Other files there are left alone.

        Args:
            force: replace a reasoner of another graph, one with decisions that this one lacks,
                or one that has changed since this one was loaded.
        """
        if self.trained_on is not self.graph:  # The folder could not say what it was trained on.
            raise InputError("save the reasoner before `with_graph`, and call that after loading")
        training = {
            "history": self.history,
            "teacher_history": self.teacher_history,
            "calibration": self.calibration and self.calibration.model_dump(),
        }
        parts = {"history.json": serial.as_json(training)}
        absent = self._absent_teacher
        parts |= absent.parts if absent else serial.dump_model(self._whole_model)
        self._folders, self._facts = self._folders.save(path, parts, self._facts, force)

    @cached_property
    def _answerer(self) -> Answerer:
        model = self.model
        if self.graph.borrowed_splits or self._facts.grown is not None:
            model = model.with_evidence(self.evidence).eval()
        judge = Judge(model, self.evidence, self.calibration, self._facts.corrections)
        index = FactIndex.from_graph(self.evidence)
        return Answerer(model, self.evidence, index, judge, self._vocabulary)

    def _relation_id(self, relation: str | None) -> int | None:
        return None if relation is None else self._vocabulary.relation_id(relation)

    def _encode(self, query: NamedQuery) -> tuple[int, int, int, int] | InputError | None:
        try:
            return self._vocabulary.encode(query)
        except InputError as error:
            return error

    def _to_score(
        self, facts: Facts | None, split: str | None, relations: str | None
    ) -> EvaluationSet:
        split = split or ("test" if len(self.graph.test_triples) else "valid")
        if facts is not None:
            named = read_triples(facts) if isinstance(facts, str | PathLike) else facts
            asked = EvaluationSet.of_facts(
                self._answerer.model, self.evidence, self._vocabulary.by_name(named)
            )
        elif split in self.graph.borrowed_splits:  # They are evidence, but not for their own test.
            held_out = self.graph[f"{split}_triples"]
            graph = self.graph.withdraw(held_out[~self.evidence.contains(held_out)])
            asked = EvaluationSet.of_split(self.model, graph, split)
        else:
            asked = EvaluationSet.of_split(self._answerer.model, self.evidence, split)
        if self.trained_on is not self.graph:
            asked = asked.without_facts_of(self.trained_on)
        return asked if relations is None else asked.of_cardinality(relations.lower())


def _check_counts(top: int, proofs: int) -> None:
    if not (1 <= top <= _MOST_ANSWERS and 0 <= proofs <= _MOST_PROOFS):
        raise InputError(
            f"top must be from 1 to {_MOST_ANSWERS:,}, and proofs from 0 to {_MOST_PROOFS:,}"
        )


def load(
    path: StrPath,
    *,
    device: str | torch.device = "cpu",
    model: ModelSource | None = None,
    layer: type[torch.nn.Module] | None = None,
    teacher: Teacher | type[Teacher] | None = None,
) -> Reasoner:
    """Opens a saved reasoner. A folder holds no code, so classes of your own are passed in.

    Args:
        model: the class that `fit` was given, if it is not one of the package's.
        layer: the class of the model's layer, where `model` does not say it.
        teacher: the teacher's class if it is your own, or the adapter of another library's model.
            A model that only learned from it answers without.
    """
    target = join_processes(open_device(device))
    parts, manifest = folder.read(path)
    with serial.naming(path):
        facts, training = StoredFacts.restore(parts, target), json.loads(parts["history.json"])
        restored, absent = serial.restore_model(parts, facts.graph, model, layer, teacher)
        reasoner = Reasoner(
            facts,
            restored,
            [Epoch(*epoch) for epoch in training["history"]],
            [Epoch(*epoch) for epoch in training["teacher_history"]],
            training.get("calibration") and Calibration.checked(training["calibration"]),
        )
    reasoner._folders = Folders.loaded(path, manifest)
    reasoner._needs_calibration = "calibration" not in training  # Format 1 has none.
    if absent:
        whole = {name: parts[name] for name in serial.MODEL_PARTS}
        reasoner._absent_teacher = AbsentTeacher(absent, whole)
    return reasoner


@contextmanager
def editing(path: StrPath, **arguments: Any) -> Iterator[Reasoner]:
    """Loads a reasoner, and saves it at the end of the block. Other writers wait meanwhile.

    Args:
        arguments: those of `load`.
    """
    read_manifest(path)  # A mistyped name must not make a folder.
    with folder.locked(path):
        yield (reasoner := load(path, **arguments))
        reasoner.save(path)
