"""Helpers with no knowledge of graphs or rules."""

from kgreason.utils import processes
from kgreason.utils.adagrad import ShrinkingAdagrad
from kgreason.utils.options import Options
from kgreason.utils.precision import bf16_products
from kgreason.utils.ragged import (
    distinct_rows,
    fair_share,
    find,
    find_all,
    group_rows,
    offsets,
    ragged_range,
    segment_cumsum,
    segment_sum,
    take,
)
from kgreason.utils.sampling import dropout_mask, seeded_hash, spread_sample
from kgreason.utils.scatter import scatter_max
from kgreason.utils.segments import paired_dot, sample_between, segment_log_softmax, segment_total
from kgreason.utils.solver import minimise
from kgreason.utils.tensor_bytes import tensor_bytes
from kgreason.utils.threads import in_threads

__all__ = [
    "Options",
    "ShrinkingAdagrad",
    "bf16_products",
    "distinct_rows",
    "dropout_mask",
    "fair_share",
    "find",
    "find_all",
    "group_rows",
    "in_threads",
    "minimise",
    "offsets",
    "paired_dot",
    "processes",
    "ragged_range",
    "sample_between",
    "scatter_max",
    "seeded_hash",
    "segment_cumsum",
    "segment_log_softmax",
    "segment_sum",
    "segment_total",
    "spread_sample",
    "take",
    "tensor_bytes",
]
