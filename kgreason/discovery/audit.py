"""The facts that the rest of the graph supports least, or contradicts most."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex, Queries
from kgreason.discovery.candidates import new_candidates
from kgreason.discovery.probabilities import Curve
from kgreason.models import LinkPredictor
from kgreason.ops import group_rows, segment_sum
from kgreason.training.progress import tracked


class Doubts(NamedTuple):
    """Facts, most doubtful first. Each field is `[n]`.

    Attributes:
        fact: its query in the direction that supports it best.
        support: the probability that it gets there, while it is hidden.
        rival: a query that hides it, whose `tail` is a likelier answer, or else −1.
    """

    fact: Queries
    doubt: Tensor
    support: Tensor
    rival: Queries
    rival_support: Tensor


def audit_facts(
    model: LinkPredictor,
    index: FactIndex,
    curve: Curve | None,
    *,
    relation: int | None,
    top: int,
    progress: bool,
) -> Doubts:
    """The `top` most doubtful facts of `model.graph`, which has this `index`, or of one `relation`.

    Each fact is hidden and asked for in both directions. Its doubt is the mean of two parts: how
    far its support falls below its relation's mean, and how far a new answer beats it, times the
    share of the relation's queries that have one answer alone.
    """
    graph = model.graph
    queries = Queries.from_triples(graph.triples, graph.num_relations, evidence=True)
    if relation is not None:
        queries = queries.select(queries.rel % graph.num_relations == relation)
    parts = []
    with tracked("auditing", len(queries.head), progress) as advance:
        for batch, found in new_candidates(model, index, queries, top=1):
            belief, size = curve(found) if curve else found.score, len(batch.head)
            own = found.entity == batch.tail[found.row]
            columns = belief * own, belief * ~own, (found.entity + 1) * ~own
            parts.append([segment_sum(column, found.row, size) for column in columns])
            advance(size)
    support, rival_support, rival = map(torch.cat, zip(*parts, strict=True))

    support, best_side = support.view(2, -1).max(dim=0)
    rel = queries.rel[: len(support)]
    usual = _mean_by(rel, support, graph.num_relations)[rel]
    first, _ = group_rows([queries.head, queries.rel])
    alone = index.span(queries.head[first], queries.rel[first]).size == 1
    functional = _mean_by(queries.rel[first], alone.double(), 2 * graph.num_relations)
    margin = (rival_support - support.repeat(2)).clamp(min=0) * functional[queries.rel]
    contradiction, side = margin.view(2, -1).max(dim=0)
    doubt = ((usual - support).clamp(min=0) + contradiction) / 2

    worst = doubt.argsort(descending=True, stable=True)[:top]
    worst = worst[doubt[worst] > 0]
    row = worst + side[worst] * len(support)
    rivals = queries.select(row)._replace(tail=(rival[row] * (margin[row] > 0)) - 1)
    facts = queries.select(worst + best_side[worst] * len(support))
    return Doubts(facts, doubt[worst], support[worst], rivals, rival_support[row])


def _mean_by(group: Tensor, values: Tensor, groups: int) -> Tensor:
    return segment_sum(values, group, groups) / group.bincount(minlength=groups).clamp(min=1)
