"""Comparisons within the rows of a dense or sparse score matrix."""

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.compiler import compiled
from kgreason.ops.ragged import find, segment_sum
from kgreason.ops.scatter import scatter_max


def require_numbers(scores: Tensor) -> Tensor:
    """Returns `scores` `[batch, entities]`; NaN, which has no rank, is an error."""
    values = scores.values() if scores.is_sparse else scores
    if values.numel() and values.max().isnan():
        raise FloatingPointError("the model gave NaN scores")
    return scores


def strike(scores: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """Sets the entries `row`, `column` `[n]` of `scores` `[batch, entities]` to −inf, in place."""
    if not scores.is_sparse:
        return scores.index_put_((row, column), scores.new_tensor(-torch.inf))
    position = position_of(scores, row, column)
    scores.values()[position[position >= 0]] = -torch.inf
    return scores


def score_of(scores: Tensor, column: Tensor) -> Tensor:
    """One score `[batch]` from each row of `scores` `[batch, entities]`; −inf if there is none."""
    inside = column < scores.size(1)
    picked = cells_of(scores, torch.arange(len(column), device=column.device), column * inside)
    return picked.masked_fill(~inside, -torch.inf)


def cells_of(scores: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """`scores[row, column]` `[n]`, which is −inf where a sparse matrix has no entry."""
    if not scores.is_sparse:
        return scores[row, column]
    values = torch.nn.functional.pad(scores.values(), (0, 1), value=-torch.inf)
    return values[position_of(scores, row, column)]


def count_rivals(scores: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
    """How many of `scores` `[batch, entities]` are above, and at, each row's `level` `[batch]`."""
    if not scores.is_sparse:
        if scores.is_cpu and scores.dtype == level.dtype == torch.float:
            counts = _count_rivals(scores.contiguous().numpy(), level.contiguous().numpy())
            return torch.from_numpy(counts[0]), torch.from_numpy(counts[1])
        return (scores > level[:, None]).sum(dim=1), (scores == level[:, None]).sum(dim=1)
    row, values = scores.indices()[0], scores.values()
    outcome = torch.stack([values > level[row], values == level[row]], dim=1)
    above, tied = segment_sum(outcome.long(), row, len(level)).unbind(1)
    return above, tied


def best_entries(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns, both `[n]` and sorted, of all that ties for first place in its row."""
    if not scores.is_sparse:
        # Nothing equals NaN, so a row with no score has no best entry.
        best = scores.amax(dim=1, keepdim=True).nan_to_num(neginf=torch.nan, posinf=torch.inf)
        row, column = (scores == best).nonzero().unbind(1)
        return row, column
    (row, column), values = scores.indices(), scores.values()
    first = (values == scatter_max(values, row, scores.size(0))[0][row]) & (values > -torch.inf)
    return row[first], column[first]


def position_of(scores: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """Where the cells `row`, `column` `[n]` are among the values of sparse `scores`, or −1."""
    stored_row, stored_column = scores.indices()
    return find(stored_row * scores.size(1) + stored_column, row * scores.size(1) + column)


@compiled()
def _count_rivals(scores: np.ndarray, level: np.ndarray) -> np.ndarray:
    counts = np.empty((2, len(level)), np.int64)
    for row in range(len(level)):
        own, bar, above, tied = scores[row], level[row], np.int32(0), np.int32(0)
        for column in range(len(own)):
            above = np.int32(above + (own[column] > bar))
            tied = np.int32(tied + (own[column] == bar))
        counts[0, row], counts[1, row] = above, tied
    return counts
