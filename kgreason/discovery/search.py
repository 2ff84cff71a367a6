"""The most probable facts that a graph lacks, and the least probable ones that it has."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from kgreason.discovery.features import Assessed
from kgreason.discovery.judge import Judge, Judged
from kgreason.discovery.roles import Roles
from kgreason.discovery.standing import RIVALS
from kgreason.ops import scatter_max
from kgreason.training.progress import tracked

logger = logging.getLogger(__name__)

_CELLS_AT_ONCE = 2**22
_FACTS_AT_ONCE = 2**11
_ANSWERS_OF_A_QUERY = 100
# For each suggestion so many candidates are judged from both ends, and never fewer than the last.
_SHORTLIST, _LEAST_SHORTLIST = 5, 5_000
# An audit ends when the later half of its suspects gives less than this share of its list.
_SETTLED = 0.05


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
        for asked, found, standing in assessor.ranker.best_answers(head, rel, answers):
            # Until it is on the shortlist, a triple is taken to look the same from its tail.
            triples = torch.stack(found[:3], dim=1)
            guess = judge.log_odds(triples, assessor(triples, standing=standing.twice()))
            listed, odds = torch.cat([listed, triples]), torch.cat([odds, guess])
            best = _highest(odds, max(_SHORTLIST * top, _LEAST_SHORTLIST))
            listed, odds = listed[best], odds[best]
            advance(asked)
    odds = _log_odds(judge, assessor, listed, "judging", progress)
    return judge(listed[_highest(odds, top)])


def audit(judge: Judge, *, relation: int | None, top: int, progress: bool) -> Judged:
    """The `top` least probable facts of the evidence, or of one `relation`.

    If there are many, it glances at all, and judges the suspects until its list has settled.
    """
    judge.require_calibration()
    facts, assessor = judge.graph.triples, judge.assessor
    facts = facts if relation is None else facts[facts[:, 1] == relation]
    size, odds = len(facts), facts.new_empty(0).double()
    if size > 4 * (shortlist := max(_SHORTLIST * top, _LEAST_SHORTLIST)):
        guess = _log_odds(judge, assessor.glance, facts, "screening", progress)
        facts, size = facts[guess.argsort(stable=True)], shortlist
    while (done := len(odds)) < len(facts):
        more = facts[done : done + max(size, done)]
        odds = torch.cat([odds, _log_odds(judge, assessor, more, "auditing", progress)])
        if (_highest(-odds, top) >= len(odds) / 2).sum() < _SETTLED * top:
            break
    return judge.with_possible_rivals(judge(facts[_highest(-odds, top)]))


def _log_odds(
    judge: Judge, assess: Callable[[Tensor], Assessed], triples: Tensor, name: str, progress: bool
) -> Tensor:
    """`[n]`, for `triples` `[n, 3]`."""
    # Triples share a query only within a batch, so they are sorted by the one with more answers.
    known, (head, rel, tail) = judge.assessor.known, triples.unbind(1)
    is_forward = known.span(head, rel).size >= known.span(tail, known.inverse(rel)).size
    key = (2 * rel + is_forward) * known.num_entities + head.where(is_forward, tail)
    odds = torch.empty_like(key, dtype=torch.double)
    with tracked(name, len(triples), progress) as advance:
        for rows in filter(len, key.argsort(stable=True).split(_FACTS_AT_ONCE)):
            odds[rows] = judge.log_odds(triples[rows], assess(triples[rows]))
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
