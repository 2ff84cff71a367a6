"""Sharing work among the processes that torchrun started. Alone, each function does nothing.

Whatever calls one of these must be called by every process, with the same arguments.
"""

import os
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor

_Items = TypeVar("_Items", Tensor, list[Any])


def count() -> int:
    return distributed.get_world_size() if _is_launched() else 1


def rank() -> int:
    """This process's number. Process 0 alone writes files."""
    return distributed.get_rank() if _is_launched() else 0


def is_first() -> bool:
    """Whether this is process 0, also before it has joined the others."""
    return rank() == 0 and ("LOCAL_WORLD_SIZE" not in os.environ or os.getenv("RANK", "0") == "0")


def own_share(items: _Items) -> _Items:
    return items[rank() :: count()]


def summed(values: Tensor) -> Tensor:
    """The sum over the processes of `values`, of any shape; it may be changed in place."""
    if count() > 1:
        distributed.all_reduce(values)
    return values


def from_the_first(values: Tensor) -> Tensor:
    """Overwrites `values`, of any shape, with those of process 0."""
    if count() > 1:
        distributed.broadcast(values, 0)
    return values


def gathered(rows: Tensor) -> Tensor:
    """Every process's `rows` `[n, ...]` in turn; `n` may differ."""
    if count() == 1:
        return rows
    sizes = torch.zeros(count(), dtype=torch.long, device=rows.device)
    sizes[rank()] = len(rows)
    lengths = summed(sizes).tolist()
    padded = rows.new_zeros(max(*lengths, 1), *rows.shape[1:])
    padded[: len(rows)] = rows
    parts = [torch.empty_like(padded) for _ in lengths]
    distributed.all_gather(parts, padded)
    return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])


def sum_gradients(weights: list[Tensor]) -> None:
    """Sums dense and sparse gradients, also where a process has none for a weight."""
    if count() == 1:
        return
    kinds = [(w.grad is not None, w.grad is not None and w.grad.is_sparse) for w in weights]
    anywhere = summed(torch.tensor(kinds, dtype=torch.long, device=weights[0].device)).tolist()
    for weight, (present, sparse) in zip(weights, anywhere, strict=True):
        if sparse:
            own = (
                weight.detach()[:0].to_sparse(1) if weight.grad is None else weight.grad
            ).coalesce()
            rows, values = gathered(own.indices().T).T, gathered(own.values())
            weight.grad = torch.sparse_coo_tensor(
                rows, values, weight.shape, check_invariants=False
            )
        elif present:
            weight.grad = summed(torch.zeros_like(weight) if weight.grad is None else weight.grad)


def _is_launched() -> bool:
    return distributed.is_available() and distributed.is_initialized()
