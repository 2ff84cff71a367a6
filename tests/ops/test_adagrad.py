import torch
from torch.nn.functional import embedding, softshrink

from kgreason.ops import ShrinkingAdagrad, adagrad


def test_sparse_steps_follow_the_formula(monkeypatch):
    monkeypatch.setattr(adagrad, "_WEIGHTS_AT_ONCE", 7)
    torch.manual_seed(0)
    table = torch.randn(10, 2, requires_grad=True)
    expected, squares = table.detach().clone(), torch.full((10, 2), 0.5)
    optimizer = ShrinkingAdagrad([table], lr=0.3, start=0.5, penalty=0.8)
    for step in range(9):
        optimizer.zero_grad()
        gradient = torch.zeros(10, 2)
        for _ in range(1 + step % 3):
            rows, slope = torch.randperm(10)[:4].sort().values, torch.randn(4, 2)
            (embedding(rows, table, sparse=True) * slope).sum().backward()
            gradient[rows] += slope
        optimizer.step()
        squares += gradient**2
        rate = 0.3 / squares.sqrt()
        expected = softshrink(expected / rate - gradient, 0.8) * rate
        torch.testing.assert_close(table.detach(), expected)
    assert 0 < table.count_nonzero() < table.numel()
