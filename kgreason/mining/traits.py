"""Rules with constants: which traits of an entity go with which others.

A trait is a fact with one end left open, such as `speaks(X,welsh)`, or a dangling atom, such as
`speaks(X,A)`. The first kind is numbered by the run that lists its holders, and the second
comes after all runs.
"""

import numpy as np
import torch
from numba import njit

from kgreason.data import FREE, MAX_CHAIN, SELF, Adjacency, Ints, RuleBank
from kgreason.mining.confidence import DOUBT

# A conclusion that holds for n entities gets this many rules, times √n.
_RULES_OF_A_CONCLUSION = 20
_MOST_RULES = 2_000_000
_MOST_HOLDERS = 4000
# Only the dangling atoms of an entity with more facts are counted.
_MOST_TRAITS = 4000


def mine_traits(graph: Adjacency, min_support: int, *, constants: bool) -> RuleBank:
    """The rules of loops, and with `constants` those that conclude a trait."""
    runs, relations = len(graph.run_rel), graph.num_relations
    holders, source = np.diff(graph.first_edge), graph.run_source
    # A constant can single out a pair of entities, so it takes more to convince than a chain does.
    order = np.flatnonzero((holders > min_support) & constants)
    order = order[np.argsort(-holders[order], kind="stable")]
    quota = (_RULES_OF_A_CONCLUSION * np.sqrt(holders[order])).astype(np.int64)
    fits = quota.cumsum() <= _MOST_RULES
    everyone = np.concatenate([holders, np.bincount(graph.run_rel, minlength=2 * relations)])
    run, trait, support = _associate(graph, order[fits], quota[fits], everyone, min_support + 1).T

    rel_of = np.concatenate([(graph.run_rel + relations) % (2 * relations), range(2 * relations)])
    end = np.where(trait < runs, source[trait.clip(max=runs - 1)], FREE)
    rows = np.stack([rel_of[run], rel_of[trait], source[run], end, support], axis=1)
    table = torch.from_numpy(np.concatenate([rows, _loops(graph, min_support)]))
    head, rel, answer, end_, counts = table.T.contiguous()
    body = torch.nn.functional.pad(rel[:, None], (0, MAX_CHAIN - 1), value=-1)
    bodies = torch.from_numpy(everyone[np.concatenate([trait, runs + rel[len(trait) :].numpy()])])
    counts = counts.minimum(bodies)  # An estimate can overshoot.
    return RuleBank.on_all_sides(head, body, answer, end_, counts, counts / (bodies + DOUBT))


def _loops(graph: Adjacency, min_support: int) -> Ints:
    """Rows of a head, a body's relation, `SELF`, `FREE` and the support."""
    relations, rel = graph.num_relations, graph.run_rel[graph.run_of].astype(np.int64)
    loops = np.flatnonzero((graph.target == graph.target[graph.twin]) & (rel < relations))
    start, end = graph.first_run[graph.target[loops]], graph.first_run[graph.target[loops] + 1]
    runs = np.concatenate([loops[:0], *map(np.arange, start, end)])
    pairs = np.stack([np.repeat(rel[loops], end - start), graph.run_rel[runs]], axis=1)
    pairs, support = np.unique(pairs, axis=0, return_counts=True)
    kept = (support >= min_support) & (pairs[:, 0] != pairs[:, 1] % relations)
    return np.column_stack([pairs, np.tile([SELF, FREE], (len(pairs), 1)), support])[kept]


@njit(cache=True, nogil=True)
def _associate(
    graph: Adjacency, conclusions: Ints, quota: Ints, holders: Ints, min_support: int
) -> Ints:
    """Rows of a conclusion, a trait and the support: the `quota` best of each of `conclusions`."""
    first_run, first_edge, run_rel, target, run_of, twin = graph[:6]
    trait_of, runs = run_of[twin], len(run_rel)
    support, seen = np.zeros(len(holders), np.int64), np.empty(len(holders) + 1, np.int64)
    rows, filled = np.empty((quota.sum(), 3), np.int64), 0
    for number, conclusion in enumerate(conclusions):
        stride, count = -(-holders[conclusion] // _MOST_HOLDERS), 0
        for own in range(first_edge[conclusion], first_edge[conclusion + 1], stride):
            start, end = first_run[target[own]], first_run[target[own] + 1]
            if first_edge[end] - first_edge[start] <= _MOST_TRAITS:
                for edge in range(first_edge[start], first_edge[end]):
                    seen[count] = trait = trait_of[edge]
                    count += support[trait] == 0
                    support[trait] += 1
            for run in range(start, end):
                if run != trait_of[own] or holders[run] > 1:  # A fact is no evidence for itself.
                    seen[count] = trait = runs + run_rel[run]
                    count += support[trait] == 0
                    support[trait] += 1
        gain = np.zeros(count)
        for i in range(count):
            if seen[i] != conclusion and support[seen[i]] >= min_support:
                gain[i] = -(support[seen[i]] ** 1.5) / np.sqrt(holders[seen[i]] + DOUBT)
        eligible = np.flatnonzero(gain)
        for i in eligible[np.argsort(gain[eligible], kind="mergesort")[: quota[number]]]:
            rows[filled, 0], rows[filled, 1] = conclusion, seen[i]
            rows[filled, 2] = support[seen[i]] * stride
            filled += 1
        for i in range(count):
            support[seen[i]] = 0
    return rows[:filled]
