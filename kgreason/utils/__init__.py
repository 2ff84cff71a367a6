"""Helpers with no knowledge of graphs or rules."""

from kgreason.utils.options import Options
from kgreason.utils.ragged import (
    fair_share,
    find,
    group_rows,
    offsets,
    ragged_range,
    segment_cumsum,
    segment_sum,
    take,
)
from kgreason.utils.sampling import seeded_hash, spread_sample
from kgreason.utils.scatter import scatter_max

__all__ = [
    "Options",
    "fair_share",
    "find",
    "group_rows",
    "offsets",
    "ragged_range",
    "scatter_max",
    "seeded_hash",
    "segment_cumsum",
    "segment_sum",
    "spread_sample",
    "take",
]
