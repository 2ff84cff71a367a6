"""Support and body sizes of all chain rules of one length."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex
from kgreason.mining.walks import Pairs, PathSample
from kgreason.utils import find_all, group_rows, offsets, processes, ragged_range, segment_sum

_ROWS_AT_ONCE = 2**21


class Counts(NamedTuple):
    """One row `[n]` for each body and directed head relation with some support.

    The counts are those within the sample; `PathSample.scale` extrapolates them.

    Attributes:
        support: pairs that the body and the head both connect.
        body_size: pairs that the body connects.
        pca_size: those of them whose source has some edge of the head relation.
    """

    body: Tensor
    head: Tensor
    support: Tensor
    body_size: Tensor
    pca_size: Tensor


class SumsByKey:
    """Sums by key over many chunks, in memory that follows the number of distinct keys."""

    def __init__(self, like: Tensor) -> None:
        self.parts = [(like[:0], like[:0])]
        self.pending = 0

    def add(self, key: Tensor, amount: Tensor) -> None:
        self.parts.append((key, amount))
        self.pending += len(key)
        if self.pending > max(_ROWS_AT_ONCE, len(self.parts[0][0])):
            self.totals()

    def totals(self) -> tuple[Tensor, Tensor]:
        key, amount = map(torch.cat, zip(*self.parts, strict=True))
        key, group = key.unique(return_inverse=True)
        self.parts, self.pending = [(key, segment_sum(amount, group, len(key)))], 0
        return self.parts[0]

    def add_other_processes(self) -> None:
        key, amount = map(processes.gathered, self.totals())
        self.parts = [(key, amount)]

    def at(self, key: Tensor) -> Tensor:
        keys, amount = self.totals()
        return amount[torch.searchsorted(keys, key)]


def count_rules(index: FactIndex, paths: PathSample) -> Counts:
    """Counts every rule whose body is a type of path in `paths`, for every head at once."""
    directed, source = 2 * index.num_relations, index.source
    pair_keys, edge_by_pair = (source * index.num_entities + index.target).sort(stable=True)
    first, _ = group_rows([source, index.rel])
    relations_of = index.rel[first]
    relations_ptr = offsets(source[first].bincount(minlength=index.num_entities))

    support, body_size, pca_size = SumsByKey(source), SumsByKey(source), SumsByKey(source)
    for pairs in paths.chunks():
        key = pairs.source * index.num_entities + pairs.target
        row, position = find_all(pair_keys, key)
        support.add(pairs.body[row] * directed + index.rel[edge_by_pair[position]], row * 0 + 1)

        entity, body, size = _runs(pairs)
        body_size.add(body, size)
        start = relations_ptr[entity]
        row, position = ragged_range(start, relations_ptr[entity + 1] - start)
        pca_size.add(body[row] * directed + relations_of[position], size[row])

    for sums in (support, body_size, pca_size):
        sums.add_other_processes()
    rule, count = support.totals()
    body = rule // directed
    return Counts(body, rule % directed, count, body_size.at(body), pca_size.at(rule))


def _runs(pairs: Pairs) -> tuple[Tensor, Tensor, Tensor]:
    """Each source and body in `pairs` once, with its number of targets; all are `[n]`."""
    is_first = torch.ones_like(pairs.body, dtype=torch.bool)
    is_first[1:] = (pairs.source.diff() != 0) | (pairs.body.diff() != 0)
    first = is_first.nonzero()[:, 0]
    return (
        pairs.source[first],
        pairs.body[first],
        first.diff(append=first.new_tensor([len(is_first)])),
    )
