"""Support and body sizes of all chain rules of one length."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import Adjacency, FactIndex
from kgreason.mining.last_step import MOST_DIRECTED_RELATIONS, count_last_step
from kgreason.mining.sums import SumsByKey
from kgreason.mining.walks import Pairs, PathSample
from kgreason.ops import find_all, group_rows, offsets, ragged_range


class RuleCounts(NamedTuple):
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


class _Sums(NamedTuple):
    """By `body * 2R + head`, but `body_size` by body."""

    support: SumsByKey
    body_size: SumsByKey
    pca_size: SumsByKey


def count_rules(index: FactIndex, paths: PathSample, *, compiled: bool = True) -> RuleCounts:
    """Counts every rule whose body is a type of path in `paths`, for every head at once.

    Args:
        compiled: on a CPU, use loops for the starts that are not sampled. The counts are the same.
    """
    directed, sums = 2 * index.num_relations, _Sums(*(SumsByKey(index.keys) for _ in range(3)))
    compiled &= index.keys.is_cpu and paths.length > 1 and directed <= MOST_DIRECTED_RELATIONS
    by_loops = (paths.starts.cost < paths.start_limit) & compiled
    if by_loops.any():
        _add_stems(sums, Adjacency.from_index(index), paths.stems(by_loops))
    if not by_loops.all():
        _add_pairs(sums, index, paths.chunks(~by_loops))
    for part in sums:
        part.add_other_processes()
    rule, count = sums.support.totals()
    body = rule // directed
    return RuleCounts(body, rule % directed, count, sums.body_size.at(body), sums.pca_size.at(rule))


def _add_stems(sums: _Sums, graph: Adjacency, chunks: Iterable[tuple[Tensor, Tensor]]) -> None:
    for stem, visited in chunks:
        rows = torch.from_numpy(count_last_step(graph, stem.numpy(), visited.numpy()))
        body, head, support, pca_size, body_size = rows.unbind(1)
        rule = body * (2 * graph.num_relations) + head
        sums.pca_size.add(rule, pca_size)
        sums.support.add(rule[support > 0], support[support > 0])
        sums.body_size.add(body[body_size > 0], body_size[body_size > 0])


def _add_pairs(sums: _Sums, index: FactIndex, chunks: Iterable[Pairs]) -> None:
    directed, source = 2 * index.num_relations, index.source
    pair_keys, edge_by_pair = (source * index.num_entities + index.target).sort(stable=True)
    first, _ = group_rows([source, index.rel])
    relations_of = index.rel[first]
    relations_ptr = offsets(source[first].bincount(minlength=index.num_entities))
    for pairs in chunks:
        row, position = find_all(pair_keys, pairs.source * index.num_entities + pairs.target)
        rule = pairs.body[row] * directed + index.rel[edge_by_pair[position]]
        sums.support.add(rule, torch.ones_like(rule))

        entity, body, size = _runs(pairs)
        sums.body_size.add(body, size)
        start = relations_ptr[entity]
        row, position = ragged_range(start, relations_ptr[entity + 1] - start)
        sums.pca_size.add(body[row] * directed + relations_of[position], size[row])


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
