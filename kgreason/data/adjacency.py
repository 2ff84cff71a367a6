"""A `FactIndex` as plain arrays, for compiled loops on the CPU."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from kgreason.data.fact_index import FactIndex
from kgreason.ops import offsets

Ints = NDArray[np.integer]
Floats = NDArray[np.floating]


class Adjacency(NamedTuple):
    """The directed edges in the index's order. A *run* is the edges of one source and relation.

    Attributes:
        first_run: `[entities + 1]`, where each entity's runs begin.
        first_edge: `[runs + 1]`, where each run's edges begin.
        run_rel: `[runs]`.
        target, run_of, twin: `[edges]`; the twin is the same fact in the other direction.
        edge_of_fact: `[facts]`, one of its two edges.
    """

    first_run: Ints
    first_edge: Ints
    run_rel: Ints
    target: Ints
    run_of: Ints
    twin: Ints
    edge_of_fact: Ints
    num_relations: int

    @classmethod
    def from_index(cls, index: FactIndex) -> Self:
        directed = 2 * index.num_relations
        runs, run_of, size = (index.keys // index.num_entities).unique_consecutive(
            return_inverse=True, return_counts=True
        )
        pairs = index.edges_of_fact[:-1]
        twin = torch.empty_like(run_of).scatter_(0, pairs.flatten(), pairs.flip(1).flatten())
        columns = (
            offsets((runs // directed).bincount(minlength=index.num_entities)),
            offsets(size),
            runs % directed,
            index.target,
            run_of,
            twin,
            pairs[:, 0],
        )
        arrays = [column.int().contiguous().cpu().numpy() for column in columns]
        return cls._make([*arrays, index.num_relations])

    @property
    def run_source(self) -> Ints:
        """`[runs]`."""
        return np.repeat(np.arange(len(self.first_run) - 1), np.diff(self.first_run))
