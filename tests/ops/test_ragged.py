import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgreason.ops import fair_share, group_rows, ragged_range, spread_sample

seeded = settings(derandomize=True, deadline=None)


def columns(rows, width):
    return torch.tensor(rows, dtype=torch.long).view(-1, width).unbind(1)


@seeded
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3))))
def test_ragged_range_equals_a_loop(runs):
    row, element = ragged_range(*columns(runs, 2))
    expected = [(i, start + k) for i, (start, count) in enumerate(runs) for k in range(count)]
    assert list(zip(row.tolist(), element.tolist(), strict=True)) == expected


@seeded
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 2**40])] * 3)))
def test_group_rows_equals_sorting_even_where_keys_would_overflow(rows):
    first, group = group_rows(columns(rows, 3))
    distinct = sorted(set(rows))
    assert first.tolist() == [rows.index(row) for row in distinct]
    assert group.tolist() == [distinct.index(row) for row in rows]


@seeded
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30))), st.integers(1, 40))
def test_fair_share_spends_the_budget_and_cuts_the_largest_first(demands, budget):
    group, demand = columns(sorted(demands), 2)
    granted = fair_share(demand, group.contiguous(), 3, budget)
    assert (granted <= demand).all()
    for members in (group == number for number in range(3)):
        assert granted[members].sum() == min(budget, demand[members].sum())
        for cut in granted[members & (granted < demand)]:
            assert cut >= granted[members].max() - 1


@seeded
@given(st.integers(1, 50), st.integers(0, 50), st.integers(0, 2**32))
def test_a_spread_sample_has_no_repeats(size, quota, salt):
    quota = min(quota, size)
    _, picks = spread_sample(*columns([(size, quota, salt)], 3))
    assert len(set(picks.tolist()) & set(range(size))) == len(picks) == quota
