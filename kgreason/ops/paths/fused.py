"""Batches of queries through the compiled loops, on torch's number of threads."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.paths.backward import cross_entropy, propagate_back
from kgreason.ops.paths.forward import clear, loop, spread
from kgreason.ops.paths.layout import Batch, Edges, Goals, Scratch, Weights
from kgreason.ops.simd import Rows, rows
from kgreason.ops.threads import in_threads

# A batch is always cut alike, so that its gradient is the same on any number of threads.
_TASKS = 8
# The weights that all queries share. Each task sums its own gradient of them.
_SHARED = "relation", "by_query", "if_asked", "mix", "profile", "gate_terms"
# The weights that the loops read number by number, and not as vectors.
_NUMBERS = "gate_terms", "query_terms", "factors"
_numbers = itertools.count(1)


class Found(NamedTuple):
    """The `row`, `entity` and `score` `[n]` of answers."""

    row: Tensor
    entity: Tensor
    score: Tensor


class FusedPaths:
    """Runs the stock path network over `edges`. Each thread keeps its scratch between calls."""

    def __init__(self, edges: Edges, keep: int, fanout: int) -> None:
        self.edges, self.entities = edges, len(edges.log_degree)
        self.keep, self.fanout = min(keep, self.entities), fanout
        self.largest_run = int(np.diff(edges.first_edge).max(initial=0))
        sizes = np.minimum(np.diff(edges.first_edge), fanout)
        sent = np.diff(np.append(0, sizes.cumsum(dtype=np.int64))[edges.first_run]) + 1
        self.messages = int(np.partition(sent, -self.keep)[-self.keep :].sum())
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.edges, self.keep, self.fanout)

    def scores(self, weights: Weights[Tensor], queries: tuple[Tensor, ...]) -> Iterator[Found]:
        """The answers of `queries`, which are the columns of a `Batch`, a few queries at a time."""
        batch, tables = self.batch(queries), as_arrays(weights)
        most = min(self.entities, len(weights.mix) * self.messages)

        def run(part: range) -> Found:
            columns = [np.empty(len(part) * most, kind) for kind in (int, int, np.float32)]
            size = 0
            with self.scratch(weights) as scratch:
                # Proofs call the same `spread`. A copy within another loop would round differently.
                for query in part:
                    reached = spread(self.edges, tables, scratch, batch, query)
                    size = _collect(scratch, batch, query, reached, size, *columns)
            return Found(*(torch.from_numpy(column[:size]) for column in columns))

        return in_threads(run, task_parts(len(batch.head)))

    def loss(self, weights: Weights[Tensor], queries: tuple[Tensor, ...], goals: Goals) -> Tensor:
        """The summed cross-entropy."""
        if goals.targets.min(initial=0) < 0 or goals.targets.max(initial=0) >= self.entities:
            raise IndexError("an answer has an id that the graph lacks")
        batch, tables = self.batch(queries), as_arrays(weights)
        parts, unmix = task_parts(len(goals.targets)), rows(weights.mix.mT.contiguous())
        own = {n: torch.zeros_like(x) for n, x in weights._asdict().items() if n not in _SHARED}
        sums, views = self._sums(weights)
        arrays = {name: _as_array(name, table) for name, table in own.items()}

        def run(task: int) -> float:
            for table in views[task].values():
                table.view(np.float32).fill(0)
            fixed = self.edges, tables, unmix, Weights(**arrays, **views[task])
            with self.scratch(weights) as scratch:
                return _learn(*fixed, scratch, batch, goals, parts[task].start, parts[task].stop)

        loss = sum(in_threads(run, range(len(parts))))
        shared = {name: x[: len(parts)].sum(dim=0) for name, x in sums.items()}
        return _KnownGradient.apply(loss, Weights(**own, **shared), *weights)

    def batch(self, queries: tuple[Tensor, ...]) -> Batch:
        columns = (column.contiguous().numpy() for column in queries)
        return Batch._make([*columns, self.keep, self.fanout, next(_numbers)])

    @contextmanager
    def scratch(self, weights: Weights[Tensor]) -> Iterator[Scratch]:
        """This thread's. An interrupt may leave a query in it, so it is then not used again."""
        own = vars(self._local).pop("scratch", None) or Scratch.reserve(
            self.entities, weights.relation.shape, self.keep, self.messages
        )
        yield own
        self._local.scratch = own

    def _sums(self, weights: Weights[Tensor]) -> tuple[dict[str, Tensor], list[dict[str, Rows]]]:
        """Room for each task's gradient, also as arrays. It is kept: fresh pages are slow."""
        if not hasattr(self._local, "sums"):
            tables = {name: getattr(weights, name) for name in _SHARED}
            sums = {name: x.new_empty(_TASKS, *x.shape) for name, x in tables.items()}
            views = [{n: _as_array(n, x[task]) for n, x in sums.items()} for task in range(_TASKS)]
            self._local.sums = sums, views
        return self._local.sums


class _KnownGradient(torch.autograd.Function):
    """A loss whose gradient was found with it, while each query's states were in the cache."""

    @staticmethod
    def forward(ctx: Any, loss: float, gradient: Weights[Tensor], *weights: Tensor) -> Tensor:
        ctx.gradient = gradient
        return weights[0].new_tensor(loss)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(table.mul_(slope) for table in vars(ctx).pop("gradient"))


def task_parts(size: int) -> list[range]:
    cuts = sorted({size * task // _TASKS for task in range(_TASKS + 1)})
    return list(map(range, cuts, cuts[1:]))


def as_arrays(weights: Weights[Tensor]) -> Weights[np.ndarray]:
    return Weights(*map(_as_array, weights._fields, weights))


def _as_array(name: str, table: Tensor) -> np.ndarray:
    table = table.detach().contiguous()
    return table.numpy() if name in _NUMBERS else rows(table)


@loop
def _collect(
    scratch: Scratch,
    batch: Batch,
    query: int,
    reached: int,
    size: int,
    queries: np.ndarray,
    entities: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Adds a query's answers to the `size` in the columns of a `Found`. Returns their number."""
    for entity in scratch.reached[:reached]:
        queries[size], entities[size], scores[size] = query, entity, scratch.score[entity]
        size += scratch.score[entity] != -np.inf
    clear(scratch, batch, query, reached)
    return size


@loop
def _learn(
    edges: Edges,
    weights: Weights,
    unmix: Rows,
    gradient: Weights,
    scratch: Scratch,
    batch: Batch,
    goals: Goals,
    start: int,
    stop: int,
) -> float:
    loss = 0.0
    for query in range(start, stop):
        reached = spread(edges, weights, scratch, batch, query)
        loss += cross_entropy(edges, gradient, scratch, batch, goals, query, reached)
        propagate_back(edges, weights, unmix, gradient, scratch, batch, query, reached)
        clear(scratch, batch, query, reached)
    return loss
