"""The memory that the counting loops work in. Each thread keeps one, and leaves it clean."""

import threading
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kgreason.data import MAX_CHAIN, Adjacency, Floats, Ints

_FIRST_ROWS = 2**21
_own = threading.local()

# What `Output.filled` counts. A query that did not fit sets `OVERFLOW`.
ANSWERS, ENTRIES, OVERFLOW = range(3)


class Hidden(NamedTuple):
    """What one query hides: a mask of the edges, and how many each run and entity lost."""

    edge: NDArray[np.bool_]
    of_run: Ints
    of_entity: Ints


class Walks(NamedTuple):
    """The depth-first search of the trie; most arrays have a row for each depth.

    Attributes:
        visited, strength: the walks that reach the current node, latest entity first.
        step: rows of a walk, a run that it can take, and the next such row of that relation.
        first_step, size: by relation, where that list begins, and the edges in it.
        child: by relation, whether it leads to a child that is still within the limit.
        total, reached: the summed strength by entity, and the entities where it is not 0.
    """

    visited: Ints
    strength: Floats
    step: Ints
    first_step: Ints
    size: Ints
    child: Ints
    total: Floats
    reached: Ints


class Output(NamedTuple):
    """The columns of `Counts`. `slot` has 1 + each entity's answer: 0 for none, −1 if known."""

    query: Ints
    entity: Ints
    answer: Ints
    use: Ints
    strength: Floats
    slot: Ints
    filled: Ints


class Scratch(NamedTuple):
    hidden: Hidden
    walks: Walks
    out: Output


def scratch_for(graph: Adjacency, *, larger: bool = False) -> Scratch:
    """This thread's scratch, with room for `graph`; `larger` doubles its room for rows."""
    had = getattr(_own, "sizes", (0, 0, 0, _FIRST_ROWS))
    needed = len(graph.target), len(graph.first_run), 2 * graph.num_relations, had[3] << larger
    if (sizes := tuple(map(max, had, needed))) != had:
        _own.sizes, _own.scratch = sizes, _allocate(*sizes)
    return _own.scratch


def _allocate(edges: int, entities: int, directed: int, rows: int) -> Scratch:
    def ints(*shape: int) -> Ints:
        return np.zeros(shape, np.int32)

    def floats(*shape: int) -> Floats:
        return np.zeros(shape, np.float32)

    walks = Walks(
        visited=ints(MAX_CHAIN, rows // 16, MAX_CHAIN - 1),
        strength=floats(MAX_CHAIN, rows // 16),
        step=ints(MAX_CHAIN, rows // 4, 3),
        first_step=ints(MAX_CHAIN, directed),
        size=np.zeros((MAX_CHAIN, directed), np.int64),
        child=ints(directed),
        total=floats(entities),
        reached=ints(entities),
    )
    filled = np.zeros(3, np.int64)
    out = Output(
        ints(rows), ints(rows), ints(rows), ints(rows), floats(rows), ints(entities), filled
    )
    return Scratch(Hidden(np.zeros(edges, np.bool_), ints(edges), ints(entities)), walks, out)


@njit(cache=True, nogil=True)
def set_hidden(graph: Adjacency, hidden: Hidden, facts: Ints, state: bool) -> None:
    """Hides `facts` `[k]`, which may have −1 and repeats, or shows them again."""
    for fact in facts:
        if fact >= 0 and hidden.edge[graph.edge_of_fact[fact]] != state:
            for edge in (graph.edge_of_fact[fact], graph.twin[graph.edge_of_fact[fact]]):
                hidden.edge[edge] = state
                hidden.of_run[graph.run_of[edge]] += 2 * state - 1
                hidden.of_entity[graph.target[edge]] += 2 * state - 1


@njit(cache=True, nogil=True)
def edges_of(graph: Adjacency, entity: int, rel: int) -> tuple[int, int]:
    """Where the edges of `entity` with the relation `rel` begin and end."""
    start, end = graph.first_run[entity], graph.first_run[entity + 1]
    run = start + np.searchsorted(graph.run_rel[start:end], rel)
    found = run < end and graph.run_rel[run] == rel
    return graph.first_edge[run], graph.first_edge[run + found]
