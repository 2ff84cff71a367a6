import pytest
import torch

from kgreason.ops.selection import as_rows, best_in_groups, best_in_runs


@pytest.mark.parametrize("most", [1, 3, 50])
@pytest.mark.parametrize("select", [best_in_groups, best_in_runs])
def test_the_best_of_each_group_are_those_of_a_sort(select, most):
    torch.manual_seed(0)
    group = torch.repeat_interleave(torch.tensor([0, 40, 2, 0, 9, 1]))
    values = torch.randint(6, group.shape).float()
    order = sorted(range(len(group)), key=lambda row: -values[row])
    expected = [row for own in range(6) for row in [r for r in order if group[r] == own][:most]]
    assert select(values, group, most).tolist() == expected


def test_sparse_scores_become_padded_rows():
    scores, entities = as_rows(
        torch.tensor([[0, 2.0, 0, -1], [0, 0, 0, 0], [0, 0, 5, 0]]).to_sparse()
    )
    assert scores.tolist() == [[2, -1], [-torch.inf] * 2, [5, -torch.inf]]
    assert entities[scores.isfinite()].tolist() == [1, 3, 2]
