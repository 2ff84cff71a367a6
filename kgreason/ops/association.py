"""Finds which features of an entity go with which others, on a CPU.

A feature is a fact with one end left open, such as `speaks(X,welsh)`, or a dangling atom, such as
`speaks(X,A)`. The first kind is numbered by the run that lists its holders, and the second
comes after all runs.
"""

import numpy as np

from kgreason.ops.compiler import compiled
from kgreason.ops.walks import Adjacency, Ints

_MOST_HOLDERS = 4000
# Only the dangling atoms of an entity with more facts are counted.
_MOST_FEATURES = 4000


@compiled()
def associate(
    graph: Adjacency, conclusions: Ints, quota: Ints, holders: Ints, min_support: int, doubt: int
) -> Ints:
    """Rows of a conclusion, a feature and the support: the `quota` best of each conclusion."""
    first_run, first_edge, run_rel, target, run_of, twin = graph[:6]
    feature_of, runs = run_of[twin], len(run_rel)
    support, seen = np.zeros(len(holders), np.int64), np.empty(len(holders) + 1, np.int64)
    rows, filled = np.empty((quota.sum(), 3), np.int64), 0
    for number, conclusion in enumerate(conclusions):
        stride, count = -(-holders[conclusion] // _MOST_HOLDERS), 0
        for own in range(first_edge[conclusion], first_edge[conclusion + 1], stride):
            start, end = first_run[target[own]], first_run[target[own] + 1]
            if first_edge[end] - first_edge[start] <= _MOST_FEATURES:
                for edge in range(first_edge[start], first_edge[end]):
                    seen[count] = feature = feature_of[edge]
                    count += support[feature] == 0
                    support[feature] += 1
            for run in range(start, end):
                if run != feature_of[own] or holders[run] > 1:  # A fact is no evidence for itself.
                    seen[count] = feature = runs + run_rel[run]
                    count += support[feature] == 0
                    support[feature] += 1
        gain = np.zeros(count)
        for i in range(count):
            if seen[i] != conclusion and support[seen[i]] >= min_support:
                gain[i] = -(support[seen[i]] ** 1.5) / np.sqrt(holders[seen[i]] + doubt)
        eligible = np.flatnonzero(gain)
        for i in eligible[np.argsort(gain[eligible], kind="mergesort")[: quota[number]]]:
            rows[filled, 0], rows[filled, 1] = conclusion, seen[i]
            rows[filled, 2] = support[seen[i]] * stride
            filled += 1
        for i in range(count):
            support[seen[i]] = 0
    return rows[:filled]
