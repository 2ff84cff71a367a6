"""The best new answers of queries."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FactIndex, Queries
from kgreason.models import LinkPredictor
from kgreason.ops import segment_cumsum, segment_sum, take
from kgreason.ops.ranks import require_numbers, score_of, strike

RIVALS = 10
"""An answer is judged beside this many of its query's best."""


class Candidates(NamedTuple):
    """Answers, sorted by query and then best first. Each field is `[n]`.

    Attributes:
        score: in [0, 1]; an embedding model's is the probability that it was calibrated to give.
        shown: the score that the user sees, which is another for an additive model.
        best, total: the highest score of the query, and the sum of its `RIVALS` highest, on the
            scale on which `score` is the answer's weight among them.
    """

    row: Tensor
    entity: Tensor
    score: Tensor
    best: Tensor
    total: Tensor
    shown: Tensor

    @property
    def place(self) -> Tensor:
        """`[n]`: 1 for the first answer of a query, 2 for its second, and so on."""
        return segment_cumsum(torch.ones_like(self.row), self.row)

    def where(self, mask: Tensor) -> Self:
        return type(self)(*take(mask.nonzero()[:, 0], *self))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def best_candidates(
    model: LinkPredictor, queries: Queries, skip: tuple[Tensor, Tensor], top: int
) -> Candidates:
    """Each query's `top` answers, with ties in the order of the ids, and its `tail` if it has one.

    Args:
        queries: a `tail` of −1 stands for none.
        skip: the rows and entities, both `[m]`, to leave out.
    """
    scores = strike(
        require_numbers(model.predict(queries.head, queries.rel, queries.hidden)), *skip
    )
    count = min(max(top, RIVALS), scores.size(1))
    if scores.is_sparse:
        (row, entity), score = scores.indices(), scores.values()
    else:
        kept = scores >= scores.topk(count).values[:, -1:]
        asked = queries.tail.clamp(min=0)
        kept.scatter_(1, asked[:, None], (score_of(scores, asked) > -torch.inf)[:, None])
        row, entity = kept.nonzero().unbind(1)
        score = scores[row, entity]
    order = (score > -torch.inf).nonzero()[:, 0]
    order = order[score[order].argsort(descending=True, stable=True)]
    row, entity, score = take(order[row[order].argsort(stable=True)], row, entity, score.double())
    shown = model.shown_scores(score)
    score, weight = model.beliefs(row, shown, len(scores))
    place, scale = segment_cumsum(torch.ones_like(row), row), score / weight.clamp(min=1e-300)
    best, total = (
        segment_sum(weight * (place <= k), row, len(scores))[row] * scale.where(score != weight, 1)
        for k in (1, RIVALS)
    )
    wanted = (place <= min(top, count)) | (entity == queries.tail[row])
    return Candidates(row, entity, score, best, total, shown).where(wanted)


def new_candidates(
    model: LinkPredictor, index: FactIndex, queries: Queries, top: int, *, dense: bool = False
) -> Iterator[tuple[Queries, Candidates]]:
    """Batches of `queries`, each with its `best_candidates` that are not in `index`.

    Args:
        dense: the caller will score all entities for each batch, so batches must be small.
    """
    size = memory.queries_at_once(index.num_entities, dense=dense or not model.gives_proofs)
    for start in range(0, len(queries.head), size):
        batch = queries.select(slice(start, start + size))
        known = index.neighbors(batch.head, batch.rel, batch.hide)
        yield batch, best_candidates(model, batch, known, top)


def open_queries(head: Tensor, rel: Tensor) -> Queries:
    """The queries `head`, `rel` `[n]`, with no answer in mind and nothing hidden."""
    nothing = torch.full_like(head, -1)
    return Queries(head, rel, nothing, nothing)
