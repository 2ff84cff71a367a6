"""The best new answers of queries."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data import FactIndex, Queries
from kgreason.models import LinkPredictor
from kgreason.ops import segment_cumsum, take
from kgreason.ops.ranks import require_numbers, strike
from kgreason.ops.selection import as_rows, best_in_groups
from kgreason.utils.precision import scoring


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

    @classmethod
    def of(
        cls, model: LinkPredictor, row: Tensor, entity: Tensor, score: Tensor, rows: int
    ) -> Self:
        """From the `score` `[n]` that `model` predicts for some answers of `rows` queries."""
        shown = model.shown_scores(score.double())
        return cls(row, entity, model.beliefs(row, shown, rows)[0], shown)

    @property
    def place(self) -> Tensor:
        """`[n]`: 1 for the first answer of a query, 2 for its second, and so on."""
        return segment_cumsum(torch.ones_like(self.row), self.row)

    def where(self, mask: Tensor) -> Self:
        return type(self)(*take(mask.nonzero()[:, 0], *self))


@scoring()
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
    scores, entities = as_rows(scores)
    kept = scores >= scores.topk(min(top, scores.size(1))).values[:, -1:]
    kept = (kept | (entities == queries.tail[:, None])) & (scores > -torch.inf)
    row, column = kept.nonzero().unbind(1)
    score = scores[row, column]
    order = best_in_groups(score, row, scores.size(1))
    row, entity, score = take(order, row, entities[row, column], score)
    found = Candidates.of(model, row, entity, score, len(scores))
    return found.where((found.place <= top) | (entity == queries.tail[row]))


def unproved_guesses(
    guesser: LinkPredictor, index: FactIndex, queries: Queries, proved: Candidates, top: int
) -> Candidates:
    """The guesser's `best_candidates` that are neither in `index` nor `proved`."""
    row, entity = index.neighbors(queries.head, queries.rel)
    skip = torch.cat([row, proved.row]), torch.cat([entity, proved.entity])
    return best_candidates(guesser, queries, skip, top)
