"""The benchmarks do the same work on both sides. No time is asserted."""

import pytest
import torch

from benchmarks import scale
from benchmarks.peers import (
    anyburl,
    counting,
    curves,
    grounding,
    kernel,
    proving,
    ranking,
    training,
)
from kgreason.pipeline import open_graph


@pytest.fixture(autouse=True)
def _small(family, monkeypatch, tmp_path):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    for module in (counting, grounding, ranking, training):
        monkeypatch.setattr(module, "load_benchmark", lambda name: family)


@pytest.mark.parametrize(
    "entrants",
    [
        (ranking.Ours, ranking.PyKEEN),
        (grounding.Ours, grounding.Clingo, grounding.DuckDB),
        (counting.Ours, counting.DuckDB),
    ],
    ids=["rank", "ground", "count"],
)
def test_the_peers_give_our_results(entrants):
    results = set()
    for make in entrants:
        torch.manual_seed(0)
        entrant = make("family")
        entrant.turn()
        results.add(entrant.quality())
    (result,) = results
    assert not result.startswith("0 ")


def test_the_bytes_of_the_loops_follow_the_messages_of_the_tensor_form(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: None)
    monkeypatch.setattr(kernel, "BATCHES", 1)
    entrant = kernel.Ours("family")
    (batch,), model = entrant.batches, entrant.model.eval()
    hops = model.search.spread(model.network, batch._replace(hide=batch.hide[:, None])).hops
    messages, row = sum(len(hop.rel) for hop in hops) / len(batch.head), 4 * model.options.channels
    assert 3 * row + 16 < entrant.bytes_of_a_query() / messages < 7 * row + 16


def test_a_ranking_of_pyclause_is_read_by_position():
    lines = ["e1 r0 e2", "Heads: e7\t0.9\te1\t0.9\t", "Tails: e2\t0.5\t"]
    lines += ["e3 r0 e4", "Heads: ", "Tails: e3\t0.1\t"]
    assert list(anyburl.ranks_in(lines)) == [2, 1, torch.inf, torch.inf]


def test_the_curves_resume_and_leave_a_reasoner_for_the_proofs(monkeypatch, tmp_path, capsys):
    jobs = []
    monkeypatch.setattr(curves, "prepare", lambda args: None)
    monkeypatch.setattr(curves, "apart", lambda job, *rest: jobs.append(job) or job(*rest))
    for _ in range(2):
        curves.main(["--graphs=demo", "--seconds=1", "--steps=fit", f"--out={tmp_path}"])
    tables = capsys.readouterr().out
    assert (len(jobs), tables.count("kgreason")) == (1, 2)
    assert (tmp_path / "curves.svg").exists()

    monkeypatch.setattr(proving.Ours, "QUERIES", 8)
    monkeypatch.setattr(proving, "load_benchmark", open_graph)
    entrant = proving.Ours("demo", tmp_path, 1)
    entrant.turn()
    assert [len(answers) for answers in entrant.proved().values()] == [proving.TOP] * 8


def test_the_hub_touches_a_quarter_of_the_people(tmp_path):
    scale.write_graph(tmp_path / "facts.tsv", "5080+hub")
    lines = (tmp_path / "facts.tsv").read_text().splitlines()
    assert len(lines) == len(set(lines)) == pytest.approx(5080, rel=0.2)
    assert sum(line.endswith("\tthe_city") for line in lines) == 100
