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


def compact(limit: int, *parts: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The sorted ids below `limit` that `parts` use, and `parts` as positions among them.

    The padding −1 becomes 0.
    """
    # The loop touches every id, which a small query must not.
    if not parts[0].is_cpu or limit > 16 * sum(map(torch.numel, parts)):
        ids = torch.cat([part[part >= 0] for part in parts]).unique()
        return ids, [torch.searchsorted(ids, part.contiguous()) for part in parts]
    ids, positions = _compact(limit, tuple(part.contiguous().view(-1).numpy() for part in parts))
    shaped = [torch.from_numpy(own).view_as(p) for own, p in zip(positions, parts, strict=True)]
    return torch.from_numpy(ids), shaped


@compiled()
def _compact(limit: int, parts: tuple[Ints, ...]) -> tuple[Ints, list[Ints]]:
    position = np.zeros(limit + 1, np.int64)  # Shifted by one, for the padding.
    for part in parts:
        for i in range(len(part)):
            position[np.uint64(part[i] + 1)] = 1
    ids = np.flatnonzero(position[1:])
    position[0], position[ids + 1] = 0, np.arange(len(ids))
    positions = [np.empty_like(part) for part in parts]
    for number, part in enumerate(parts):
        own = positions[number]
        for i in range(len(part)):
            own[i] = position[np.uint64(part[i] + 1)]
    return ids, positions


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
        filled = _list(graph, tree, walks, tables, queries[query], columns, body, before)
        entity[before[0] : filled[0]].sort()
        for number in range(before[0], filled[0]):
            goal[number], slot[entity[number]] = query, number
        for row in range(np.uint64(before[1]), np.uint64(filled[1])):
            answer[row] = slot[np.uint64(answer[row])]
        for number in range(before[0], filled[0]):
            slot[entity[number]] = 0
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
    entity, rule, answer, chosen = columns[1], columns[2], columns[3], walks.fired
    state.work[:], state.joins[:] = 0, 0
    well_typed = allowed[(query[1] + graph.num_relations) % len(allowed), kind[query[0]]]
    set_hidden(graph, walks, query, True)
    for root in roots_of(tree, query[1]):
        begin(tree, walks, root, query[0])
        while advance(graph, tree, walks):
            uses = tree.use[tree.first_use[state.node] : tree.first_use[state.node + 1]]
            depth, ends, takes = state.depth, rows[state.depth + 1], allowed[query[1]]
            state.overflow |= size + len(uses) * state.kept > len(rule)
            state.overflow |= state.work[depth] > state.limit
            for use in uses[: 0 if state.overflow or not well_typed else len(uses)]:
                # First the walks to open answers, with no branch; then a column at a time.
                count, first = 0, np.uint64(size)
                for walk in range(np.uint32(state.kept)):
                    to = np.uint32(ends[walk, 0])
                    if slot[to] == 0 and takes[kind[to]]:
                        slot[to], entity[answers], answers = 1, to, answers + 1
                    chosen[np.uint32(count)] = walk
                    count += slot[to] > 0
                number, steps, size = rule_of[use], step_of[use], size + count
                for i in range(np.uint64(count)):
                    rule[first + i], answer[first + i] = number, ends[np.uint32(chosen[i]), 0]
                for atom, step in enumerate(steps):
                    for i in range(np.uint64(count)):
                        at = np.uint32(chosen[i])
                        for later in range(depth, step if step >= 0 else depth, -1):
                            at = np.uint32(rows[later + 1, at, PARENT])
                        edge = np.uint32(rows[step + 1, at, EDGE])
                        body[first + i, atom] = fact[edge] if step >= 0 else -1
    set_hidden(graph, walks, query, False)
    return answers, size
