"""Finding and renumbering facts that are given as ids, with no index."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgreason.ops import group_rows


def renumber(triples: Tensor, new_id: Tensor) -> Tensor:
    """`triples` `[n, 3]` with `new_id[e]` in place of each entity `e`."""
    return torch.stack([new_id[triples[:, 0]], triples[:, 1], new_id[triples[:, 2]]], dim=1)


def pair_keys(ends: Tensor, num_entities: int) -> Tensor:
    """One integer `[n]` for each pair of `ends` `[2, n]` in either order, or −1 for a loop."""
    low, high = ends[0].minimum(ends[1]), ends[0].maximum(ends[1])
    return (low * num_entities + high).masked_fill_(low == high, -1)


def is_among(triples: Tensor, others: Tensor) -> Tensor:
    """Whether each of `triples` `[n, 3]` is one of `others` `[m, 3]`, `[n]`."""
    return positions(triples.unbind(1), others.unbind(1)) >= 0


def positions(wanted: Sequence[Tensor], listed: Sequence[Tensor]) -> Tensor:
    """The first row `[n]` of `listed` that equals each row of `wanted`, or −1.

    They are the three columns of triples, `[n]` and `[m]`. Only rows whose head the other side has
    are sorted, so a few triples cost one scan of many.
    """
    found = torch.full_like(wanted[0], -1)
    if len(found) == 0 or len(listed[0]) == 0:
        return found
    rows = rows_with(listed[0], wanted[0])
    asked = rows_with(wanted[0], listed[0][rows])
    first, group = group_rows(
        [torch.cat([theirs[rows], own[asked]]) for own, theirs in zip(wanted, listed, strict=True)]
    )
    match = first[group[len(rows) :]].clamp_(max=len(rows))
    return found.index_copy_(0, asked, pad(rows, (0, 1), value=-1)[match])


def rows_with(ids: Tensor, wanted: Tensor) -> Tensor:
    """The positions `[k]` of those `ids` `[n]` that are among `wanted` `[m]`, with no sort."""
    if len(ids) == 0 or len(wanted) == 0:
        return ids[:0]
    size = int(ids.max().maximum(wanted.max())) + 1
    is_wanted = ids.new_zeros(size, dtype=torch.bool).index_fill_(0, wanted, True)
    return is_wanted.index_select(0, ids).nonzero()[:, 0]


def ascends(head: Tensor, relation: Tensor, tail: Tensor) -> bool:
    """Whether the facts, each column `[n]`, are in strict order, and so have no repeats."""
    ordered = tail[1:] > tail[:-1]
    for column in (relation, head):
        ordered = (column[1:] > column[:-1]) | (ordered & (column[1:] == column[:-1]))
    return bool(ordered.all())
