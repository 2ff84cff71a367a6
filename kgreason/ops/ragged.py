"""Ragged arrays and relational joins, as flat integer tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor


def take(rows: Tensor, *tables: Tensor) -> list[Tensor]:
    """`table[rows]` for each table `[m, ...]`, with `rows` `[n]`; faster than indexing on a CPU."""
    return [table.index_select(0, rows) for table in tables]


def ragged_range(start: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Concatenates `arange(start[i], start[i] + counts[i])`; both arguments are `[n]`.

    Returns:
        The `i` of each element and the element itself, both `[counts.sum()]`.
    """
    row = torch.repeat_interleave(counts)
    shift = start - (counts.cumsum(0) - counts)
    return row, torch.arange(len(row), device=row.device) + shift.index_select(0, row)


def segment_sum(values: Tensor, group: Tensor, num_groups: int) -> Tensor:
    """Sums `values` `[n, ...]` by `group` `[n]` into `[num_groups, ...]`."""
    # PyG's `scatter` takes over twice as long for a few hundred values, and no int32 groups.
    return values.new_zeros(num_groups, *values.shape[1:]).index_add_(0, group, values)


def segment_cumsum(values: Tensor, group: Tensor) -> Tensor:
    """Running totals `[n]` of integer `values` `[n]` within each run of a sorted `group` `[n]`."""
    running = values.cumsum(0)
    return running - (running - values)[torch.searchsorted(group, group)]


def find(sorted_keys: Tensor, keys: Tensor) -> Tensor:
    """The position `[n]` of each of `keys` `[n]` in `sorted_keys` `[m]`, or −1."""
    if len(sorted_keys) == 0:
        return torch.full_like(keys, -1)
    position = torch.searchsorted(sorted_keys, keys).clamp_(max=len(sorted_keys) - 1)
    return position.masked_fill_(sorted_keys.index_select(0, position) != keys, -1)


def find_all(sorted_keys: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Each row of `keys` `[n]` with each of its positions in `sorted_keys` `[m]`; both `[k]`."""
    start = torch.searchsorted(sorted_keys, keys)
    return ragged_range(start, torch.searchsorted(sorted_keys, keys, right=True) - start)


def group_rows(columns: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Groups the equal rows of a table of non-negative integers, in lexicographic order.

    Args:
        columns: the table's columns, each `[n]`.

    Returns:
        Each group's first row `[groups]`, and each row's group `[n]`.
    """
    key = columns[0]
    if len(key) == 0:
        return key, key
    key_range, *ranges = (torch.stack([column.max() for column in columns]) + 1).tolist()
    for column, size in zip(columns[1:], ranges, strict=True):
        if key_range * size >= 2**63:
            distinct, key = key.unique(return_inverse=True)
            key_range = len(distinct)
        key, key_range = key * size + column, key_range * size
    if key_range <= 4 * len(key):  # Dense keys need no sort.
        position = torch.arange(len(key), device=key.device)
        first = key.new_full((key_range,), len(key)).scatter_reduce_(0, key, position, "amin")
        present = first < len(key)
        return first[present], (present.cumsum(0) - 1).index_select(0, key)
    key, order = key.sort(stable=True)
    is_first = torch.ones_like(key, dtype=torch.bool)
    is_first[1:] = key[1:] != key[:-1]
    return order[is_first], torch.empty_like(order).scatter_(0, order, is_first.cumsum(0) - 1)


def distinct_rows(table: Tensor) -> Tensor:
    """`table.unique(dim=0)` for non-negative integers `[n, k]`, with no tensor for each row."""
    return table[group_rows(table.unbind(1))[0]]


def fair_share(demand: Tensor, group: Tensor, num_groups: int, budget: int) -> Tensor:
    """Cuts the largest demands first, until no group's total exceeds `budget`.

    Args:
        demand: `[n]`, non-negative integers.
        group: `[n]`, sorted.

    Returns:
        What each demand is granted, `[n]`. A group within the budget gets all that it asks.
    """
    level = demand.new_zeros(num_groups)
    for bit in reversed(range(budget.bit_length())):
        raised = level + (1 << bit)
        fits = segment_sum(demand.minimum(raised[group]), group, num_groups) <= budget
        level = torch.where(fits, raised, level)
    granted = demand.minimum(level[group])
    spare = budget - segment_sum(granted, group, num_groups)
    wants_more = demand > granted
    return granted + (wants_more & (segment_cumsum(wants_more.long(), group) <= spare[group]))
