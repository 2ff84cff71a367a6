"""Scatter-max that also says which element won."""

import torch
from torch import Tensor

try:
    import torch_scatter
except ImportError:
    torch_scatter = None


def scatter_max(values: Tensor, group: Tensor, num_groups: int) -> tuple[Tensor, Tensor]:
    """The largest value of each group, and its position.

    Among equal values the first wins, and the winner alone gets the gradient. NaN wins over any
    number, so that a fault is never masked. A group with nothing above −inf gives −inf and −1.

    Args:
        values: `[n]`, floating point.
        group: `[n]`, each in `[0, num_groups)`.

    Returns:
        The maxima and the winners, both `[num_groups]`.
    """
    # +inf becomes the largest finite number, to leave room for NaN above it.
    ordered = values.detach().nan_to_num(nan=torch.inf, neginf=-torch.inf)
    peak = ordered.new_full((num_groups,), -torch.inf)
    # torch-scatter's CUDA kernel settles ties by a race, if it was built at all.
    if torch_scatter is None or values.is_cuda:
        peak.scatter_reduce_(0, group, ordered, "amax")
        winner = _first_at_peak(ordered, group, peak)
    else:
        _, winner = torch_scatter.scatter_max(ordered, group, out=peak)
    empty = peak == -torch.inf
    padded = torch.cat([values, values.new_full((1,), -torch.inf)])
    maxima = padded.index_select(0, winner.masked_fill(empty, len(values)))
    return maxima, winner.masked_fill(empty, -1)


def _first_at_peak(values: Tensor, group: Tensor, peak: Tensor) -> Tensor:
    position = torch.arange(len(values), device=values.device)
    position.masked_fill_(values != peak[group], len(values))
    return group.new_full(peak.shape, len(values)).scatter_reduce_(0, group, position, "amin")
