"""Grounding from facts alone, by compiled loops on a CPU. `search.py` does all else, anywhere.

The matches of a query come in the order in which `Search` finds them, so ties fall alike.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from kgreason.data import FactIndex, Ints, TypeFilter
from kgreason.grounding.plan import FREE
from kgreason.grounding.search import Matches
from kgreason.grounding.trie import PlanTrie
from kgreason.ops import in_threads

_MOST_ROWS = 2**23
_UNSEEN, _CLOSED = 0, -1
_own = threading.local()


class _Edges(NamedTuple):
    """As in `FactIndex`; `relptr` is empty if the index has none."""

    rowptr: Ints
    relptr: Ints
    rel: Ints
    target: Ints
    fact: Ints


class _Trie(NamedTuple):
    rel: Ints
    source: Ints
    target: Ints
    distinct: Ints
    child_ptr: Ints
    child: Ints
    plan_ptr: Ints
    rule: Ints
    answer: Ints
    step_of_atom: Ints


def match_facts(
    index: FactIndex,
    trie: PlanTrie,
    types: TypeFilter,
    parts: Sequence[Tensor],
    budget: int,
    rows: int,
) -> list[tuple[int, Matches]]:
    """For each part, how many of its first queries fit in `budget` and `rows`, and their matches.

    The matches' `answer` and `body` hold only until this thread's next call.

    Args:
        trie: has no scans, and no entities to avoid.
        parts: one for each thread to use, `[batch, 2 + k]` as `FactIndex.query_rows` gives them.
    """
    edges = _Edges(*(_array(getattr(index, name)) for name in _Edges._fields))
    steps = _Trie(*(_array(getattr(trie, name)) for name in _Trie._fields))
    kinds = types.allowed.numpy(), types.entity_type.numpy()
    rows = min(rows, _MOST_ROWS)
    shapes = (2, max(min(budget, rows), 2), 2 + 2 * trie.height), (4, rows), (rows, trie.width)

    def match(task: tuple[Tensor, list[Ints]]) -> tuple[int, Matches]:
        queries, (frontier, columns, body) = task
        goal, node = trie.roots(queries[:, 0], queries[:, 1])
        roots = np.searchsorted(goal.numpy(), np.arange(len(queries) + 1)), node.numpy()
        done, answers, size = _match(
            edges, steps, *roots, *kinds, queries.numpy(), budget, frontier, columns, body
        )
        goal, entity, rule, answer = columns
        # These three become part of the network.
        kept = goal[:answers].copy(), entity[:answers].copy(), rule[:size].copy()
        return done, Matches._make(map(torch.from_numpy, (*kept, answer[:size], body[:size])))

    return list(in_threads(match, [(own, _scratch(i, shapes)) for i, own in enumerate(parts)]))


def _scratch(number: int, shapes: tuple[tuple[int, ...], ...]) -> list[Ints]:
    """Kept between calls, since fresh memory is slow to touch. Untouched rows take none."""
    kept = vars(_own).setdefault("scratch", {})
    if number not in kept or tuple(array.shape for array in kept[number]) != shapes:
        kept[number] = [np.empty(shape, np.int64) for shape in shapes]
    return kept[number]


def _array(tensor: Tensor | None) -> Ints:
    return np.empty(0, np.int64) if tensor is None else tensor.numpy()


@njit(cache=True, nogil=True)
def _match(
    edges: _Edges,
    trie: _Trie,
    root_ptr: Ints,
    root: Ints,
    allowed: Ints,
    kind: Ints,
    queries: Ints,
    budget: int,
    frontier: Ints,
    columns: Ints,
    body: Ints,
) -> tuple[int, int, int]:
    """Fills `columns` and `body` with `Matches`; returns the queries, answers and rows done.

    A row of `frontier` has a node and the query's entity, then each step's fact and entity.
    It is one long function, since Numba counts references to each array that a call passes.
    """
    rowptr, relptr, rel_of, target, fact = edges
    step_rel, source, wanted, distinct, child_ptr, child, plan_ptr, rule_of, ends_in, step_of = trie
    goal, entity, rule, answer = columns[0], columns[1], columns[2], columns[3]
    directed, slot = len(allowed), np.zeros(len(kind), np.int32)
    match, answers, size = np.empty(frontier.shape[2], np.int64), 0, 0

    for query in range(len(queries)):
        head, asked, first_answer, first_row = queries[query, 0], queries[query, 1], answers, size
        well_typed = allowed[(asked + directed // 2) % directed, kind[head]]
        known, hidden = _narrowed(rel_of, rowptr[head], rowptr[head + 1], asked), queries[query, 2:]
        for edge in range(known[0], known[1]):
            slot[target[edge]] = _UNSEEN if fact[edge] in hidden else _CLOSED
        count, depth = root_ptr[query + 1] - root_ptr[query], 0
        for row in range(count):
            frontier[0, row, 0], frontier[0, row, 1] = root[root_ptr[query] + row], head
        while count:
            now, onward, joins, matches, width = depth % 2, 0, 0, 0, 2 + 2 * depth
            for row in range(count):
                for column in range(width):
                    match[column] = frontier[now, row, column]
                joins += child_ptr[match[0] + 1] - child_ptr[match[0]]
                for position in range(child_ptr[match[0]], child_ptr[match[0] + 1]):
                    node = child[position]
                    origin, check = source[node], wanted[node]
                    here = match[1 + 2 * origin] if origin >= 0 else -2 - origin
                    if len(relptr):
                        run = here * directed + step_rel[node]
                        start, end = relptr[run], relptr[run + 1]
                    else:
                        start, end = _narrowed(
                            rel_of, rowptr[here], rowptr[here + 1], step_rel[node]
                        )
                    if check != FREE:
                        only = match[1 + 2 * check] if check >= 0 else -2 - check
                        start, end = _narrowed(target, start, end, only)
                    plans = plan_ptr[node + 1] - plan_ptr[node]
                    goes_on = child_ptr[node] < child_ptr[node + 1]
                    if size + plans * (end - start) > len(rule) or (
                        goes_on and onward + end - start > frontier.shape[1]
                    ):
                        return query, first_answer, first_row
                    for edge in range(start, end):
                        is_hidden = False
                        for column in range(len(hidden)):
                            is_hidden |= hidden[column] == fact[edge]
                        if is_hidden:
                            continue
                        matches += 1
                        repeats = False
                        for earlier in range(depth + 1):
                            repeats |= match[1 + 2 * earlier] == target[edge]
                        if repeats and distinct[node]:
                            continue
                        match[width], match[width + 1] = fact[edge], target[edge]
                        if goes_on:
                            frontier[1 - now, onward, 0] = node
                            for column in range(1, width + 2):
                                frontier[1 - now, onward, column] = match[column]
                            onward += 1
                        for plan in range(plan_ptr[node], plan_ptr[node + 1]):
                            last = ends_in[plan]
                            to = match[1 + 2 * last] if last >= 0 else -2 - last
                            if slot[to] == _CLOSED or not (well_typed and allowed[asked, kind[to]]):
                                continue
                            if slot[to] == _UNSEEN:
                                slot[to], entity[answers] = 1, to
                                answers += 1
                            rule[size], answer[size] = rule_of[plan], to
                            for atom in range(body.shape[1]):
                                step = step_of[plan, atom]
                                body[size, atom] = match[2 + 2 * step] if step >= 0 else -1
                            size += 1
                if max(joins, matches) > budget:
                    return query, first_answer, first_row
            count, depth = onward, depth + 1

        entity[first_answer:answers].sort()
        for number in range(first_answer, answers):
            goal[number], slot[entity[number]] = query, number
        for row in range(first_row, size):
            answer[row] = slot[answer[row]]
        for number in range(first_answer, answers):
            slot[entity[number]] = _UNSEEN
        for edge in range(known[0], known[1]):
            slot[target[edge]] = _UNSEEN
    return len(queries), answers, size


@njit(cache=True, nogil=True)
def _narrowed(values: Ints, start: int, end: int, wanted: int) -> tuple[int, int]:
    """Where the sorted `values[start:end]` equal `wanted`."""
    own = values[start:end]
    return start + int(np.searchsorted(own, wanted)), start + int(np.searchsorted(own, wanted + 1))
