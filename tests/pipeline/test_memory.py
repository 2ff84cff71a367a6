import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import kgreason
from kgreason.data import KnowledgeGraph, RuleBank
from kgreason.errors import InputError
from kgreason.grounding import Counter
from kgreason.models import calibration
from kgreason.models.additive import AdditiveStudent
from kgreason.models.kge import ComplEx
from tests.oracles import rules_of


def spy(monkeypatch, cls, method, size):
    """Notes the `size` of each result of a method."""
    sizes, original = [], getattr(cls, method)

    def noting(*arguments):
        sizes.append(size(result := original(*arguments)))
        return result

    monkeypatch.setattr(cls, method, noting)
    return sizes


@pytest.mark.parametrize("model", ["additive", "g-rcbm"])
def test_a_small_budget_changes_no_result(model, reasoner, gated, family, quick, memory_budget):
    expected = reasoner if model == "additive" else gated
    query = family.named(family.test_triples)[0][:2]
    figures, answers = expected.evaluate().figures(), expected.ask(*query)
    memory_budget(0.001)
    frugal = kgreason.fit(family, model=model, config=quick)
    weights = frugal.model.state_dict(), expected.model.state_dict()
    torch.testing.assert_close(*weights, atol=1e-3, rtol=1e-3)
    assert frugal.evaluate().figures() == pytest.approx(figures, abs=1e-3)
    assert [answer.entity for answer in frugal.ask(*query)] == [a.entity for a in answers]


def test_counts_follow_the_budget(family, memory_budget, monkeypatch):
    sizes = spy(monkeypatch, Counter, "__call__", lambda counts: sum(c.nbytes for c in counts))
    peaks, config = [], {"mining": {"max_length": 2}, "additive": {"epochs": 1}}
    for gib in (1, 0.001):
        memory_budget(gib)
        kgreason.fit(family, teacher="none", config=config).evaluate()
        peaks.append(max(sizes))
        sizes.clear()
    assert peaks[0] > 2**30 * 0.001 / 2 > peaks[1]


def test_a_batch_of_the_heaviest_queries_keeps_to_the_budget(memory_budget, monkeypatch):
    homes = [(f"p{i}", "lives", "city" if i < 400 else f"farm{i}") for i in range(4000)]
    friends = [(f"p{i}", "knows", f"p{i + 1}") for i in range(3999)]
    graph = KnowledgeGraph.from_triples(homes + friends)
    rules = [replace(*rules_of("knows(X,Y) :- lives(X,A), lives(Y,A)."), distinct=True)]
    student = AdditiveStudent(graph, RuleBank.from_rules(rules, graph)[0], passage=1)
    answers = spy(monkeypatch, Counter, "__call__", lambda counts: len(counts.query))
    memory_budget(0.001)
    head, rel, _ = graph.encode(friends[:400])[1].T.contiguous()
    student.predict(head, rel)
    assert 0 < 200 * max(answers) < 2**30 * 0.001


def test_scores_follow_the_budget_not_entities_times_queries(memory_budget, monkeypatch):
    ring = [(f"e{i}", "next", f"e{(i + step) % 5000}") for i in range(5000) for step in (1, 2)]
    graph = KnowledgeGraph.from_triples(ring[30:], ring[:15], ring[15:30])
    sizes = spy(monkeypatch, ComplEx, "score_all", lambda scores: scores.nbytes)
    memory_budget(0.001)
    config = {"embedding": {"dim": 2, "epochs": 1}}
    reasoner = kgreason.fit(graph, model="complex", config=config)
    reasoner.evaluate()
    list(reasoner.ask_all([(f"e{i}", "next", None) for i in range(70)]))
    assert 0 < max(sizes) < 2**30 * 0.001 / 2


@pytest.mark.parametrize("gib", [0, -1, float("nan"), float("inf")])
def test_a_budget_must_be_a_size(gib):
    with pytest.raises(InputError, match="number of GiB"):
        kgreason.set_memory_budget(gib)


def test_pooling_the_scores_keeps_a_teachers_calibration(monkeypatch):
    torch.manual_seed(0)
    score = 3 * torch.randn(40_000)
    sample = score, (2 * score - 8).sigmoid().bernoulli(), torch.randint(1, 9, score.shape).float()
    pooled = calibration.platt_scaling(*sample)
    monkeypatch.setattr(calibration, "_LEVELS", len(score))
    assert pooled.tolist() == pytest.approx(calibration.platt_scaling(*sample).tolist(), rel=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")
def test_fits_keep_to_a_limit_that_the_system_enforces():
    def check(setup=""):
        flags = ["--graph=demo", "--memory=0.03", "--time=1", "--tested=64", "--models=paths"]
        code = f"from benchmarks import limits; {setup}limits.main()"
        command, root = [sys.executable, "-c", code, *flags], Path(__file__).parents[2]
        return subprocess.run(
            command, cwd=root, capture_output=True, text=True, check=False, timeout=600
        )

    kept = check()
    assert kept.returncode == 0, kept.stderr
    greedy = "limits.run.Fitting.train = lambda run, model: bytearray(2**26) and model; "
    assert "MemoryError" in check(greedy).stderr
