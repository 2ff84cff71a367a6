"""Counting on a CPU, one query at a time. `joins.py` does the same with tensors.

Arrays leave their tuples before a loop and hot indices are unsigned: both spare Numba a check
for every element.
"""

import numpy as np
from numba import njit

from kgreason.data import MAX_CHAIN, SELF, Adjacency, Ints
from kgreason.grounding.counting.plan import Plan
from kgreason.grounding.counting.scratch import (
    ANSWERS,
    ENTRIES,
    OVERFLOW,
    Output,
    Scratch,
    edges_of,
    set_hidden,
)
from kgreason.logic import CHAIN_STRENGTH

# A total of 0 marks an entity as not reached, so no strength may underflow to it.
_LEAST_STRENGTH = np.float32(1e-30)


@njit(cache=True, nogil=True)
def count_queries(
    graph: Adjacency, plan: Plan, scratch: Scratch, queries: Ints, passage: float, limit: int
) -> int:
    """Fills `scratch.out`, and returns how many of the `queries` fitted in it.

    Args:
        queries: `[batch, 2 + k]`, the head, the relation and the hidden facts.
    """
    out, target, gone = scratch.out, graph.target, scratch.hidden.edge
    filled, slot = out.filled, out.slot
    filled[:] = 0
    for row in range(len(queries)):
        head, rel, answers, entries = queries[row, 0], queries[row, 1], filled[0], filled[1]
        set_hidden(graph, scratch.hidden, queries[row, 2:], True)
        start, end = edges_of(graph, head, rel)
        for edge in range(start, end):
            slot[target[edge]] = 0 if gone[edge] else -1
        _chains(graph, plan, scratch, head, rel, passage, limit)
        _naming_the_answer(graph, plan, scratch, head, rel)
        _naming_the_query(graph, plan, scratch, head, rel, limit)
        out.query[answers : filled[ANSWERS]] = row
        for entity in out.entity[answers : filled[ANSWERS]]:
            slot[entity] = 0
        for edge in range(start, end):
            slot[target[edge]] = 0
        set_hidden(graph, scratch.hidden, queries[row, 2:], False)
        if filled[OVERFLOW]:
            filled[ANSWERS], filled[ENTRIES] = answers, entries
            return row
    return len(queries)


@njit(cache=True, nogil=True)
def _emit(out: Output, use: int, reached: Ints, total: np.ndarray) -> None:
    """Adds an entry for each new answer in `reached`, and clears its `total`."""
    _, entities, answer, uses, strength, slot, filled = out
    answers, entries = np.uint64(filled[ANSWERS]), np.uint64(filled[ENTRIES])
    filled[OVERFLOW] |= filled[ENTRIES] + len(reached) > len(answer)
    wanted, one = use >= 0 and not filled[OVERFLOW], np.uint64(1)
    for i in range(len(reached)):
        entity = np.uint32(reached[i])
        if wanted and slot[entity] >= 0:
            if slot[entity] == 0:
                entities[answers] = entity
                answers += one
                slot[entity] = answers
            answer[entries], uses[entries], strength[entries] = slot[entity] - 1, use, total[entity]
            entries += one
        total[entity] = 0
    filled[ANSWERS], filled[ENTRIES] = answers, entries


@njit(cache=True, nogil=True)
def _chains(
    graph: Adjacency, plan: Plan, scratch: Scratch, head: int, rel: int, passage: float, limit: int
) -> None:
    walks, out, first_child, directed = scratch.walks, scratch.out, plan.first_child, 2 * graph[-1]
    node_key, node_use, size, reached = plan.node_key, plan.node_use, walks.size, walks.reached
    walks.visited[0, 0], walks.strength[0, 0] = head, CHAIN_STRENGTH
    parent, cursor = np.full(MAX_CHAIN, rel), np.full(MAX_CHAIN, np.int64(first_child[rel]))
    _list_steps(graph, plan, scratch, rel, 0, 1, passage, limit)
    depth = 0
    while depth >= 0:
        node = cursor[depth]
        if node == first_child[parent[depth] + 1]:
            depth -= 1
            continue
        cursor[depth] += 1
        via = node_key[node - directed] - parent[depth] * directed
        if not 0 < size[depth, via] <= limit:
            continue
        goes_on = first_child[node] < first_child[node + 1]
        if goes_on and size[depth, via] > walks.strength.shape[1]:
            out.filled[OVERFLOW] = 1
        if out.filled[OVERFLOW]:
            return
        ends, onward = _take_steps(graph, scratch, head, depth, via, goes_on)
        _emit(out, node_use[node], reached[:ends], walks.total)
        if onward:
            depth += 1
            parent[depth], cursor[depth] = node, first_child[node]
            _list_steps(graph, plan, scratch, node, depth, onward, passage, limit)


@njit(cache=True, nogil=True)
def _list_steps(
    graph: Adjacency,
    plan: Plan,
    scratch: Scratch,
    node: int,
    depth: int,
    count: int,
    passage: float,
    limit: int,
) -> None:
    """For each child of `node`, lists the runs by which the `count` walks at `depth` go on."""
    first_run, first_edge, run_rel = graph[:3]
    _, lost_by_run, lost_by_entity = scratch.hidden
    walks, directed = scratch.walks, 2 * graph.num_relations
    visited, strength, steps = walks.visited[depth], walks.strength[depth], walks.step[depth]
    first_step, size, child = walks.first_step[depth], walks.size[depth], walks.child
    keys = plan.node_key[plan.first_child[node] - directed : plan.first_child[node + 1] - directed]
    for key in keys:
        via = key - node * directed
        child[via], first_step[via], size[via] = 1, -1, 0
    filled = 0
    for walk in range(count):
        here = np.uint32(visited[walk, 0])
        start, end = np.uint32(first_run[here]), np.uint32(first_run[here + 1])
        if depth:
            strength[walk] *= passage / (first_edge[end] - first_edge[start] - lost_by_entity[here])
        if filled + end - start > len(steps):
            scratch.out.filled[OVERFLOW] = 1
            break
        for run in range(start, end):
            rel = np.uint32(run_rel[run])
            if child[rel]:
                size[rel] += first_edge[run + np.uint32(1)] - first_edge[run] - lost_by_run[run]
                child[rel] = size[rel] <= limit
                steps[filled, 0], steps[filled, 1], steps[filled, 2] = walk, run, first_step[rel]
                first_step[rel] = filled
                filled += 1
    for key in keys:
        child[key - node * directed] = 0


@njit(cache=True, nogil=True)
def _take_steps(
    graph: Adjacency, scratch: Scratch, head: int, depth: int, rel: int, goes_on: bool
) -> tuple[int, int]:
    """Follows `rel` from the walks at `depth`; returns the entities reached and the walks kept."""
    walks, first_edge, target, gone = scratch.walks, graph[1], graph.target, scratch.hidden.edge
    visited, strength, steps = walks.visited[depth], walks.strength[depth], walks.step[depth]
    after = min(depth + 1, MAX_CHAIN - 1)
    next_visited, next_strength = walks.visited[after], walks.strength[after]
    total, reached = walks.total, walks.reached
    ends, onward, step = 0, 0, walks.first_step[depth, rel]
    while step >= 0:
        row = np.uint32(step)
        walk, run, step = np.uint32(steps[row, 0]), np.uint32(steps[row, 1]), steps[row, 2]
        a, b, c, d = visited[walk, 0], visited[walk, 1], visited[walk, 2], visited[walk, 3]
        amount = max(strength[walk], _LEAST_STRENGTH)
        for edge in range(np.uint32(first_edge[run]), np.uint32(first_edge[run + np.uint32(1)])):
            to = target[edge]
            if (to == head) | (to == a) | (to == b) | (to == c) | (to == d) | gone[edge]:
                continue
            before = total[np.uint32(to)]
            total[np.uint32(to)], reached[np.uint32(ends)] = before + amount, to
            ends += before == 0
            if goes_on:
                next_visited[onward, 0], next_visited[onward, 1] = to, a
                next_visited[onward, 2], next_visited[onward, 3] = b, c
                next_strength[onward] = amount
                onward += 1
    return ends, onward


@njit(cache=True, nogil=True)
def _naming_the_answer(graph: Adjacency, plan: Plan, scratch: Scratch, head: int, rel: int) -> None:
    keys, uses, answers = plan.naming_key, plan.naming_use, plan.naming_answer
    target, gone, width = graph.target, scratch.hidden.edge, len(graph.first_run)
    out, total, reached = scratch.out, scratch.walks.total, scratch.walks.reached[:1]
    for run in range(graph.first_run[head], graph.first_run[head + 1]):
        start, end = graph.first_edge[run], graph.first_edge[run + 1]
        size = end - start - scratch.hidden.of_run[run]
        base = (rel * 2 * graph.num_relations + graph.run_rel[run]) * width
        at, stop = np.searchsorted(keys, base), np.searchsorted(keys, base + width)
        for edge in range(start - 1, end):  # The first round is for a dangling atom.
            if at == stop or size == 0:
                break
            key = base if edge < start else base + 1 + target[edge]
            if keys[at] < key:
                at += np.searchsorted(keys[at:stop], key)
            while at < stop and keys[at] == key:
                if answers[at] != head and (edge < start or not gone[edge]):
                    reached[0] = head if answers[at] == SELF else answers[at]
                    total[reached[0]] = 1 if edge < start else size**-0.5
                    _emit(out, uses[at], reached, total)
                at += 1


@njit(cache=True, nogil=True)
def _naming_the_query(
    graph: Adjacency, plan: Plan, scratch: Scratch, head: int, rel: int, limit: int
) -> None:
    _, first_edge, _, target, run_of, twin = graph[:6]
    (gone, lost, _), total, reached = scratch.hidden, scratch.walks.total, scratch.walks.reached
    key = rel * (len(graph.first_run) - 1) + head
    for at in range(np.searchsorted(plan.named_key, key), np.searchsorted(plan.named_key, key + 1)):
        start, end = edges_of(graph, plan.named_end[at], plan.named_rel[at])
        if start == end or end - start - lost[run_of[start]] > limit:
            continue
        ends = 0
        for edge in range(start, end):
            if not gone[edge] and target[edge] != head:
                run = run_of[twin[edge]]
                total[target[edge]] = 1 / np.sqrt(first_edge[run + 1] - first_edge[run] - lost[run])
                reached[ends] = target[edge]
                ends += 1
        _emit(scratch.out, plan.named_use[at], reached[:ends], total)


@njit(cache=True, nogil=True)
def strongest_walk(
    graph: Adjacency, scratch: Scratch, query: Ints, tail: int, path: Ints
) -> tuple[Ints, int]:
    """Of the groundings of the chain `path`, the one past the fewest facts, and their number.

    Args:
        query: as a row of `count_queries`.

    Returns:
        The entities `[len(path) + 1]` from the query's to `tail`.
    """
    first_run, first_edge, _, target = graph[:4]
    gone, _, lost = scratch.hidden
    set_hidden(graph, scratch.hidden, query[2:], True)
    walk, best = np.full(len(path) + 1, query[0]), np.full(len(path) + 1, query[0])
    cursor, stop, cost = np.zeros_like(walk), np.zeros_like(walk), np.ones(len(walk))
    cursor[0], stop[0] = edges_of(graph, query[0], path[0])
    depth, count, least = 0, 0, np.inf
    while depth >= 0:
        edge = cursor[depth]
        if edge == stop[depth]:
            depth -= 1
            continue
        cursor[depth] += 1
        to = walk[depth + 1] = target[edge]
        barred = gone[edge] or (to == tail) != (depth == len(path) - 1)
        for earlier in range(depth + 1):
            barred |= walk[earlier] == to
        if barred:
            continue
        if to == tail:
            count += 1
            if cost[depth] < least:
                least, best[:] = cost[depth], walk
        else:
            depth += 1
            degree = first_edge[first_run[to + 1]] - first_edge[first_run[to]] - lost[to]
            cost[depth] = cost[depth - 1] * degree
            cursor[depth], stop[depth] = edges_of(graph, to, path[depth])
    set_hidden(graph, scratch.hidden, query[2:], False)
    return best, count
