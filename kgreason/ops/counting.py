"""Sums the strengths of each rule's groundings by answer, on a CPU. `joins.py` is the tensor form.

A query is a row of an entity, a relation and hidden facts. The roots that serve it have the key
`relation`, or `(entity + 1) * 2R + relation`. `kgreason.logic.Tally` defines the strengths.
"""

from typing import NamedTuple

import numpy as np
import torch

from kgreason.ops.counts import Counts
from kgreason.ops.prefix_tree import FREE, SELF, PrefixTree
from kgreason.ops.walks import (
    EDGE,
    PARENT,
    Adjacency,
    Floats,
    Ints,
    Walks,
    advance,
    begin,
    fire,
    first_from,
    inner_loop,
    roots_of,
    set_hidden,
    walks_for,
)


class Counting(NamedTuple):
    """What to count. `limit` is as in `ops.walks`; a query that it leaves with no answer insists.

    Attributes:
        scale: the strength of a chain's grounding, before its inner entities take their share.
    """

    graph: Adjacency
    tree: PrefixTree
    scale: float
    passage: float
    limit: int


class Crowding(NamedTuple):
    """Whether some query's walks past the limit were sampled, and whether some were left out."""

    sampled: bool
    skipped: bool


def count_by_loops(task: Counting, queries: Ints, start: int) -> list[tuple[Counts, Crowding]]:
    """The counts of `queries`, numbered from `start`, in parts."""
    parts, done = [], 1
    while len(queries):
        walks = walks_for(task.graph, larger=done == 0, passage=task.passage, limit=task.limit)
        as_floats = walks.out[4].view(np.float32)
        done, answers, entries, skipped = _count(*task[:3], walks, queries, as_floats)
        query, entity = torch.from_numpy(walks.out[:2, :answers]).long()
        answer, use, strength = torch.from_numpy(walks.out[2:, :entries])
        evidence = strength.view(torch.float).log1p()
        counts = Counts(query + start, entity, answer.clone(), use.clone(), evidence)
        parts.append((counts, Crowding(bool(walks.state["sampled"][0]), skipped)))
        queries, start = queries[done:], start + done
    return parts


def best_grounding(task: Counting, query: Ints, tail: int, at: int) -> tuple[list[int], int, bool]:
    """The facts of the strongest walk by which `tree.use[at]` proposes `tail`, in walking order;
    how many such walks there are; and whether they are a sample."""
    settings, larger = {"passage": 1, "limit": task.limit, "insist": True, "keep": True}, False
    while True:
        walks = walks_for(task.graph, larger=larger, **settings)
        length, count = _strongest(task.graph, task.tree, walks, query, tail, at)
        if not (larger := bool(walks.state["overflow"][0])):
            return walks.out[0, :length].tolist(), count, bool(walks.state["sampled"][0])


@inner_loop
def _count(
    graph: Adjacency, tree: PrefixTree, scale: float, walks: Walks, queries: Ints, strength: Floats
) -> tuple[int, int, int, bool]:
    """Fills `walks.out`; returns how many queries fitted in it, their answers and their entries,
    and whether any of them left out a crowded step."""
    state, filled, skipped = walks.state[0], (0, 0), False
    for row in range(len(queries)):
        head, rel, before = queries[row, 0], queries[row, 1], filled
        set_hidden(graph, walks, queries[row], True)
        state.insist = state.skipped = False
        for _ in range(2):
            for key in (rel, (head + 1) * 2 * graph.num_relations + rel):
                for root in roots_of(tree, key):
                    begin(tree, walks, root, head)
                    while advance(graph, tree, walks):
                        filled = _emit(tree, walks, head, scale, strength, filled[0], filled[1])
            if filled[0] > before[0] or not state.skipped:
                break
            state.insist, state.skipped = True, False
        for answer in range(before[0], filled[0]):
            walks.out[0, answer], walks.slot[walks.out[1, answer]] = row, 0
        set_hidden(graph, walks, queries[row], False)
        if state.overflow:
            return row, before[0], before[1], skipped
        skipped |= state.skipped
    return len(queries), filled[0], filled[1], skipped


@inner_loop
def _emit(
    tree: PrefixTree,
    walks: Walks,
    head: int,
    scale: float,
    strength: Floats,
    answers: int,
    entries: int,
) -> tuple[int, int]:
    """Adds an entry for each use that fires and each new answer. `slot` has 1 + an answer's row."""
    state, total, reached, slot = walks.state[0], walks.total, walks.reached, walks.slot
    entities, owner, uses = walks.out[1], walks.out[2], walks.out[3]
    factor = np.float32(scale if tree.start[state.root] == FREE else 1)
    for at in walks.fired[: fire(tree, walks)]:
        answer, end, use, amount = tree.answer[at], tree.end[at], tree.use[at], np.float32(1)
        state.overflow |= entries + state.ends > len(strength)
        if state.overflow or answer == head:
            continue
        if end != FREE:
            fan_out = walks.size[0, tree.rel[state.cursor[0] - 1]]
            amount = total[head if end == SELF else end] / np.sqrt(np.float32(fan_out))
        named = np.uint32(head if answer == SELF else answer)
        for i in range(state.ends if answer == FREE else 1):
            entity, entry = np.uint32(reached[i]) if answer == FREE else named, np.uint64(entries)
            if slot[entity] == 0:
                entities[answers], answers = entity, answers + 1
                slot[entity] = answers
            if slot[entity] > 0:
                owner[entry], uses[entry], entries = slot[entity] - 1, use, entries + 1
                strength[entry] = total[entity] * factor if answer == FREE else amount
    return answers, entries


@inner_loop
def _strongest(
    graph: Adjacency, tree: PrefixTree, walks: Walks, query: Ints, tail: int, at: int
) -> tuple[int, int]:
    """Puts the facts of `best_grounding` in `walks.out`; returns their number, and the walks'."""
    state, nodes, length = walks.state[0], len(tree.rel), 0
    goal = node = first_from(tree.first_use, 0, nodes, at + 1) - 1
    while node >= len(tree.key):
        walks.fired[length], length = node, length + 1
        node = first_from(tree.first_child, 0, nodes, node + 1) - 1
    for depth in range(length):
        state.route[depth] = walks.fired[length - 1 - depth]
    set_hidden(graph, walks, query, True)
    begin(tree, walks, node, query[0])
    while advance(graph, tree, walks) and state.node != goal:
        pass
    set_hidden(graph, walks, query, False)
    end = tail if tree.answer[at] == FREE else query[0] if tree.end[at] == SELF else tree.end[at]
    count, best, most = 0, 0, 0.0
    for walk in range(0 if state.overflow else state.kept):
        if end < 0 or walks.rows[length, walk, 0] == end:
            count += 1
            if walks.strength[length, walk] > most * (1 + 1e-6):  # The first of equals wins.
                best, most = walk, walks.strength[length, walk]
    for depth in range(length if count else 0, 0, -1):
        walks.out[0, depth - 1] = graph.fact[walks.rows[depth, best, EDGE]]
        best = walks.rows[depth, best, PARENT]
    return length, count
