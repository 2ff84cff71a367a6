"""The memory that a stage may use for its work, beside the graph and the model."""

import math
from typing import TYPE_CHECKING

from kgreason.defaults import MEMORY_GIB
from kgreason.errors import InputError

if TYPE_CHECKING:  # `kgreason --help` loads this module, and must not wait for torch.
    import torch

_LEAST_GIB, _MOST_GIB = 0.001, 4096
# Larger blocks of scores are no faster on a CPU, and a few queries at a time are far slower.
_BEST_SCORES, _FEWEST_QUERIES, _FEWEST_SPARSE_QUERIES, _MOST_QUERIES = 2**23, 64, 128, 512
# A score, a teacher's score beside it, and the masks and copies made of them.
_BYTES_OF_A_SCORE = 16
# A sparse score has its two ids, and is sorted. A typical query has at most so many.
_BYTES_OF_A_SPARSE_SCORE, _MOST_SPARSE_SCORES = 128, 2**14

_budget: float | None = None


def set_memory_budget(gib: float | None = None) -> None:
    """Sets this process's working memory, on any device. It decides how much is done at once.

    The graph, its indexes and the model are not part of it, and at least one query always runs.
    None is the default: 1 GiB, or half of a GPU for the stages that can use that much.
    """
    global _budget
    if gib is not None and not _LEAST_GIB <= gib <= _MOST_GIB:
        raise InputError(f"the memory budget is a number of GiB, from 0.001 to 4096, not {gib:g}")
    _budget = gib


def at_once(bytes_each: float, most: float = math.inf, device: "torch.device | None" = None) -> int:
    """How many things fit in the budget, on `device`: at least one, and at most `most`."""
    size = (_budget or MEMORY_GIB) * 2**30
    if _budget is None and device is not None and device.type == "cuda":
        import torch

        size = torch.cuda.get_device_properties(device).total_memory / 2
    return int(max(1, min(size // bytes_each, most)))


def queries_at_once(num_entities: int, *, dense: bool = True) -> int:
    """The size of a batch to score; with `dense`, each query scores every entity."""
    fewest = _FEWEST_QUERIES if dense else _FEWEST_SPARSE_QUERIES
    best = min(max(_BEST_SCORES // num_entities, fewest), _MOST_QUERIES)
    if dense:
        return at_once(_BYTES_OF_A_SCORE * num_entities, best)
    return at_once(_BYTES_OF_A_SPARSE_SCORE * min(num_entities, _MOST_SPARSE_SCORES), best)
