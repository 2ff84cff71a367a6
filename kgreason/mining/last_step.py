"""Counts the paths that go one edge past given stems, on a CPU, without listing them."""

import numpy as np
from numba import njit

from kgreason.data import Adjacency, Ints

# The loops keep two tables of this size squared.
MOST_DIRECTED_RELATIONS = 2048


@njit(cache=True, nogil=True)
def count_last_step(graph: Adjacency, stem: Ints, visited: Ints) -> Ints:
    """Rows of a body, a head, and what the pairs of these paths add to the rule's counts.

    Those are the support, the PCA size and, in the first row of each body, the body's size.

    Args:
        stem: `[n]`, the relations so far, as digits.
        visited: `[n, k]`, the entities so far. Rows are sorted by `stem`, then by first entity.
    """
    first_run, first_edge, run_rel, target, run_of = graph[:5]
    directed, entities = 2 * graph.num_relations, len(first_run) - 1
    support, pca = np.zeros((2, directed, directed), np.int64)
    size = np.zeros(directed, np.int64)
    parts: list[Ints] = [np.empty((0, 5), np.int64)]
    # Linked lists: the source's edges by their target, and the stems' runs by their relation.
    latest_edge, earlier_edge = np.zeros(entities, np.int32), np.empty(len(target), np.int32)
    latest_step, rels = np.full(directed, -1), np.empty(directed, np.int64)
    runs = first_run[visited[:, -1] + 1] - first_run[visited[:, -1]]
    steps = np.empty((runs.sum(), 3), np.int32)
    seen_in, visit, end = np.zeros(entities, np.int64), 0, 0
    while end < len(stem):
        start, source, count, filled = end, visited[end, 0], 0, 0
        while end < len(stem) and stem[end] == stem[start] and visited[end, 0] == source:
            for run in range(first_run[visited[end, -1]], first_run[visited[end, -1] + 1]):
                rel = run_rel[run]
                if latest_step[rel] < 0:
                    rels[count] = rel
                    count += 1
                steps[filled, 0], steps[filled, 1], steps[filled, 2] = end, run, latest_step[rel]
                latest_step[rel] = filled
                filled += 1
            end += 1

        own_edges = first_edge[first_run[source]], first_edge[first_run[source + 1]]
        for edge in range(*own_edges):
            earlier_edge[edge], latest_edge[target[edge]] = latest_edge[target[edge]], edge + 1
        for number in range(count):
            rel, pairs = rels[number], 0
            step, latest_step[rel], visit = latest_step[rel], -1, visit + 1
            while step >= 0:
                row, run, step = steps[step, 0], steps[step, 1], steps[step, 2]
                for edge in range(np.uint32(first_edge[run]), np.uint32(first_edge[run + 1])):
                    to = np.uint32(target[edge])
                    is_old = seen_in[to] == visit
                    for column in range(visited.shape[1]):
                        is_old |= visited[row, column] == to
                    if is_old:
                        continue
                    seen_in[to], link, pairs = visit, latest_edge[to], pairs + 1
                    while link:
                        support[rel, run_rel[run_of[link - 1]]] += 1
                        link = earlier_edge[link - 1]
            size[rel] += pairs
            for run in range(first_run[source], first_run[source + 1]):
                pca[rel, run_rel[run]] += pairs
        for edge in range(*own_edges):
            latest_edge[target[edge]] = 0
        if end == len(stem) or stem[end] != stem[start]:
            parts.append(_drain(stem[start] * directed, support, pca, size))

    rows, filled = np.empty((sum([len(part) for part in parts]), 5), np.int64), 0
    for part in parts:
        for row in range(len(part)):
            for column in range(5):
                rows[filled, column] = part[row, column]
            filled += 1
    return rows


@njit(cache=True, nogil=True)
def _drain(first_body: int, support: Ints, pca: Ints, size: Ints) -> Ints:
    """The rows of one stem. Its tables, `[2R, 2R]` twice and `[2R]`, are left at 0."""
    used = np.flatnonzero(size)
    rows, filled = np.empty((sum([np.count_nonzero(pca[rel]) for rel in used]), 5), np.int64), 0
    for rel in used:
        for head in np.flatnonzero(pca[rel]):
            rows[filled, 0], rows[filled, 1], rows[filled, 4] = first_body + rel, head, size[rel]
            rows[filled, 2], rows[filled, 3] = support[rel, head], pca[rel, head]
            support[rel, head] = pca[rel, head] = size[rel] = 0
            filled += 1
    return rows
