import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgreason.ops import scatter, scatter_max

VALUES = st.sampled_from([-math.inf, -2.0, 0.0, 0.0, 1.5, math.inf, math.nan])
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module", params=["torch", "torch_scatter"], autouse=True)
def _back_end(request):
    library = None if request.param == "torch" else pytest.importorskip("torch_scatter")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scatter, "torch_scatter", library)
        yield


@pytest.mark.parametrize("device", DEVICES)
@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(VALUES, st.integers(0, 3)), max_size=12))
def test_values_winners_and_gradients_equal_a_loop(device, entries):
    winners = [-1] * 5
    for position, (value, group) in enumerate(entries):
        best = -math.inf if winners[group] < 0 else entries[winners[group]][0]
        if value > best or (math.isnan(value) and not math.isnan(best)):
            winners[group] = position

    values = torch.tensor([value for value, _ in entries], requires_grad=True)
    groups = torch.tensor([group for _, group in entries], dtype=torch.long)
    maxima, winner = scatter_max(values.to(device), groups.to(device), 5)
    assert winner.tolist() == winners
    expected = [-math.inf if position < 0 else entries[position][0] for position in winners]
    assert maxima.tolist() == pytest.approx(expected, nan_ok=True)
    maxima.sum().backward()
    assert values.grad.tolist() == [position in winners for position in range(len(entries))]
