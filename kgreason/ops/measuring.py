"""Counts the pairs of entities behind AMIE's measures of rules, on a CPU."""

import numpy as np

from kgreason.ops.compiler import compiled
from kgreason.ops.prefix_tree import FREE, SELF, PrefixTree
from kgreason.ops.walks import Adjacency, Ints, Walks, advance, begin, fire, roots_of


@compiled()
def count_pairs(
    graph: Adjacency,
    tree: PrefixTree,
    walks: Walks,
    key: int,
    starts: Ints,
    budget: int,
    head: Ints,
    totals: Ints,
) -> int:
    """Walks the roots of `key` from each of `starts`, until it has taken `budget` steps.

    Args:
        head: `[uses]`, in the tree's order, the directed relation that each use concludes.
        totals: `[uses, 3]`, in that order. It gains the pairs for which the head holds too, all
            pairs for which the body holds, and those whose start has a fact of the head's relation.

    Returns:
        How many starts are done.
    """
    (first_run, first_edge, run_rel, target, run_of), state = graph[:5], walks.state[0]
    # Linked lists of the start's edges, by their target.
    latest, earlier = walks.slot, np.empty(len(target), np.int32)
    reached, fired, answers = walks.reached, walks.fired, tree.answer
    hits, has = np.zeros((2, 2 * graph.num_relations), np.int64)
    spent = 0
    for done, start in enumerate(starts):
        if spent + state.work.sum() >= budget or state.overflow:
            return done
        rels = run_rel[first_run[start] : first_run[start + 1]]
        edges = first_edge[first_run[start]], first_edge[first_run[start + 1]]
        for edge in range(*edges):
            earlier[edge], latest[target[edge]] = latest[target[edge]], edge + 1
        has[rels], spent = 1, spent + edges[1] - edges[0]
        for root in roots_of(tree, key):
            begin(tree, walks, root, start)
            while advance(graph, tree, walks):
                count, any_hit = fire(tree, walks), False
                for i in range(state.ends if count else 0):
                    link = latest[np.uint32(reached[i])]
                    while link:
                        hits[run_rel[run_of[link - 1]]] += 1
                        link, any_hit = earlier[link - 1], True
                for i in range(count):
                    at = np.uint32(fired[i])
                    answer, rel, right, pairs = answers[at], np.uint32(head[at]), 0, 1
                    if answer == FREE:
                        right, pairs = hits[rel], state.ends
                    elif answer == start:
                        continue
                    else:
                        link = latest[start if answer == SELF else answer]
                        while link:
                            right += run_rel[run_of[link - 1]] == rel
                            link = earlier[link - 1]
                    totals[at, 0] += right
                    totals[at, 1] += pairs
                    totals[at, 2] += pairs * has[rel]
                spent += count
                for i in range(len(rels) if any_hit else 0):
                    hits[rels[i]] = 0
        has[rels] = 0
        for edge in range(*edges):
            latest[target[edge]] = 0
    return len(starts)
