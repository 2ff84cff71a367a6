"""How a model's score for an answer compares with those for the other new answers."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.models import LinkPredictor
from kgreason.ops import take
from kgreason.ops.ranks import cells_of, require_numbers, strike
from kgreason.ops.selection import as_rows
from kgreason.utils.precision import scoring

RIVALS = 10
"""An answer is judged beside this many of its query's best."""


class Standing(NamedTuple):
    """How answers stand among the other new answers of their queries. Each field is `[n]`.

    Attributes:
        score: as shown, or −inf.
        belief, share: in [0, 1]; the first compares across queries, the second within one.
        place: from 1, and the last of those that it ties with; past `RIVALS` it is `RIVALS + 1`.
        rival: the best other answer if it scores higher, or else −1.
        rival_score: that of the best other answer.
    """

    score: Tensor
    belief: Tensor
    share: Tensor
    place: Tensor
    rival: Tensor
    rival_score: Tensor

    def twice(self) -> "Standing":
        """`[2n]`, as if each answer stood the same from its other end."""
        return Standing(*(column.repeat(2) for column in self))


class Ranker:
    """Asks `model`, whose evidence is that of `graph`. An answer is new unless it is `known`."""

    def __init__(self, model: LinkPredictor, graph: KnowledgeGraph, known: FactIndex) -> None:
        self.model, self.graph, self.known = model, graph, known

    def __call__(
        self, queries: Queries, query: Tensor, entity: Tensor, hidden_compete: bool = True
    ) -> Standing:
        """Of each `entity` `[n]`, as an answer of the row `query` `[n]` of `queries`.

        Args:
            hidden_compete: the answers that a query hides are rivals too.
        """
        query, order = query.sort(stable=True)
        own = torch.empty(len(query), dtype=torch.double, device=query.device)
        rivals = own.new_empty(len(own), RIVALS + 1)
        entities = torch.empty_like(rivals, dtype=torch.long)
        for start, batch, scores in self._scores(queries):
            low, high = torch.searchsorted(query, query.new_tensor([start, start + len(scores)]))
            rows, row = order[low:high], query[low:high] - start
            own[rows] = cells_of(scores, row, entity[rows]).double()
            batch = batch if hidden_compete else batch._replace(hide=torch.full_like(batch.rel, -1))
            rivals[rows], entities[rows] = take(row, *self._best(scores, batch, RIVALS + 1))
        return self._among(own, entity, rivals, entities)

    def best_answers(
        self, head: Tensor, rel: Tensor, top: int
    ) -> Iterator[tuple[int, Queries, Standing]]:
        """Batches of the `top` new answers of the queries `head`, `rel` `[n]`.

        Each comes with the number of queries that it took.
        """
        nothing = torch.full_like(head, -1)
        for _, batch, scores in self._scores(Queries(head, rel, nothing, nothing)):
            score, entity = self._best(scores, batch, max(top, RIVALS + 1))
            row, column = (score[:, :top] > -torch.inf).nonzero().unbind(1)
            found = batch.select(row)._replace(tail=entity[row, column])
            rivals = score[row, : RIVALS + 1], entity[row, : RIVALS + 1]
            yield len(score), found, self._among(score[row, column], found.tail, *rivals)

    def for_model(self, queries: Queries) -> Queries:
        """`queries` as the model takes them: it has no held-out facts to hide."""
        hide = queries.hide.masked_fill(queries.hide >= self.graph.num_edges, -1)
        return queries._replace(hide=hide.squeeze(-1) if hide.dim() == 2 else hide)

    def _among(self, own: Tensor, entity: Tensor, rivals: Tensor, entities: Tensor) -> Standing:
        """`own`, `entity` `[n]`, beside the best `rivals`, `entities` `[n, RIVALS + 1]`."""
        is_other = (entities != entity[:, None]).long()
        others = is_other.argsort(dim=1, descending=True, stable=True)[:, :RIVALS]
        rivals, entities = rivals.gather(1, others), entities.gather(1, others)
        scores = torch.cat([own[:, None], rivals], dim=1)
        scored = scores > -torch.inf
        shown = self.model.shown_scores(scores[scored])
        belief, weight = (
            torch.zeros_like(scores).masked_scatter_(scored, value)
            for value in self.model.beliefs(scored.nonzero()[:, 0], shown, len(own))
        )
        shown = scores.masked_scatter(scored, shown)
        return Standing(
            shown[:, 0],
            belief[:, 0],
            weight[:, 0] / weight.sum(dim=1).clamp(min=1e-300),
            (scores >= own[:, None]).sum(dim=1),
            entities[:, 0].where(rivals[:, 0] > own, -1),
            shown[:, 1],
        )

    def _scores(self, queries: Queries) -> Iterator[tuple[int, Queries, Tensor]]:
        """Each batch's first row, its queries, and their scores."""
        size = memory.queries_at_once(self.graph.num_entities, dense=not self.model.gives_proofs)
        for start in range(0, len(queries.head), size):
            batch = queries.select(slice(start, start + size))
            with scoring():
                scores = self.model.predict(batch.head, batch.rel, self.for_model(batch).hidden)
            yield start, batch, require_numbers(scores)

    def _best(self, scores: Tensor, batch: Queries, top: int) -> tuple[Tensor, Tensor]:
        """The `top` scores of new answers, and their entities, `[batch, top]`; −inf pads a row."""
        known = self.known.answers_among(scores, batch.head, batch.rel, batch.hide)
        scores, entity = as_rows(strike(scores, *known))
        best, column = scores.topk(min(top, scores.size(1)))
        padding = 0, top - best.size(1)
        best = pad(best.double(), padding, value=-torch.inf)
        return best, pad(entity.gather(1, column), padding).masked_fill_(best == -torch.inf, -1)
