"""Work in chunks that fit in the memory budget. No result depends on their size."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from kgreason import memory
from kgreason.ops.ragged import segment_sum

# Keys `[n]` that are not negative, and their integer amounts `[n, ...]`.
Amounts = tuple[Tensor, Tensor]

_PAST_ALL_KEYS = 2**63 - 1


def split_by_rows(rows: Tensor, bytes_of_a_row: int) -> tuple[Tensor, ...]:
    """The numbers of `n` items that make so many `rows` `[n]`, in at least one chunk."""
    chunk = (rows.cumsum(0) - rows) // memory.at_once(bytes_of_a_row)
    sizes = chunk.unique_consecutive(return_counts=True)[1].tolist()
    return torch.arange(len(rows), device=rows.device).split(sizes or [0])


def sums_by_key(chunks: Callable[[], Iterable[Amounts]], most: int) -> Iterator[Amounts]:
    """The distinct keys of one or more `chunks`, ascending, and their sums: `most` at a time.

    Each such range of keys takes another pass over the `chunks`.
    """
    low = 0
    while low < _PAST_ALL_KEYS:
        parts, pending, high = [], 0, _PAST_ALL_KEYS
        for key, amount in chunks():
            if (low, high) != (0, _PAST_ALL_KEYS):
                wanted = (key >= low) & (key < high)
                key, amount = key[wanted], amount[wanted]
            parts.append((key, amount))
            if (pending := pending + len(key)) > most:
                sums, high = _lowest_sums(parts, most, high)
                parts, pending = [sums], 0
        sums, low = _lowest_sums(parts, most, high)
        parts.clear()
        yield sums


def _lowest_sums(parts: list[Amounts], most: int, high: int) -> tuple[Amounts, int]:
    """The sums of the `most` lowest keys, and the first key left out, or else `high`."""
    key, amount = map(torch.cat, zip(*parts, strict=True))
    key, group = key.unique(return_inverse=True)
    sums = segment_sum(amount, group, len(key))
    return (key[:most], sums[:most]), int(key[most]) if len(key) > most else high
