"""A trained model with its names and its evidence."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike
from typing import Literal

import torch

from kgreason.data import FactIndex, KnowledgeGraph, NamedTriple, Queries, TypeFilter
from kgreason.errors import InputError, unknown_name
from kgreason.evaluation import (
    Evaluator,
    HeldOutPrecision,
    Interpretability,
    Metrics,
    PathScorer,
    interpretability,
    is_one_to_many,
)
from kgreason.io import NamedQuery, clean_name, read_triples
from kgreason.io.text import StrPath
from kgreason.logic import Atom, Proof, Rule
from kgreason.models import LinkPredictor, Teacher
from kgreason.models.students import Student
from kgreason.models.walker import Walker
from kgreason.nn import RuleConv
from kgreason.pipeline import folder, serial
from kgreason.pipeline.answers import Answer, answer_batch
from kgreason.pipeline.settings import open_device
from kgreason.pipeline.sources import GraphSource, open_graph
from kgreason.training import Epoch

logger = logging.getLogger(__name__)

_QUERIES_AT_ONCE = 64
_CARDINALITIES = ("1-to-1", "1-to-n")
_SPLITS = {"test": "test split", "valid": "validation split"}


class Reasoner:
    """Answers queries by name. `kgreason.fit` and `kgreason.load` return one.

    Attributes:
        graph: the graph as it was split for training, or the one given to `with_graph`.
        trained_on: always the former.
        model: reasons from the training split alone.
        history: the loss and the validation MRR of each epoch of the model.
    """

    def __init__(
        self, graph: KnowledgeGraph, model: LinkPredictor, history: Sequence[Epoch] = ()
    ) -> None:
        self.history = list(history)
        self.graph = graph
        self.model = model.eval()
        self.trained_on = graph

    @property
    def name(self) -> str:
        return serial.model_name(self.model)

    @property
    def teacher(self) -> Teacher | None:
        """A student's or a walker's teacher, or the model itself if it is an embedding model."""
        if isinstance(self.model, Student | Walker):
            return self.model.teacher
        return self.model if isinstance(self.model, Teacher) else None

    @cached_property
    def evidence(self) -> KnowledgeGraph:
        """What answers rest on: the training split, and any facts that `fit` itself held out."""
        return self.graph.with_borrowed_facts()

    def ask(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        proofs: int = 1,
        fallback: bool = False,
    ) -> list[Answer]:
        """The best answers that the evidence does not have yet, best first.

        With both `head` and `tail`, the answer is about that one triple, known or not.

        Args:
            proofs: the most proofs for each answer.
            fallback: fill the list up with the teacher's guesses, which have no proof.
        """
        if relation is None:
            raise InputError("a query needs a relation")
        (answers,) = self.ask_all(
            [(head, relation, tail)], top=top, proofs=proofs, fallback=fallback
        )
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
    ) -> Iterator[list[Answer] | InputError]:
        """One result for each of `queries`, in order: its answers, or why it cannot be asked."""
        if top < 1 or proofs < 0:
            raise InputError("top must be at least 1, and proofs at least 0")
        teacher = self.teacher if fallback and self.model.gives_proofs else None
        if fallback and self.teacher is None:
            raise InputError(
                "there is no teacher to fall back on: none was trained or saved, "
                "or it lacks these entities"
            )
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            encoded = [self._encode(query) for query in queries[start : start + _QUERIES_AT_ONCE]]
            rows = [ids for ids in encoded if isinstance(ids, tuple)]
            found: Iterator[list[Answer]] = iter(())
            if rows:
                batch = Queries(*self.graph.edge_index.new_tensor(rows).T.contiguous())
                model, index = self._answering
                found = iter(
                    answer_batch(model, index, batch, top=top, proofs=proofs, fallback=teacher)
                )
            yield from (next(found) if isinstance(ids, tuple) else ids for ids in encoded)

    def evaluate(
        self,
        facts: StrPath | Iterable[NamedTriple] | None = None,
        *,
        split: Literal["valid", "test"] | None = None,
        tail_only: bool = False,
        relations: str | None = None,
    ) -> Metrics:
        """The metrics on `facts` (a file or named triples), or else on a held-out `split`.

        The default split is the test facts or, if there are none, the validation facts.
        `relations` keeps only the facts of "1-to-1" or of "1-to-n" relations.
        """
        graph, triples, model, subject = self._test(facts, split, relations)
        teacher = self.teacher if self.model.gives_proofs else None
        metrics = Evaluator(graph, triples, tail_only=tail_only).evaluate(model, teacher)
        return dataclasses.replace(metrics, protocol=f"{subject}: {metrics.protocol}")

    def interpretability(
        self,
        facts: StrPath | Iterable[NamedTriple] | None = None,
        *,
        split: Literal["valid", "test"] | None = None,
        relations: str | None = None,
        scorer: PathScorer | None = None,
    ) -> Interpretability:
        """PR, LI and GI of the tails of the facts that `evaluate` would use.

        The default `scorer` is the precision of a proof's rule on all held-out facts.
        """
        graph, triples, model, _ = self._test(facts, split, relations)
        held_out = torch.cat([graph.valid_triples, graph.test_triples, triples])
        return interpretability(model, graph, triples, scorer or HeldOutPrecision(graph, held_out))

    def score_path(self, fact: NamedTriple, path: Sequence[NamedTriple]) -> Proof:
        """A walker's proof of `fact` by the facts `path`, in order from the end that is known."""
        model, index = self._answering
        if not isinstance(model, Walker):
            raise InputError(f"{self.name} is not a walker: it cannot score a path")
        atoms: list[Atom] = []
        for triple in (fact, *path):
            if isinstance(ids := self._encode(triple), InputError):
                raise ids
            if isinstance(ids, list):
                raise InputError(f"{Atom(*triple)} has a name that is not in the evidence")
            if atoms and index.lookup(*index.triples.new_tensor(ids[:3])[:, None]) < 0:
                raise InputError(f"{Atom(*triple)} is not in the evidence")
            atoms.append(self.graph.atom(*ids[:3]))
        steps = tuple(Proof(atom, "fact", 1.0) for atom in atoms[1:])
        return model.score_path(Proof(atoms[0], "path", 0.0, children=steps))

    def rules(self) -> list[tuple[Rule, dict[str, float]]]:
        """Each rule of a student, with what its layer learned about it."""
        if not isinstance(self.model, Student):
            raise InputError(f"{self.name} is not a student: it has no rules")
        learned = {name: values.tolist() for name, values in self.model.layer.learned().items()}
        return [
            (rule, {name: values[number] for name, values in learned.items()})
            for number, rule in enumerate(self.model.rules)
        ]

    def with_graph(self, source: GraphSource) -> "Reasoner":
        """The same weights, with the facts of another graph in place of the evidence."""
        other, ours = open_graph(source).with_borrowed_facts(), self.graph
        relations, entities = self._ids
        splits = [other.named(t) for t in (other.triples, other.valid_triples, other.test_triples)]
        usable = [fact for fact in splits[0] if fact[1] in relations]
        if not usable:
            raise InputError("that graph has none of the model's relations")
        if left_out := len(splits[0]) - len(usable):
            logger.warning("left out %d facts whose relation the model does not know", left_out)
        new = sorted({name for head, _, tail in usable for name in (head, tail)} - entities.keys())
        if new and not self.model.inductive:
            raise InputError(
                f"this {self.name} has no embedding for {len(new)} new entities, such as {new[0]!r}"
            )
        graph = KnowledgeGraph.from_triples(
            usable,
            *splits[1:],
            types=other.types_by_name() or ours.types_by_name(),
            entity_names=() if new else ours.entity_names,
            relation_names=ours.relation_names,
        ).to(ours.device)
        graph = TypeFilter.carry_over(ours, graph)
        moved = Reasoner(graph, self.model.with_evidence(graph), self.history)
        moved.trained_on = self.trained_on
        return moved

    def save(self, path: StrPath) -> None:
        """Writes to the folder `path`, atomically. Other files there are left alone."""
        if self.trained_on is not self.graph:  # The folder could not say what it was trained on.
            raise InputError("save the reasoner before `with_graph`, and call that after loading")
        folder.write(path, serial.dump(self.graph, self.model, self.history))

    @cached_property
    def _answering(self) -> tuple[LinkPredictor, FactIndex]:
        model = (
            self.model.with_evidence(self.evidence) if self.graph.borrowed_splits else self.model
        )
        return model.eval(), FactIndex.from_graph(self.evidence)

    @cached_property
    def _ids(self) -> tuple[dict[str, int], dict[str, int]]:
        return self.graph.relation_ids(), self.graph.entity_ids()

    def _encode(self, query: NamedQuery) -> tuple[int, int, int, int] | list[Answer] | InputError:
        """A row of `Queries`; or no answers, for a name that only held-out facts have."""
        head, relation, tail = query
        if head is None and tail is None:
            return InputError("a query needs a head or a tail")
        (relations, entities), ids = self._ids, []
        for kind, name, known, unseen in (
            ("relation", relation, relations, self.graph.unseen_relations),
            ("entity", head, entities, self.graph.unseen_entities),
            ("entity", tail, entities, self.graph.unseen_entities),
        ):
            if name is not None and name not in known:
                name = clean_name(str(name))
                if name in unseen:
                    return []
                if name not in known:
                    return unknown_name(kind, name, known)
            ids.append(-1 if name is None else known[name])
        rel, source, target = ids
        return (target, rel + len(relations), -1, -1) if head is None else (source, rel, target, -1)

    def _test(
        self,
        facts: StrPath | Iterable[NamedTriple] | None,
        split: str | None,
        relations: str | None,
    ) -> tuple[KnowledgeGraph, torch.Tensor, LinkPredictor, str]:
        """The evidence, the facts `[n, 3]` to ask about, the model to ask, and a name for them."""
        if facts is not None:
            named = read_triples(facts) if isinstance(facts, str | PathLike) else facts
            graph, triples = self._unknown_facts(named)
            subject, model = "given facts", self._answering[0]
        else:
            split = split or ("test" if len(self.graph.test_triples) else "valid")
            if split not in _SPLITS:
                raise unknown_name("split", split, _SPLITS)
            triples = self.graph[f"{split}_triples"]
            # A fact that is evidence for answers must not be evidence for its own test.
            borrowed = split in self.graph.borrowed_splits
            subject = _SPLITS[split] + " held out by fit" * borrowed
            graph, model = (
                (self.graph, self.model) if borrowed else (self.evidence, self._answering[0])
            )
        if self.trained_on is not self.graph:
            triples = self._never_trained_on(graph, triples)
        if relations is not None:
            if relations.lower() not in _CARDINALITIES:
                raise unknown_name("kind of relation", relations, _CARDINALITIES)
            kept = is_one_to_many(graph, triples) == (relations.lower() == "1-to-n")
            if not kept.any():
                raise InputError(f"none of these facts has a {relations} relation")
            triples, subject = triples[kept], f"{subject}, {relations.lower()} relations"
        return graph, triples, model, subject

    def _unknown_facts(self, facts: Iterable[NamedTriple]) -> tuple[KnowledgeGraph, torch.Tensor]:
        """The evidence with the names of `facts`, and the ids `[n, 3]` of those that it lacks."""
        graph, triples = self.evidence.encode(facts)
        is_new = ~graph.contains(triples)
        if not is_new.any():
            raise InputError("all of these facts are in the evidence, so none can be scored")
        if known := int((~is_new).sum()):
            logger.warning("%d of these facts are in the evidence and are not scored", known)
        if len(strange := triples[~graph.can_score(triples)]):
            logger.warning(
                "%d of these facts have a name that is not in the evidence, such as %s; "
                "they count, but cannot be predicted",
                *(len(strange), graph.named(strange[:1])[0]),
            )
        return graph, triples[is_new]

    def _never_trained_on(self, graph: KnowledgeGraph, triples: torch.Tensor) -> torch.Tensor:
        """Those of `triples` `[n, 3]`, in the ids of `graph`, that can test the model."""
        trained = set(self.trained_on.named(self.trained_on.triples))
        fresh = triples.new_tensor([fact not in trained for fact in graph.named(triples)]).bool()
        if seen := int((~fresh).sum()):
            logger.warning("the model was trained on %d of these facts; they are not scored", seen)
        return triples[fresh]


def load(
    path: StrPath,
    *,
    device: str | torch.device = "cpu",
    layer: type[RuleConv] | None = None,
    teacher: Teacher | None = None,
) -> Reasoner:
    """Opens a saved reasoner. A folder holds no code, so classes of your own are passed in.

    Args:
        layer: the student's layer, if it is not one of the package's.
        teacher: the student's teacher, if it was an adapter and the student reads or assumes
            anything from it.
    """
    target = open_device(device)
    return Reasoner(*serial.restore(folder.read(path), str(path), target, layer, teacher))
