import numpy as np
import pytest
import torch
from numba import njit
from torch.testing import assert_close

from kgreason.ops import simd


@njit
def operations(table, matrix, out, differs):
    first, second = simd.load(table, 0), simd.load(table, 1)
    simd.store(out, 1, simd.where_positive(first, first * second - second))
    simd.add(out, 3, simd.product(table, 1, matrix, 0) * simd.total(first))
    for row in range(len(table)):
        differs[row] = simd.differ(first, simd.load(table, row))


# The models' tests have widths that fill their registers. A user may choose any.
@pytest.mark.parametrize("channels", [3, 33, 65])
def test_rows_of_an_odd_width_are_right_and_spare_their_neighbors(channels):
    torch.manual_seed(channels)
    (first, second), matrix = torch.randn(2, channels), torch.randn(channels, channels)
    # After the first two rows, each differs from the first in one channel alone.
    table = torch.vstack([first, second, first + torch.eye(channels)])
    out, differs = torch.ones(5, channels), np.zeros(len(table), bool)
    operations(simd.rows(table), simd.rows(matrix), simd.rows(out), differs)

    expected = torch.ones(5, channels)
    expected[1] = (first * second - second) * (first > 0)
    expected[3] += second @ matrix * first.sum()
    assert_close(out, expected, rtol=1e-4, atol=1e-3)
    assert differs.tolist() == [False] + [True] * (channels + 1)
