"""Filtered ranks, and the metrics made from them."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, Queries, TypeFilter
from kgreason.errors import InputError
from kgreason.evaluation.modes import evaluating
from kgreason.models import LinkPredictor
from kgreason.ops import segment_sum, take
from kgreason.ops.ranks import best_entries, count_rivals, require_numbers, score_of, strike
from kgreason.utils import processes

# From `head`, `rel` `[batch]` to scores `[batch, entities]`, as `LinkPredictor.predict` gives them.
Scorer = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Metrics:
    """The figures of one evaluation, with the protocol that they rest on.

    Attributes:
        proved: the share of queries whose right answer has a proof, if the model gives proofs.
        coherence: how often the model's first answer is the teacher's, if there is one.
        by_relation: the same for the queries of each relation, by its name.
    """

    mrr: float
    hits: dict[int, float]
    queries: int
    protocol: str
    proved: float | None = None
    coherence: float | None = None
    by_relation: dict[str, "Metrics"] = field(default_factory=dict, repr=False)

    def figures(self) -> dict[str, float]:
        figures = {"mrr": self.mrr} | {f"hits@{k}": share for k, share in self.hits.items()}
        extra = {"proved": self.proved, "coherence": self.coherence}
        return figures | {name: value for name, value in extra.items() if value is not None}

    def to_json(self) -> dict[str, Any]:
        return self.figures() | {"queries": self.queries, "protocol": self.protocol}


class _Batch(NamedTuple):
    """The `rows` that a model can be asked, and their `rel` `[batch]` in the filter's numbering."""

    rows: Tensor
    queries: Queries
    rel: Tensor


class _Function(LinkPredictor):
    """A plain function, or a module, as a model that is only asked."""

    def __init__(self, graph: KnowledgeGraph, score: Scorer) -> None:
        super().__init__(graph)
        self.score, self.training = score, getattr(score, "training", False)

    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        if hide is not None:
            raise InputError("a plain function cannot hide facts; write a LinkPredictor")
        scores = torch.as_tensor(self.score(head, rel), device=head.device)
        # A copy, since the filter writes into it.
        scores = scores.to(scores.dtype if scores.is_floating_point() else torch.double, copy=True)
        return scores.coalesce() if scores.is_sparse else scores


class Evaluator:
    """Ranks the right answers of held-out facts.

    All other true answers, of any split, are filtered out, and a tie takes the mean rank of its
    group. Every query counts: entities that a model cannot score tie below those that it can. In
    a typed graph, entities of a type that the relation never takes tie below all others.

    Args:
        triples: `[n, 3]`, the facts to ask about; by default the graph's test split.
        tail_only: ask for tails alone, not in both directions.
    """

    def __init__(
        self, graph: KnowledgeGraph, triples: Tensor | None = None, *, tail_only: bool = False
    ) -> None:
        triples = graph.test_triples if triples is None else triples
        if len(triples) == 0:
            raise InputError("there are no held-out facts to evaluate")
        self.graph = graph
        self.tail_only = tail_only
        self.types = TypeFilter(graph)
        held_out = torch.cat([graph.valid_triples, graph.test_triples, triples])
        self.known = FactIndex.from_graph(graph, held_out)
        self.queries = self._queries(triples)

    @property
    def protocol(self) -> str:
        parts = [
            "filtered against every split",
            "tails only" if self.tail_only else "both directions",
        ]
        if self.types.active:
            parts.append("candidates of the relation's types")
        return ", ".join([*parts, "ties take their mean rank", "every query counts"])

    def evaluate(
        self, model: LinkPredictor | Scorer, teacher: LinkPredictor | Scorer | None = None
    ) -> Metrics:
        """The metrics of `model`, and its coherence with a `teacher`.

        Either may be a plain function from `head`, `rel` `[batch]` to scores `[batch, entities]`,
        where `rel = r + R` asks for the head of `r`.
        """
        model = self._predictor(model)
        teacher = None if teacher is None else self._predictor(teacher)
        with evaluating(model, teacher):
            ranks, scored, agreement = self._run(model, teacher)

        def metrics(rows: Tensor | slice) -> Metrics:
            return Metrics(
                mrr=float(ranks[rows].reciprocal().mean()),
                hits={k: float((ranks[rows] <= k).double().mean()) for k in (1, 3, 10)},
                queries=len(ranks[rows]),
                protocol=self.protocol,
                proved=float(scored[rows].double().mean()) if model.gives_proofs else None,
                coherence=None if teacher is None else float(agreement[rows].mean()),
            )

        names = self.graph.relation_names + self.graph.unseen_relations
        relation = self.queries.rel % self.known.num_relations
        parts = {
            names[number]: metrics(relation == number) for number in relation.unique().tolist()
        }
        return replace(metrics(slice(None)), by_relation=parts)

    def ranks(self, model: LinkPredictor | Scorer, hide: Tensor | None = None) -> Tensor:
        """The rank `[queries]`, from 1, of each right answer: tail queries, then head queries.

        Args:
            hide: `[queries, k]`, ids of facts that each query must not use, or −1.
        """
        asking, model = copy.copy(self), self._predictor(model)
        if hide is not None:
            asking.queries = self.queries._replace(hide=hide)
        with evaluating(model):
            return asking._run(model, None)[0]

    def about(self, triples: Tensor) -> Self:
        """The evaluator for some of its `triples` `[n, 3]`, with the same filter."""
        part = copy.copy(self)
        part.queries = self._queries(triples)
        return part

    def _predictor(self, model: LinkPredictor | Scorer) -> LinkPredictor:
        return model if isinstance(model, LinkPredictor) else _Function(self.graph, model)

    def _queries(self, triples: Tensor) -> Queries:
        queries = Queries.from_triples(triples, self.known.num_relations)
        return queries.select(slice(len(triples))) if self.tail_only else queries

    def _run(self, model: LinkPredictor, teacher: LinkPredictor | None) -> tuple[Tensor, ...]:
        rivals = self.known.num_entities - self.known.span(*self.queries[:2]).size
        # A query with an unseen entity or relation keeps these values: everything ties.
        ranks = 1 + rivals.double() / 2
        scored, agreement = torch.zeros_like(ranks, dtype=torch.bool), torch.zeros_like(ranks)
        unasked = ranks.clone()
        for batch in self._batches(dense=teacher is not None or not model.gives_proofs):
            scores = self._filtered_scores(model, batch)
            level = score_of(scores, batch.queries.tail)
            above, tied = count_rivals(scores, level)
            unscored = self._rank_of_unscored(batch, above, rivals[batch.rows])
            scored[batch.rows] = level > -torch.inf
            ranks[batch.rows] = torch.where(
                level > -torch.inf, above + (tied + 1).double() / 2, unscored
            )
            if teacher is not None:
                agreement[batch.rows] = _agreement(scores, self._filtered_scores(teacher, batch))
        # Ranks are halves of integers, so their differences add up exactly.
        shared = processes.summed(torch.stack([ranks - unasked, scored, agreement]))
        return unasked + shared[0], shared[1] > 0, shared[2]

    def _batches(self, *, dense: bool) -> Iterator[_Batch]:
        graph, (head, rel, tail, hide) = self.graph, self.queries
        relation, inverted = rel % self.known.num_relations, rel >= self.known.num_relations
        for_model = Queries(head, relation + inverted * graph.num_relations, tail, hide)
        askable = ((head < graph.num_entities) & (relation < graph.num_relations)).nonzero()[:, 0]
        size = memory.queries_at_once(graph.num_entities, dense=dense)
        for rows in filter(len, processes.own_share(askable).split(size)):
            yield _Batch(rows, for_model.select(rows), rel[rows])

    def _filtered_scores(self, model: LinkPredictor, batch: _Batch) -> Tensor:
        scores = model.predict(batch.queries.head, batch.queries.rel, batch.queries.hidden)
        if scores.shape != (shape := (len(batch.rows), self.graph.num_entities)):
            raise InputError(
                f"scores must have the shape [queries, entities], here {list(shape)}, "
                f"not {list(scores.shape)}"
            )
        require_numbers(scores)
        if not scores.is_sparse and scores._base is not None:
            scores = scores.clone()  # The filter writes into them, and a view may be of weights.
        if self.types.active and scores.is_sparse:
            row, entity = scores.indices()
            mistyped = ~self.types.allows(batch.queries.rel[row], entity)
            scores.values().masked_fill_(mistyped, -torch.inf)
        elif self.types.active:
            scores.masked_fill_(~self.types.mask(batch.queries.rel), -torch.inf)
        row, other = self.known.answers_among(scores, batch.queries.head, batch.rel)
        filtered = (other != batch.queries.tail[row]) & (other < self.graph.num_entities)
        return strike(scores, *take(filtered.nonzero()[:, 0], row, other))

    def _rank_of_unscored(self, batch: _Batch, above: Tensor, rivals: Tensor) -> Tensor:
        """The rank `[batch]` if `above` of the `rivals` have a score and the answer has none."""
        if not self.types.active:
            return 1 + (above + rivals).double() / 2
        row, other = self.known.neighbors(batch.queries.head, batch.rel)
        rel, num_seen = batch.queries.rel, self.graph.num_entities

        def mistyped(rel: Tensor, entity: Tensor) -> Tensor:
            return (entity < num_seen) & ~self.types.allows(rel, entity.clamp(max=num_seen - 1))

        answer_mistyped = mistyped(rel, batch.queries.tail)
        not_rivals = segment_sum(mistyped(rel[row], other).long(), row, len(rel))
        well_typed = rivals - (num_seen - self.types.count(rel) - not_rivals)
        before = torch.where(answer_mistyped, well_typed, above)
        through = torch.where(answer_mistyped, rivals, well_typed)
        return 1 + (before + through).double() / 2


def _agreement(scores: Tensor, others: Tensor) -> Tensor:
    """The chance `[batch]` that two models answer alike, if each breaks its ties at random."""
    size, width = scores.shape
    (row, column), (other_row, other_column) = best_entries(scores), best_entries(others)
    shared = row[torch.isin(row * width + column, other_row * width + other_column)]
    pairs = row.bincount(minlength=size) * other_row.bincount(minlength=size)
    return shared.bincount(minlength=size).double() / pairs.clamp(min=1)
