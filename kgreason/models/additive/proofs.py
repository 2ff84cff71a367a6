"""Turns the entries of an additive score into proofs."""

import math
from itertools import islice

import torch
from torch import Tensor
from torch_geometric.utils import lexsort

from kgreason.data import SELF, KnowledgeGraph, Queries, RuleBank
from kgreason.grounding import Counter
from kgreason.logic import Atom, Proof, Tally
from kgreason.mining.measures import with_measures
from kgreason.models.additive.bonus import Bonus
from kgreason.ops import find, find_all, take
from kgreason.ops.counts import Counts
from kgreason.ops.selection import best_in_groups


def read_proofs(
    graph: KnowledgeGraph,
    rules: RuleBank,
    counter: Counter,
    weight: Tensor,
    bonus: Bonus,
    counts: Counts,
    proved: Tensor,
    *,
    asked: Queries,
    query: Tensor,
    sizes: Tensor,
    top: int,
) -> list[list[Proof]]:
    """Up to `top` proofs of the tail of each of the `n` queries `asked`.

    Args:
        weight: `[uses]`.
        proved: `[answers]`, which answers of `counts` have a score.
        query: `[n]`, each query's row in `counts`.
        sizes: `[relations]`, their numbers of facts in training.
    """
    keys, order = (counts.query * graph.num_entities + counts.entity).sort()
    answer = find(keys, query * graph.num_entities + asked.tail)
    answer = torch.cat([order.masked_fill(~proved[order], -1), answer[:1] * 0 - 1])[answer]
    wanted = proved.new_zeros(len(proved) + 1).index_fill_(0, answer % (len(proved) + 1), True)
    entry = wanted.index_select(0, counts.answer).nonzero()[:, 0]
    owner, use = counts.answer[entry].long(), counts.use[entry].long()
    best, earned = take(owner, *bonus(counts))
    earned = earned * (bonus.rank[use] == best)
    row, shown = _shown(weight[use] * counts.evidence[entry] + earned, owner, use, answer, top)
    entry, use, earned = take(shown, entry, use, earned)
    used, index = rules.select(use // 2), counter.index
    queries = index.query_rows(asked.head, asked.rel, asked.hide).cpu().numpy()
    heads, tails = index.as_stored(*asked[:3]).tolist(), asked.tail.tolist()
    backwards = (use % 2 == 1) & (used.answer != SELF)
    columns = row, use, backwards, weight[use], counts.evidence[entry], earned

    rows, uses, *figures = (column.tolist() for column in columns)
    found = [
        counter.best_grounding(queries[i], tails[i], x) for i, x in zip(rows, uses, strict=True)
    ]
    ids = index.triples[answer.new_tensor([fact for facts, *_ in found for fact in facts])]
    leaves = (Proof(atom, "fact", 1.0) for atom in _atoms(graph, ids.tolist()))
    atoms = _atoms(graph, heads)

    proofs: list[list[Proof]] = [[] for _ in tails]
    for rule, (facts, ways, sampled), number, from_end, its_weight, evidence, extra in zip(
        with_measures(used, graph, sizes), found, rows, *figures, strict=True
    ):
        children = tuple(islice(leaves, len(facts)))[:: -1 if from_end else 1]
        tally = Tally(its_weight, ways, math.expm1(evidence), counter.passage, extra, sampled)
        proofs[number].append(
            Proof(atoms[number], "rule", tally.points, rule, children, tally=tally)
        )
    return proofs


def _atoms(graph: KnowledgeGraph, triples: list[list[int]]) -> list[Atom]:
    """As `graph.atom` for each, which is slow to look up the lists of names every time."""
    entities, relations = graph.entity_names, graph.relation_names
    return [Atom(entities[head], relations[rel], entities[tail]) for head, rel, tail in triples]


def _shown(
    points: Tensor, owner: Tensor, use: Tensor, answer: Tensor, top: int
) -> tuple[Tensor, Tensor]:
    """Which of `m` entries to show for each of `answer` `[n]`, in order: its row, and the entry.

    Args:
        points, owner, use: `[m]`; the owner is the entry's answer.
    """
    rows = points.nonzero()[:, 0]
    rows = rows[lexsort(take(rows, use, -points, owner))]
    urgency = points.abs()
    urgency[rows[best_in_groups(points[rows], owner[rows], 1)]] = torch.inf
    rows = rows[best_in_groups(urgency[rows], owner[rows], top)]
    rows = rows[lexsort(take(rows, -points.sign(), owner))]
    row, position = find_all(owner[rows], answer)
    return row, rows[position]
