"""The most probable missing facts of a whole graph."""

import logging
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph
from kgreason.discovery.candidates import RIVALS, Candidates, new_candidates, open_queries
from kgreason.discovery.probabilities import Calibration
from kgreason.discovery.regression import log_odds, surprise
from kgreason.models import LinkPredictor
from kgreason.ops import scatter_max
from kgreason.training.progress import tracked
from kgreason.utils import minimise

logger = logging.getLogger(__name__)

_CELLS_AT_ONCE = 2**22
_ANSWERS_OF_A_QUERY = 100


class Suggested(NamedTuple):
    """Missing facts `[n, 3]`, most probable first, with their `score` and `probability` `[n]`."""

    triples: Tensor
    score: Tensor
    probability: Tensor | None


class _Scan(NamedTuple):
    triples: Tensor
    found: Candidates
    features: Tensor


def suggest_facts(
    model: LinkPredictor,
    trained: tuple[LinkPredictor, KnowledgeGraph],
    calibration: Calibration | None,
    *,
    relation: int | None,
    top: int,
    budget: int,
    progress: bool,
) -> Suggested:
    """The `top` missing facts of `model.graph`, or of one `relation`.

    Most queries lack no answer, so an answer's probability overstates a suggestion's. The search
    is therefore first tried on a graph whose validation facts show how often it is right.

    Args:
        trained: the model on the training split, and the graph that has those validation facts.
        budget: the most queries to ask in one search.
    """

    def scan(model: LinkPredictor, name: str, top: int) -> _Scan:
        return _scan(
            model, relation, budget, min(max(top, RIVALS), _ANSWERS_OF_A_QUERY), name, progress
        )

    queries = model.graph.num_entities * (model.graph.num_relations if relation is None else 1)
    if queries > budget:
        logger.warning(
            "asking the %d likeliest of %d queries; a larger budget asks more", budget, queries
        )
    real = scan(model, "suggesting", top)
    order, probability = real.found.score.argsort(descending=True, stable=True), None
    if calibration is not None:
        tried = real if trained[0] is model else scan(trained[0], "calibrating", RIVALS)
        weights = _fit(tried, trained[1], calibration.share)
        probability = _logit(real.features, real.triples[:, 1], weights).sigmoid()
        probability = probability.minimum(calibration.answers(real.found))
        order = order[probability[order].argsort(descending=True, stable=True)]
        probability = probability[order[:top]]
    return Suggested(real.triples[order[:top]], real.found.shown[order[:top]], probability)


def _scan(
    model: LinkPredictor, relation: int | None, budget: int, top: int, name: str, progress: bool
) -> _Scan:
    index = FactIndex.from_graph(model.graph)
    queries = open_queries(*_plausible_queries(index, relation, budget))
    parts, start = [], 0
    with tracked(name, len(queries.head), progress) as advance:
        for batch, found in new_candidates(model, index, queries, top):
            parts.append(found._replace(row=found.row + start))
            start += len(batch.head)
            advance(len(batch.head))
    found = Candidates.join(parts)
    head, rel, *_ = queries.select(found.row)
    # Whether a second tail, or a second head, is likely depends on the relation.
    taken = index.span(head, rel).size > 0, index.span(found.entity, index.inverse(rel)).size > 0
    features = [log_odds(found.score), torch.ones_like(found.score), *taken]
    return _Scan(torch.stack([head, rel, found.entity], dim=1), found, torch.stack(features, dim=1))


def _plausible_queries(
    index: FactIndex, relation: int | None, budget: int
) -> tuple[Tensor, Tensor]:
    """The heads and relations, both `[n]`, of all tail queries or of the `budget` likeliest.

    A head is likely if the entities that share one of its roles often have that relation.
    """
    size, device = index.num_entities, index.rel.device
    relations = torch.arange(index.num_relations, device=device)
    relations = relations if relation is None else relations[relation : relation + 1]
    if size * len(relations) <= budget:
        return torch.arange(size, device=device).repeat(
            len(relations)
        ), relations.repeat_interleave(size)
    roles = 2 * index.num_relations
    pairs = (index.source * roles + index.rel).unique()
    entity, role = pairs // roles, pairs % roles
    players = role.bincount(minlength=roles)
    keys, chances = pairs[:0], pairs[:0].float()
    for rel in relations.tolist():
        has = index.span(entity, torch.full_like(entity, rel)).size > 0
        affinity = role[has].bincount(minlength=roles) / (players + 1)
        chances = torch.cat([chances, scatter_max(affinity[role], entity, size)[0]])
        keys = torch.cat([keys, rel * size + torch.arange(size, device=device)])
        if len(keys) > budget + _CELLS_AT_ONCE or rel == relations[-1]:
            best = chances.argsort(descending=True, stable=True)[:budget].sort().values
            keys, chances = keys[best], chances[best]
    return keys % size, keys // size


def _fit(scan: _Scan, graph: KnowledgeGraph, share: float) -> Tensor:
    """The weights `[relations + 1, features]`: each relation's own, then those that all share."""
    kept = (scan.found.place <= RIVALS).nonzero()[:, 0]
    label = graph.replace(graph.valid_triples).contains(scan.triples[kept])
    features, rel = scan.features[kept], scan.triples[kept, 1]
    start = features.new_zeros(graph.num_relations + 1, features.size(1))
    start[-1, :2] = start.new_tensor([1.0, -1.0])

    def objective(weights: Tensor) -> Tensor:
        penalty = (weights - start).square().sum() / 2
        return surprise(_logit(features, rel, weights), label, share) + penalty

    return minimise(objective, start)


def _logit(features: Tensor, rel: Tensor, weights: Tensor) -> Tensor:
    own = (weights[:-1] + weights[-1]).index_select(0, rel)
    return own[:, 0].abs() * features[:, 0] + (own[:, 1:] * features[:, 1:]).sum(dim=1)
