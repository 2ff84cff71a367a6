"""The best few of each group."""

import torch
from torch import Tensor
from torch_geometric.utils import cumsum

from kgreason.ops.ragged import segment_cumsum


def best_in_groups(values: Tensor, group: Tensor, most: int) -> Tensor:
    """The rows of the `most` highest `values` `[n]` of each `group` `[n]`, by group and best first.

    Among equals, the earlier row wins.
    """
    order = values.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    return order[segment_cumsum(torch.ones_like(order), group[order]) <= most]


def best_in_runs(values: Tensor, run: Tensor, most: int) -> Tensor:
    """`best_in_groups` of `values` `[n]` for a sorted `run` `[n]`, which sorts few of them.

    It pads each run to the longest, so it suits runs of a bounded length.
    """
    size, rows = run.bincount(minlength=1), torch.arange(len(run), device=run.device)
    if (longest := int(size.max())) > 2 * most:
        table, _ = _padded(values, run, cumsum(size), longest)
        least = table.topk(most, sorted=False).values.amin(dim=1)
        rows = (values >= least.index_select(0, run)).nonzero()[:, 0]
    return rows[best_in_groups(values[rows], run[rows], most)]


def as_rows(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Dense or sparse `scores` `[batch, entities]` and their entities, both `[batch, k]`.

    A sparse row is padded with −inf, so that `topk` can find its best without a sort.
    """
    if not scores.is_sparse:
        return scores, torch.arange(scores.size(1), device=scores.device).expand_as(scores)
    row, entity = scores.indices()
    start = torch.searchsorted(row, torch.arange(len(scores) + 1, device=row.device))
    table, cell = _padded(scores.values(), row, start, max([1, *start.diff().tolist()]))
    return table, entity.new_zeros(table.shape).put_(cell, entity)


def _padded(values: Tensor, row: Tensor, start: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """`values` `[n]` as a table `[rows, width]` that −inf fills up, and the cell `[n]` of each.

    Args:
        row, start: `[n]`, sorted, and where each row begins, `[rows + 1]`.
    """
    shift = torch.arange(len(start), device=row.device) * width - start
    cell = torch.arange(len(row), device=row.device) + shift.index_select(0, row)
    table = values.new_full(((len(start) - 1) * width,), -torch.inf)
    return table.scatter_(0, cell, values).view(-1, width), cell
