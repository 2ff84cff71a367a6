"""From a model's scores to the best new answers, with their proofs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex, Queries
from kgreason.evaluation.ranks import require_numbers, strike
from kgreason.logic import Proof
from kgreason.models import LinkPredictor, Teacher
from kgreason.utils import segment_cumsum


@dataclass(frozen=True)
class Answer:
    """An entity that completes a query.

    Attributes:
        score: in [0, 1], higher is better. A fallback has the teacher's probability less 1, which
            puts it after every proved answer.
        proofs: best first; an embedding model gives none.
        fallback: the teacher's guess, which the model could not prove.
    """

    entity: str
    score: float
    proofs: list[Proof]
    fallback: bool = False

    def to_json(self) -> dict[str, Any]:
        proofs = [proof.to_json() for proof in self.proofs]
        mark = {"fallback": True} if self.fallback else {}
        return {"entity": self.entity, "score": self.score, "proofs": proofs} | mark


class _Entries(NamedTuple):
    """Cells of a score matrix, each field `[n]`."""

    row: Tensor
    entity: Tensor
    score: Tensor


@torch.no_grad()
def answer_batch(
    model: LinkPredictor,
    index: FactIndex,
    queries: Queries,
    *,
    top: int,
    proofs: int,
    fallback: Teacher | None,
) -> list[list[Answer]]:
    """Each query's best answers that are not in `index`.

    A query whose `tail` is not −1 asks about that answer alone, whether it is known or not.
    """
    head, rel, tail, _ = queries
    fact = index.lookup(head, rel, tail.clamp(min=0)).masked_fill(tail < 0, -1)
    known = index.neighbors(head, rel)
    found = _best(model, queries, known, top)
    trees: list[list[Proof]] = [[] for _ in range(len(found.row))]
    if proofs and len(found.row):
        trees = model.explain(head[found.row], rel[found.row], found.entity, top=proofs)

    graph = model.graph
    answers: list[list[Answer]] = [[] for _ in range(len(head))]
    for row, entity, score, its_proofs in zip(*(c.tolist() for c in found), trees, strict=True):
        answers[row].append(Answer(graph.entity_names[entity], score, its_proofs))
    if fallback is not None:
        listed = torch.cat([known[0], found.row]), torch.cat([known[1], found.entity])
        guesses = _best(fallback, queries, listed, top)
        for row, entity, score in zip(*(column.tolist() for column in guesses), strict=True):
            if len(answers[row]) < top:
                answers[row].append(Answer(graph.entity_names[entity], score - 1, [], True))
    for row in (fact >= 0).nonzero()[:, 0].tolist():
        proof = Proof(graph.atom(*index.triples[fact[row]].tolist()), "fact", 1.0)
        answers[row] = [Answer(graph.entity_names[int(tail[row])], 1.0, [proof][:proofs])]
    return answers


def _best(
    model: LinkPredictor, queries: Queries, skip: tuple[Tensor, Tensor], top: int
) -> _Entries:
    """Each row's `top` entries outside `skip`, best first, and ties in the order of the ids."""
    scores = strike(require_numbers(model.predict(queries.head, queries.rel)), *skip)
    if scores.is_sparse:
        (row, entity), score = scores.indices(), scores.values()
    else:
        floor = scores.topk(min(top, scores.size(1))).values[:, -1]
        asked = scores.gather(1, queries.tail.clamp(min=0)[:, None])[:, 0]
        floor = torch.where(queries.tail < 0, floor, asked)
        row, entity = (scores >= floor[:, None]).nonzero().unbind(1)
        score = scores[row, entity]
    wanted = queries.tail[row]
    order = ((score > -torch.inf) & ((wanted < 0) | (wanted == entity))).nonzero()[:, 0]
    order = order[score[order].argsort(descending=True, stable=True)]
    order = order[row[order].argsort(stable=True)]
    order = order[segment_cumsum(torch.ones_like(order), row[order]) <= min(top, scores.size(1))]
    score = score[order].double()
    if isinstance(model, Teacher):
        score = model.log_odds(score).sigmoid()
    return _Entries(row[order], entity[order], score)
