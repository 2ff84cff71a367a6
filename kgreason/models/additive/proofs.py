"""Turns the entries of an additive score into proofs."""

import math

import torch
from torch import Tensor

from kgreason.data import FREE, KnowledgeGraph, Queries, RuleBank
from kgreason.grounding.counting import Counter, Counts
from kgreason.grounding.counting.scratch import edges_of
from kgreason.logic import Atom, Proof, Tally
from kgreason.models.additive.lead import Lead
from kgreason.ops import find, find_all, segment_cumsum, take


def read_proofs(
    graph: KnowledgeGraph,
    rules: RuleBank,
    counter: Counter,
    weight: Tensor,
    lead: Lead,
    counts: Counts,
    proved: Tensor,
    *,
    asked: Queries,
    query: Tensor,
    top: int,
) -> list[list[Proof]]:
    """Up to `top` proofs of the tail of each of the `n` queries `asked`.

    Args:
        weight: `[uses]`.
        proved: `[answers]`, which answers of `counts` have a score.
        query: `[n]`, each query's row in `counts`.
    """
    keys, order = (counts.query * graph.num_entities + counts.entity).sort()
    answer = find(keys, query * graph.num_entities + asked.tail)
    answer = torch.cat([order.masked_fill(~proved[order], -1), answer[:1] * 0 - 1])[answer]
    wanted = proved.new_zeros(len(proved) + 1).index_fill_(0, answer % (len(proved) + 1), True)
    entry = wanted.index_select(0, counts.answer).nonzero()[:, 0]
    owner, use, (leader, bonus) = (
        counts.answer[entry].long(),
        counts.use[entry].long(),
        lead(counts),
    )
    bonus = bonus[owner] * (lead.rank[use] == leader[owner])
    row, shown = _shown(weight[use] * counts.evidence[entry] + bonus, owner, use, answer, top)
    entry, use, bonus = take(shown, entry, use, bonus)
    used, queries = rules.select(use // 2), list(zip(*(c.tolist() for c in asked), strict=True))
    columns = row, use % 2, weight[use], counts.evidence[entry], bonus, *used[:4]

    proofs: list[list[Proof]] = [[] for _ in queries]
    for rule, number, side, its_weight, evidence, its_bonus, *shape in zip(
        used.named(graph), *(column.tolist() for column in columns), strict=True
    ):
        head, rel, tail, hidden = queries[number]
        hidden = hidden if isinstance(hidden, list) else [hidden]
        facts, groundings = _grounding(counter, (head, tail), hidden, side, *shape[1:])
        children = tuple(Proof(_atom(graph, *fact), "fact", 1.0) for fact in facts)
        tally = Tally(its_weight, groundings, math.expm1(evidence), counter.passage, its_bonus)
        proofs[number].append(
            Proof(_atom(graph, head, rel, tail), "rule", tally.points, rule, children, tally=tally)
        )
    return proofs


def _shown(
    points: Tensor, owner: Tensor, use: Tensor, answer: Tensor, top: int
) -> tuple[Tensor, Tensor]:
    """Which of `m` entries to show for each of `answer` `[n]`, in order: its row, and the entry.

    Args:
        points, owner, use: `[m]`; the owner is the entry's answer.
    """

    def ordered(rows: Tensor, key: Tensor) -> Tensor:
        return rows[key[rows].argsort(stable=True)]

    rows = ordered(ordered(points.nonzero()[:, 0], use), -points)
    rows = ordered(rows, owner)
    urgency = points.abs()
    urgency[rows[segment_cumsum(torch.ones_like(rows), owner[rows]) == 1]] = torch.inf
    rows = ordered(ordered(rows, -urgency), owner)
    rows = rows[segment_cumsum(torch.ones_like(rows), owner[rows]) <= top]
    rows = ordered(ordered(rows, -points.sign()), owner)
    row, position = find_all(owner[rows], answer)
    return row, rows[position]


def _grounding(
    counter: Counter,
    ends: tuple[int, int],
    hidden: list[int],
    side: int,
    body: list[int],
    answer: int,
    end: int,
) -> tuple[list[tuple[int, int, int]], int]:
    """The directed edges of a rule's best grounding between the query's `ends`, and the count."""
    graph, path = counter.graph, [rel for rel in body if rel >= 0]
    if answer == FREE:
        # The search starts where the count did, so it stays within the same limit.
        back = [(rel + graph.num_relations) % (2 * graph.num_relations) for rel in path[::-1]]
        walk, count = counter.strongest_walk(*ends, back if side else path, hidden)
        walk = walk[::-1] if side else walk
        return list(zip(walk, path, walk[1:], strict=False)), count
    own = ends[side]
    if end != FREE:
        return [(own, path[0], end)], 1
    gone = {int(graph.edge_of_fact[fact]) for fact in hidden if fact >= 0}
    gone |= {int(graph.twin[edge]) for edge in gone}
    edges = [edge for edge in range(*edges_of(graph, own, path[0])) if edge not in gone]
    return [(own, path[0], int(graph.target[edges[0]]))], len(edges)


def _atom(graph: KnowledgeGraph, source: int, rel: int, target: int) -> Atom:
    if rel < graph.num_relations:
        return graph.atom(source, rel, target)
    return graph.atom(target, rel - graph.num_relations, source)
