"""The best new answers of queries by name, with their probabilities and proofs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, NamedTriple, Queries
from kgreason.discovery import Candidates, best_candidates, unproved_guesses
from kgreason.discovery.judge import Judge
from kgreason.logic import Atom, Proof
from kgreason.models import LinkPredictor
from kgreason.pipeline.reasons import Reason, find_reasons
from kgreason.pipeline.results import Result, Results
from kgreason.pipeline.vocabulary import Vocabulary
from kgreason.utils.precision import scoring

# For each of some answers.
_Proofs = list[list[Proof]]
_Reasons = list[list[Reason]]


@dataclass(frozen=True)
class Answer(Result):
    """An entity that completes a query.

    Attributes:
        score: higher is better: the points of a model that adds its proofs up, or else a number
            in [0, 1]. A fallback has the guesser's probability less 1, and less again if a proved
            answer is below 0, which puts it after every proved answer. A known fact scores what it
            would if it were hidden, but at least 1, and no less than any new answer to its query.
        probability: that its `fact` is true. None if the model had no validation facts to learn
            that from, or if it was not asked for.
        proofs: best first; an embedding model gives none.
        fallback: a guess, usually the teacher's, which the model could not prove.
        labels: what to display for the names in this answer.
        known: the evidence has this fact already.
        reasons: one for each proof by a rule or a path, if they were asked for.
    """

    COLUMNS = ("probability", "score", "proof", "known", "fallback")

    entity: str
    score: float
    probability: float | None
    proofs: list[Proof]
    fallback: bool = False
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    known: bool = False
    fact: NamedTriple = field(default=("", "", ""), repr=False, compare=False)
    reasons: Sequence[Reason] = field(default=(), repr=False, compare=False)

    @property
    def label(self) -> str:
        return self.labels.get(self.entity, self.entity)

    @property
    def remainder(self) -> float | None:
        """The points of an additive score that belong to rules whose proofs are not listed."""
        if not self.proofs or not self.proofs[0].adds_up:
            return None
        shown = [*self.proofs, self.proofs[0].context]
        return round(self.score - sum(proof.score for proof in shown if proof), 5) + 0.0

    def to_json(self) -> dict[str, Any]:
        data = {"entity": self.entity, "score": self.score, "probability": self.probability}
        label = {"label": self.label} if self.entity in self.labels else {}
        mark = {name: True for name in ("fallback", "known") if getattr(self, name)}
        rest = {} if self.remainder is None else {"remainder": self.remainder}
        return data | label | {"proofs": [proof.to_json() for proof in self.proofs]} | rest | mark


class Detail(NamedTuple):
    """What to work out for a result.

    Attributes:
        proofs: the most to give.
        reasons: one for each proof.
        against: a finding's objections.
        probabilities: those of answers, each of which costs a query from its other end.
    """

    proofs: int = 1
    reasons: bool = False
    against: bool = True
    probabilities: bool = True


@dataclass(frozen=True)
class Answerer:
    """A `model` on the `evidence`, with that evidence's `index` and `names`."""

    model: LinkPredictor
    evidence: KnowledgeGraph
    index: FactIndex
    judge: Judge
    names: Vocabulary

    @property
    def labels(self) -> Mapping[str, str]:
        return self.names.labels

    @scoring()
    def __call__(
        self, queries: Queries, top: int, detail: Detail, fallback: LinkPredictor | None = None
    ) -> list[Results[Answer]]:
        """Each query's best answers that are neither in the evidence nor known to be false.

        A query whose `tail` is not −1 asks about that answer alone, whatever is known of it.
        """
        proved, proofs = self._proved(queries, top, detail.proofs)
        found = _wanted(queries, proved)
        asked = queries.select(found.row)._replace(tail=found.entity)
        explained = self.explain(asked, found.shown, detail, proofs)
        rows, answers = found.row.tolist(), self._answers(asked, found.shown, detail, explained)
        if fallback is not None:
            room = top - found.row.bincount(minlength=len(queries.head))
            row, asked, score = self._guesses(fallback, queries, proved, top, room)
            rows += row.tolist()
            answers += self._answers(asked, score, detail, fallback=True)
        if (queries.tail >= 0).any():
            row, score = self._known(queries, proved)
            rows += row.tolist()
            answers += self._answers(queries.select(row), score, detail, known=True)
        results: list[Results[Answer]] = [Results() for _ in range(len(queries.head))]
        for number, answer in zip(rows, answers, strict=True):
            results[number].append(answer)
        return results

    def probabilities(self, triples: Tensor) -> list[float | None]:
        """That each of `triples` `[n, 3]` is true."""
        if self.judge.calibration is None or len(triples) == 0:
            return [None] * len(triples)
        return self.judge.probability(triples, self.judge.assessor(triples)).tolist()

    @scoring()
    def explain(
        self, queries: Queries, score: Tensor, detail: Detail, proofs: _Proofs | None = None
    ) -> tuple[_Proofs, _Reasons]:
        """The proofs and the reasons of each query's `tail`, which has the `score` `[n]`.

        Args:
            proofs: if they were found already.
        """
        if proofs is None and detail.proofs and len(score):
            proofs = self.model.explain(*queries[:3], queries.hidden, top=detail.proofs)
        proofs = proofs or [[] for _ in range(len(score))]
        if not detail.reasons:
            return proofs, [[] for _ in proofs]
        columns = score.tolist(), (queries.rel >= self.index.num_relations).tolist()
        return proofs, find_reasons(
            self.model, self.index, self.judge, self.names, proofs, *columns
        )

    def _proved(self, queries: Queries, top: int, proofs: int) -> tuple[Candidates, _Proofs | None]:
        """The `best_candidates`, and their proofs if the model finds them on the way."""
        head, rel = queries[:2]
        known, false = self.index.neighbors(head, rel), self._false(queries)
        skip = torch.cat([known[0], false[0]]), torch.cat([known[1], false[1]])
        may_prove = proofs > 0 and bool((queries.tail < 0).all())
        if may_prove and (best := self.model.best_proved(head, rel, skip, top, proofs)):
            return Candidates.of(self.model, *best[:3], len(head)), best.proofs
        return best_candidates(self.model, queries, skip, top), None

    def _false(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """The rows and entities `[m]` of the false answers of those `queries` that have no tail."""
        row, entity = self.judge.assessor.false.neighbors(queries.head, queries.rel)
        is_open = queries.tail[row] < 0
        return row[is_open], entity[is_open]

    def _guesses(
        self, guesser: LinkPredictor, queries: Queries, proved: Candidates, top: int, room: Tensor
    ) -> tuple[Tensor, Queries, Tensor]:
        """The rows, answers and scores `[n]` of up to `room` `[batch]` guesses for each query."""
        most = top + len(self._false(queries)[0])
        found = _wanted(queries, unproved_guesses(guesser, self.index, queries, proved, most))
        head, rel, tail, _ = queries.select(found.row)
        is_false = self.judge.assessor.false.lookup(head, rel, found.entity) >= 0
        found = found.where(~is_false | (tail >= 0))
        row, entity, belief, _ = found.where(found.place <= room[found.row])
        lowest = proved.shown.new_zeros(len(room))
        lowest.scatter_reduce_(0, proved.row, proved.shown, "amin")
        return row, queries.select(row)._replace(tail=entity), belief - 1 + lowest[row]

    def _known(self, queries: Queries, proved: Candidates) -> tuple[Tensor, Tensor]:
        """The rows `[n]` whose `tail` is in the evidence, and their scores `[n]`."""
        head, rel, tail, _ = queries
        fact = self.index.lookup(head, rel, tail.clamp(min=0)).masked_fill(tail < 0, -1)
        scores = proved.shown.new_ones(len(head))
        if len(rows := (fact >= 0).nonzero()[:, 0]):
            known = queries.select(rows)._replace(hide=fact[rows])
            others = self.index.neighbors(known.head, known.rel, known.hide)
            hidden = best_candidates(self.model, known, others, 1)
            scores.scatter_reduce_(0, proved.row, proved.shown, "amax")
            scores.scatter_reduce_(0, rows[hidden.row], hidden.shown, "amax")
        return rows, scores[rows]

    def _answers(
        self,
        asked: Queries,
        score: Tensor,
        detail: Detail,
        explained: tuple[_Proofs, _Reasons] | None = None,
        *,
        fallback: bool = False,
        known: bool = False,
    ) -> list[Answer]:
        """The `tail` of each of `asked`, which has the `score` `[n]`, by name."""
        triples = self.index.as_stored(*asked[:3])
        facts, labels = self.evidence.named(triples), self.labels
        proofs, reasons = explained or self.explain(asked, score, Detail(0))
        if known and detail.proofs:
            proofs = [[Proof(Atom(*fact), "fact", 1.0)] for fact in facts]
        chances = self.probabilities(triples) if detail.probabilities else [None] * len(facts)
        ends = 2 * (asked.rel < self.index.num_relations)
        return [
            Answer(fact[end], points, chance, own, fallback, labels, known, fact, why)
            for end, points, chance, own, fact, why in zip(
                ends.tolist(), score.tolist(), chances, proofs, facts, reasons, strict=True
            )
        ]


def _wanted(queries: Queries, found: Candidates) -> Candidates:
    """Of a query that has a `tail`, that answer alone."""
    tail = queries.tail[found.row]
    return found.where((tail < 0) | (tail == found.entity))
