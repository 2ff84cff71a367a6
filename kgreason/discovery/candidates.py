"""The best new answers of queries."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data import FactIndex, Queries
from kgreason.models import LinkPredictor
from kgreason.ops import segment_cumsum, take
from kgreason.ops.ranks import require_numbers, strike


class Candidates(NamedTuple):
    """Answers, sorted by query and then best first. Each field is `[n]`.

    Attributes:
        score: in [0, 1]; an embedding model's is the probability that it was calibrated to give.
        shown: the score that the user sees, which is another for a model that gives points.
    """

    row: Tensor
    entity: Tensor
    score: Tensor
    shown: Tensor

    @property
    def place(self) -> Tensor:
        """`[n]`: 1 for the first answer of a query, 2 for its second, and so on."""
        return segment_cumsum(torch.ones_like(self.row), self.row)

    def where(self, mask: Tensor) -> Self:
        return type(self)(*take(mask.nonzero()[:, 0], *self))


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
    if not scores.is_sparse:
        kept = scores >= scores.topk(min(top, scores.size(1))).values[:, -1:]
        asked = queries.tail.clamp(min=0)
        kept.scatter_(1, asked[:, None], True)
        row, entity = (kept & (scores > -torch.inf)).nonzero().unbind(1)
        row, entity, score = best_first(row, entity, scores[row, entity])
    else:
        row, entity, score = best_first(scores.indices()[0], scores.indices()[1], scores.values())
    shown = model.shown_scores(score)
    found = Candidates(row, entity, model.beliefs(row, shown, len(scores))[0], shown)
    return found.where((found.place <= top) | (entity == queries.tail[row]))


def unproved_guesses(
    guesser: LinkPredictor, index: FactIndex, queries: Queries, proved: Candidates, top: int
) -> Candidates:
    """The guesser's `best_candidates` that are neither in `index` nor `proved`."""
    row, entity = index.neighbors(queries.head, queries.rel)
    skip = torch.cat([row, proved.row]), torch.cat([entity, proved.entity])
    return best_candidates(guesser, queries, skip, top)


def best_first(row: Tensor, entity: Tensor, score: Tensor) -> list[Tensor]:
    """The cells, each argument `[n]`, that score above −inf, by row and then best first."""
    order = (score > -torch.inf).nonzero()[:, 0]
    order = order[score[order].argsort(descending=True, stable=True)]
    return take(order[row[order].argsort(stable=True)], row, entity, score.double())
