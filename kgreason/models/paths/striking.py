"""Chain rules that a user has struck out, and the answers that they reach."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.logic import Rule, chain_between
from kgreason.models.paths.search import Trace
from kgreason.ops import group_rows, segment_sum, take

Chain = tuple[int, tuple[int, ...]]
"""The relation of a query, and the relations of a path from its entity on. All are directed.
The path of an entity that answers its own query is its last edge, and then −1."""


def chains_of(rules: Sequence[Rule], graph: KnowledgeGraph) -> frozenset[Chain]:
    """Each of `rules` that is a chain in `graph`, for both directions of query."""
    ids, size, found = graph.relation_ids(), graph.num_relations, set()
    for rule in rules:
        if rule.constants or any(atom.relation not in ids for atom in (rule.head, *rule.body)):
            continue
        for inverted, ends in enumerate((rule.head.terms, rule.head.terms[::-1])):
            is_loop = ends[0] == ends[1] and len(rule.body) == 1 and ends[0] in rule.body[0].terms
            if is_loop:  # The one edge by which a walk comes back to its start.
                (atom,) = rule.body
                body: tuple[int, ...] = (ids[atom.relation] + size * (atom.tail != ends[0]), -1)
            else:
                steps = chain_between(*ends, rule.body) or []
                body = tuple(ids[step.relation] + size * step.inverted for step in steps)
            if body:
                found.add((ids[rule.head.relation] + size * inverted, body))
    return frozenset(found)


def reached_by(
    chains: frozenset[Chain], index: FactIndex, queries: Queries
) -> tuple[Tensor, Tensor]:
    """The rows of `queries` and the entities, both `[n]`, that one of `chains` may lead to."""
    parts = [(queries.head[:0], queries.head[:0])]
    for asked, body in chains:
        row = (queries.rel == asked).nonzero()[:, 0]
        entity = queries.head[row]
        for rel in () if body[-1] < 0 else body:
            before, entity = index.neighbors(
                entity, torch.full_like(entity, rel), queries.hide[row]
            )
            row, entity = _distinct(row[before], entity)
        parts.append((row, entity))
    return _distinct(*map(torch.cat, zip(*parts, strict=True)))


def without_struck(struck: frozenset[Chain], trace: Trace) -> Trace:
    if not struck:
        return trace
    return trace._replace(chains=trace.chains.select((~_is_struck(struck, trace)).nonzero()[:, 0]))


def struck_points(struck: frozenset[Chain], trace: Trace) -> Tensor:
    """`[n]`: what each answer owes to `struck` rules; infinity if it has no other proof."""
    chains, is_struck = trace.chains, _is_struck(struck, trace)
    points = segment_sum(chains.points * is_struck, chains.answer, len(trace.rows))
    others = chains.answer[~is_struck].bincount(minlength=len(points))
    return points.masked_fill(others == 0, torch.inf)


def _is_struck(struck: frozenset[Chain], trace: Trace) -> Tensor:
    """`[chains]`."""
    asked, chains = trace.asked, trace.chains
    is_loop = (asked.head == asked.tail).cpu()[chains.answer]
    rel, found = asked.rel.cpu()[chains.answer], torch.zeros_like(is_loop)
    for asked_rel, body in struck:
        backwards = [via for via in reversed(body) if via >= 0]
        if (padding := chains.rel.size(1) - len(backwards) - 1) >= 0:
            is_same = chains.rel == chains.rel.new_tensor([-1, *backwards, *[-1] * padding])
            found |= is_same.all(dim=1) & (rel == asked_rel) & (is_loop == (body[-1] < 0))
    return found


def _distinct(row: Tensor, entity: Tensor) -> tuple[Tensor, Tensor]:
    row, entity = take(group_rows([row, entity])[0], row, entity)
    return row, entity
