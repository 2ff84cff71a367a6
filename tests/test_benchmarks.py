"""The benchmarks do the same work on both sides. No time is asserted."""

import pytest
import torch

from benchmarks import scale
from benchmarks.peers import counting, grounding, hop, ranking, twins


@pytest.fixture(autouse=True)
def _small(family, monkeypatch, tmp_path):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    for module in (counting, grounding, twins):
        monkeypatch.setattr(module, "load_benchmark", lambda name: family)
    monkeypatch.setattr(ranking, "SCORING_QUERIES", 16)
    monkeypatch.setattr(hop, "GROUND_RULES", 500)
    monkeypatch.setattr(hop, "ATOMS", 100)


@pytest.mark.parametrize(
    "entrants",
    [
        (ranking.Scoring, ranking.Product),
        (ranking.Ours, ranking.PyKEEN),
        (grounding.Ours, grounding.Clingo, grounding.DuckDB),
        (counting.Ours, counting.DuckDB),
        (lambda name: hop.Ours(), lambda name: hop.Bare()),
    ],
    ids=["score", "rank", "ground", "count", "hop"],
)
def test_the_peers_give_our_results(entrants):
    results = set()
    for make in entrants:
        torch.manual_seed(0)
        entrant = make("family")
        entrant.turn(limit=None)
        results.add(entrant.quality())
    (result,) = results
    assert not result.startswith("0 ")


def test_the_hub_touches_a_quarter_of_the_people(tmp_path):
    facts = scale.write_graph(tmp_path / "facts.tsv", "5080+hub")
    lines = (tmp_path / "facts.tsv").read_text().splitlines()
    assert facts == len(set(lines)) == pytest.approx(5080, rel=0.2)
    assert sum(line.endswith("\tthe_city") for line in lines) == 100
