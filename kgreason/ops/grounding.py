"""Lists the groundings of chains from facts alone, on a CPU. `grounding.search` is the tensor form,
and runs every other rule too."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.compiler import compiled
from kgreason.ops.prefix_tree import PrefixTree
from kgreason.ops.threads import in_threads
from kgreason.ops.walks import (
    EDGE,
    MAX_DEPTH,
    PARENT,
    Adjacency,
    Ints,
    Walks,
    advance,
    begin,
    inner_loop,
    roots_of,
    set_hidden,
    walks_for,
)

_MOST_ROWS = 2**23
_own = threading.local()


class Matches(NamedTuple):
    """`m` answers that are no facts, and the `n` groundings that prove them.

    Attributes:
        goal, entity: `[m]`, sorted.
        rule, answer: `[n]`; `answer` is a row of the former.
        body: `[n, width]`, padded with −1.
    """

    goal: Tensor
    entity: Tensor
    rule: Tensor
    answer: Tensor
    body: Tensor


def ground_chains(
    graph: Adjacency,
    tree: PrefixTree,
    tables: Sequence[Tensor],
    parts: Sequence[Tensor],
    budget: int,
    rows: int,
) -> list[tuple[int, Matches]]:
    """For each part, how many of its first queries fit in `budget` and `rows`, and their matches.

    The matches' `answer` and `body` hold only until this thread's next call.

    Args:
        tables: each use's rule `[uses]` and the step of each of its atoms `[uses, width]`; whether
            a relation takes a type `[2R, types]`, and each entity's type `[entities]`.
        parts: one for each thread to use, `[batch, 2 + k]` as `FactIndex.query_rows` gives them.
    """
    arrays, rows = tuple(table.numpy() for table in tables), min(rows, _MOST_ROWS)
    shapes = (4, rows), (rows, tables[1].size(1))
    # Kept between calls, since fresh memory is slow to touch. Untouched rows take none.
    kept = vars(_own).setdefault("outputs", {})
    for number in range(len(parts)):
        if number not in kept or tuple(array.shape for array in kept[number]) != shapes:
            kept[number] = [np.empty(shape, np.int64) for shape in shapes]

    def match(number: int) -> tuple[int, Matches]:
        walks, (columns, body) = walks_for(graph, limit=budget, keep=True), kept[number]
        done, answers, size = _ground(
            graph, tree, walks, arrays, parts[number].numpy(), columns, body
        )
        goal, entity, rule, answer = columns
        # These three become part of the network.
        own = goal[:answers].copy(), entity[:answers].copy(), rule[:size].copy()
        return done, Matches._make(map(torch.from_numpy, (*own, answer[:size], body[:size])))

    return list(in_threads(match, range(len(parts))))


@compiled()
def _ground(
    graph: Adjacency,
    tree: PrefixTree,
    walks: Walks,
    tables: tuple[Ints, ...],
    queries: Ints,
    columns: Ints,
    body: Ints,
) -> tuple[int, int, int]:
    """Fills `columns` and `body` with `Matches`; returns the queries, answers and rows done."""
    goal, entity, answer = columns[0], columns[1], columns[3]
    state, slot, filled = walks.state[0], walks.slot, (0, 0)
    for query in range(len(queries)):
        before = filled
        set_hidden(graph, walks, queries[query], True)
        filled = _list(graph, tree, walks, tables, queries[query], columns, body, before)
        entity[before[0] : filled[0]].sort()
        for number in range(before[0], filled[0]):
            goal[number], slot[entity[number]] = query, number
        for row in range(before[1], filled[1]):
            answer[row] = slot[answer[row]]
        for number in range(before[0], filled[0]):
            slot[entity[number]] = 0
        set_hidden(graph, walks, queries[query], False)
        crowded = state.sampled or state.skipped or state.overflow
        if crowded or max(state.work.max(), state.joins.max()) > state.limit:
            return query, before[0], before[1]
    return len(queries), filled[0], filled[1]


@inner_loop
def _list(
    graph: Adjacency,
    tree: PrefixTree,
    walks: Walks,
    tables: tuple[Ints, ...],
    query: Ints,
    columns: Ints,
    body: Ints,
    filled: tuple[int, int],
) -> tuple[int, int]:
    """Adds the answers and the groundings of `query`, which name their answer by its entity."""
    (rule_of, step_of, allowed, kind), (answers, size) = tables, filled
    state, slot, rows, fact = walks.state[0], walks.slot, walks.rows, graph.fact
    entity, rule, answer, facts = columns[1], columns[2], columns[3], walks.fired[: MAX_DEPTH + 1]
    state.work[:], state.joins[:], facts[-1] = 0, 0, -1  # The last fact is the padding's.
    well_typed = allowed[(query[1] + graph.num_relations) % len(allowed), kind[query[0]]]
    for root in roots_of(tree, query[1]):
        begin(tree, walks, root, query[0])
        while advance(graph, tree, walks):
            uses = tree.use[tree.first_use[state.node] : tree.first_use[state.node + 1]]
            depth, ends, takes = state.depth, rows[state.depth + 1], allowed[query[1]]
            state.overflow |= size + len(uses) * state.kept > len(rule)
            state.overflow |= state.work[depth] > state.limit
            for use in uses[: 0 if state.overflow or not well_typed else len(uses)]:
                number, steps, parent = rule_of[use], step_of[use], -1
                for walk in range(np.uint32(state.kept)):
                    to, row = np.uint32(ends[walk, 0]), np.uint64(size)
                    if slot[to] < 0 or not takes[kind[to]]:
                        continue
                    if slot[to] == 0:
                        slot[to], entity[answers], answers = 1, to, answers + 1
                    if ends[walk, PARENT] != parent:
                        parent = earlier = ends[walk, PARENT]
                        for step in range(depth, 0, -1):
                            facts[step - 1] = fact[rows[step, earlier, EDGE]]
                            earlier = rows[step, earlier, PARENT]
                    facts[depth] = fact[np.uint32(ends[walk, EDGE])]
                    for atom in range(len(steps)):
                        body[row, atom] = facts[steps[atom]]
                    rule[row], answer[row], size = number, to, size + 1
    return answers, size
