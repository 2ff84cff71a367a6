"""The most probable facts that a graph lacks, and the least probable ones that it has."""

import logging

import torch
from torch import Tensor

from kgreason.discovery.features import RIVALS, Standing
from kgreason.discovery.judge import Judge, Judged
from kgreason.discovery.roles import Roles
from kgreason.errors import InputError
from kgreason.ops import scatter_max
from kgreason.training.progress import tracked

logger = logging.getLogger(__name__)

_CELLS_AT_ONCE = 2**22
_FACTS_AT_ONCE = 2**11
_ANSWERS_OF_A_QUERY = 100
# For each suggestion so many candidates are judged from both ends, and never fewer than the last.
_SHORTLIST, _LEAST_SHORTLIST = 5, 5_000


def suggest(judge: Judge, *, relation: int | None, top: int, budget: int, progress: bool) -> Judged:
    """The `top` most probable facts that are not known, of the graph or of one `relation`.

    Args:
        budget: the most queries to search with.
    """
    assessor, graph = judge.assessor, judge.graph
    queries = graph.num_entities * (graph.num_relations if relation is None else 1)
    if queries > budget:
        logger.warning(
            "asking the %d likeliest of %d queries; a larger budget asks more", budget, queries
        )
    head, rel = _plausible_queries(assessor.roles, relation, budget)
    listed, odds = graph.edge_index.new_empty(0, 3), graph.edge_index.new_empty(0).double()
    answers = min(max(top, RIVALS), _ANSWERS_OF_A_QUERY)
    with tracked("suggesting", len(head), progress) as advance:
        for asked, found, standing in assessor.best_answers(head, rel, answers):
            # Until it is on the shortlist, a triple is taken to look the same from its tail.
            triples, both = torch.stack(found[:3], dim=1), (side.repeat(2) for side in standing)
            guess = judge.log_odds(triples, assessor(triples, standing=Standing(*both)))
            listed, odds = torch.cat([listed, triples]), torch.cat([odds, guess])
            best = _highest(odds, max(_SHORTLIST * top, _LEAST_SHORTLIST))
            listed, odds = listed[best], odds[best]
            advance(asked)
    return judge(listed[_highest(_log_odds(judge, listed, "judging", progress), top)])


def audit(judge: Judge, *, relation: int | None, top: int, progress: bool) -> Judged:
    """The `top` least probable facts of the evidence, or of one `relation`."""
    if judge.calibration is None:
        raise InputError("this reasoner has no probabilities: it had no validation facts")
    facts = judge.graph.triples
    facts = facts if relation is None else facts[facts[:, 1] == relation]
    return judge(facts[_highest(-_log_odds(judge, facts, "auditing", progress), top)])


def _log_odds(judge: Judge, triples: Tensor, name: str, progress: bool) -> Tensor:
    """`[n]`, for `triples` `[n, 3]`."""
    # Triples with the same relation and tail share a query, if they are in one batch.
    order = (triples[:, 1] * judge.graph.num_entities + triples[:, 2]).argsort(stable=True)
    odds = torch.empty_like(order, dtype=torch.double)
    with tracked(name, len(triples), progress) as advance:
        for rows in filter(len, order.split(_FACTS_AT_ONCE)):
            odds[rows] = judge.log_odds(triples[rows], judge.assessor(triples[rows]))
            advance(len(rows))
    return odds


def _highest(values: Tensor, top: int) -> Tensor:
    """The positions of the `top` of `values` `[n]` that are above −inf, highest first."""
    best = values.argsort(descending=True, stable=True)[:top]
    return best[values[best] > -torch.inf]


def _plausible_queries(roles: Roles, relation: int | None, budget: int) -> tuple[Tensor, Tensor]:
    """The heads and relations, both `[n]`, of all tail queries or of the `budget` likeliest.

    A head is likely if the entities that share one of its roles often have that relation.
    """
    size, every = roles.index.num_entities, torch.arange(roles.size, device=roles.role.device)
    relations = every[: roles.size // 2] if relation is None else every[relation : relation + 1]
    entities = torch.arange(size, device=every.device)
    if size * len(relations) <= budget:
        return entities.repeat(len(relations)), relations.repeat_interleave(size)
    keys, chances = every[:0], every[:0].float()
    for rel in relations:
        affinity = roles.together(every, rel) / (roles.players + 1)
        chances = torch.cat([chances, scatter_max(affinity[roles.role], roles.entity, size)[0]])
        keys = torch.cat([keys, rel * size + entities])
        if len(keys) > budget + _CELLS_AT_ONCE or rel == relations[-1]:
            best = chances.argsort(descending=True, stable=True)[:budget].sort().values
            keys, chances = keys[best], chances[best]
    return keys % size, keys // size
