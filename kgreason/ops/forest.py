"""Builds a large `PrefixTree` within the memory budget, a few roots at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from kgreason import memory
from kgreason.ops.chunks import split_by_rows
from kgreason.ops.prefix_tree import PrefixTree

_BYTES_OF_A_USE = 512


def built_in_chunks(key: Tensor, build: Callable[[Tensor], PrefixTree]) -> PrefixTree:
    """The tree that `build` gives for all rows of `key` `[n]`, from calls for some rows `[m]`."""
    if len(key) <= memory.at_once(_BYTES_OF_A_USE):
        return build(torch.arange(len(key), device=key.device))
    order = key.argsort(stable=True)
    uses = key[order].unique_consecutive(return_counts=True)[1]
    sizes = [int(uses[keys].sum()) for keys in split_by_rows(uses, _BYTES_OF_A_USE)]
    trees = [build(rows) for rows in order.split(sizes)]
    levels = sorted((level for tree in trees for level in _levels(tree)), key=lambda own: own[0])
    roots = [np.concatenate(column) for column in zip(*(tree[:4] for tree in trees), strict=True)]
    rel, children, ending, *rest = map(np.concatenate, zip(*(x for _, x in levels), strict=True))
    first_child = np.insert(children, 0, len(roots[0])).cumsum(dtype=np.int32)
    first_use = np.insert(ending, 0, 0).cumsum(dtype=np.int32)
    return PrefixTree._make([*roots, rel, first_child, first_use, *rest])


def _levels(tree: PrefixTree) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Each depth, with its nodes' steps, their numbers of children and of uses, and those uses."""
    depth, start, stop = 0, 0, len(tree.key)
    while start < stop:
        counts = (np.diff(first[start : stop + 1]) for first in (tree.first_child, tree.first_use))
        uses = slice(tree.first_use[start], tree.first_use[stop])
        yield depth, [tree.rel[start:stop], *counts, *(column[uses] for column in tree[-3:])]
        depth, start, stop = depth + 1, stop, tree.first_child[stop]
