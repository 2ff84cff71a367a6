"""The best new answers of queries by name, with their probabilities and proofs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from kgreason.data import FactIndex, Queries
from kgreason.discovery import Calibration, Candidates, Curve, best_candidates, unproved_guesses
from kgreason.display import Displayed
from kgreason.logic import Proof
from kgreason.models import LinkPredictor

_Result = TypeVar("_Result")


class Results(list[_Result], Displayed):
    """A list of answers or findings, which a notebook displays as drawings."""

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Results(found) if isinstance(key, slice) else found


@dataclass(frozen=True)
class Answer(Displayed):
    """An entity that completes a query.

    Attributes:
        score: higher is better: an additive student's points, or else a number in [0, 1]. A
            fallback has the teacher's probability less 1, and less again if a proved answer is
            below 0, which puts it after every proved answer. A known fact scores what it would if
            it were hidden, but at least 1, and no less than any new answer to its query.
        probability: that the answer is true, given that the query lacks an answer. None if the
            model had no validation facts to learn that from.
        proofs: best first; an embedding model gives none.
        fallback: a guess, usually the teacher's, which the model could not prove.
        labels: what to display for the names in this answer.
        known: the evidence has this fact already.
    """

    entity: str
    score: float
    probability: float | None
    proofs: list[Proof]
    fallback: bool = False
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    known: bool = False

    @property
    def label(self) -> str:
        return self.labels.get(self.entity, self.entity)

    @property
    def remainder(self) -> float | None:
        """The points of an additive score that belong to rules whose proofs are not listed."""
        if not self.proofs or self.proofs[0].tally is None:
            return None
        shown = [*self.proofs, self.proofs[0].context]
        return round(self.score - sum(proof.score for proof in shown if proof), 5) + 0.0

    def to_json(self) -> dict[str, Any]:
        data = {"entity": self.entity, "score": self.score, "probability": self.probability}
        label = {"label": self.label} if self.entity in self.labels else {}
        mark = {name: True for name in ("fallback", "known") if getattr(self, name)}
        rest = {} if self.remainder is None else {"remainder": self.remainder}
        return data | label | {"proofs": [proof.to_json() for proof in self.proofs]} | rest | mark


@dataclass(frozen=True)
class Answerer:
    """A `model` on the evidence, with that evidence's `index`."""

    model: LinkPredictor
    index: FactIndex
    calibration: Calibration | None
    labels: Mapping[str, str]

    @torch.no_grad()
    def __call__(
        self, queries: Queries, *, top: int, proofs: int, fallback: LinkPredictor | None = None
    ) -> list[list[Answer]]:
        """Each query's best answers that are not in the evidence.

        A query whose `tail` is not −1 asks about that answer alone, whether it is known or not.
        """
        (head, rel, tail, _), graph, curves = queries, self.model.graph, self.calibration
        answers: list[list[Answer]] = [Results() for _ in range(len(head))]

        def append(found: Candidates, curve: Curve | None, *, guessed: bool) -> None:
            found = found.where((tail[found.row] < 0) | (tail[found.row] == found.entity))
            chances = curve(found).tolist() if curve else [None] * len(found.row)
            trees = self.explain(
                queries.select(found.row)._replace(tail=found.entity), proofs * (not guessed)
            )
            ids = found.row, found.entity, found.score - 1 if guessed else found.shown
            columns = *(column.tolist() for column in ids), chances, trees
            for row, entity, score, chance, its_proofs in zip(*columns, strict=True):
                if len(answers[row]) < top:
                    name, score = graph.entity_names[entity], score + lowest[row] * guessed
                    answers[row].append(
                        Answer(name, score, chance, its_proofs, guessed, self.labels)
                    )

        proved = best_candidates(self.model, queries, self.index.neighbors(head, rel), top)
        floor = proved.shown.new_zeros(len(head))
        lowest = floor.scatter_reduce_(0, proved.row, proved.shown, "amin").tolist()
        append(proved, curves.answers if curves else None, guessed=False)
        if fallback is not None:
            guesses = unproved_guesses(fallback, self.index, queries, proved, top)
            append(guesses, curves.guesses if curves else None, guessed=True)
        fact = self.index.lookup(head, rel, tail.clamp(min=0)).masked_fill(tail < 0, -1)
        if len(rows := (fact >= 0).nonzero()[:, 0]):
            known = queries.select(rows)._replace(hide=fact[rows])
            others = self.index.neighbors(known.head, known.rel, known.hide)
            hidden = best_candidates(self.model, known, others, 1)
            scores = torch.ones_like(floor).scatter_reduce_(0, proved.row, proved.shown, "amax")
            scores.scatter_reduce_(0, rows[hidden.row], hidden.shown, "amax")
            for row in rows.tolist():
                proof = Proof(graph.atom(*self.index.triples[fact[row]].tolist()), "fact", 1.0)
                name, score = graph.entity_names[int(tail[row])], float(scores[row])
                answers[row][:] = [
                    Answer(name, score, 1.0, [proof][:proofs], labels=self.labels, known=True)
                ]
        return answers

    def explain(self, queries: Queries, top: int) -> list[list[Proof]]:
        """Up to `top` proofs of each query's `tail`."""
        if top == 0 or len(queries.head) == 0:
            return [[] for _ in range(len(queries.head))]
        return self.model.explain(*queries[:3], queries.hidden, top=top)
