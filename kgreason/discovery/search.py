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
    """The heads and relations, both `[n]`, of the tail queries, or of the `budget` likeliest.

    A head is likely if the entities that share one of its roles often have that relation. A pair
    that is cut off from the graph is asked only for what some entity has beside such a fact.
    """
    index, every = roles.index, torch.arange(roles.size, device=roles.role.device)
    size, degree = index.num_entities, index.rowptr.diff()
    relations = every[: roles.size // 2] if relation is None else every[relation : relation + 1]
    entities = torch.arange(size, device=every.device)
    is_apart = (degree[index.source] == 1) & (degree[index.target] == 1)
    loners, only_role = index.source[is_apart], index.rel[is_apart]
    keys, chances, queries = every[:0], every[:0].float(), 0
    for rel in relations:
        together = roles.together(every, rel)
        chance, _ = scatter_max((together / (roles.players + 1))[roles.role], roles.entity, size)
        has_precedent = torch.where(every == rel, roles.facts > roles.players, together > 0)
        asked = torch.ones_like(entities).bool().index_put_((loners,), has_precedent[only_role])
        chances = torch.cat([chances, chance[asked]])
        keys, queries = torch.cat([keys, rel * size + entities[asked]]), queries + int(asked.sum())
        if len(keys) > budget + (0 if rel == relations[-1] else _CELLS_AT_ONCE):
            best = chances.argsort(descending=True, stable=True)[:budget].sort().values
            keys, chances = keys[best], chances[best]
    if queries > budget:
        logger.warning(
            "asking the %d likeliest of %d queries; a larger budget asks more", budget, queries
        )
    return keys % size, keys // size
