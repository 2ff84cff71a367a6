import math
from dataclasses import replace

import clingo
import numpy as np
import pytest
import torch
from torch_geometric.nn import DistMult

import kgreason
from kgreason.data import Queries
from kgreason.errors import InputError
from kgreason.io import write_rules
from kgreason.io.rules import format_facts
from kgreason.mining.selection import _Ranking, choose_rules
from kgreason.models import PyGTeacher, PyKEENTeacher, distillation
from kgreason.models.adapters import PathTeacher
from kgreason.models.students.scores import TIE_BREAK
from kgreason.ops.counts import Counts

MOST = 120
CONFIG = {"student": {"epochs": 1}, "additive": {"epochs": 2, "batch_size": 64}}


@pytest.fixture(scope="module", autouse=True)
def _few_queries():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distillation, "_QUERIES", 3200)
        patch.setattr(distillation, "_PROPOSING", 400)
        yield


@pytest.fixture(scope="module")
def network(family):
    options = {"epochs": 1, "epoch_size": 6000, "hops": 3}
    return kgreason.fit(family, model="paths", options=options)


@pytest.fixture(scope="module")
def students(family, network):
    return {
        model: kgreason.fit(family, model=model, teacher=network, max_rules=MOST, config=CONFIG)
        for model in ("g-rcbm", "additive")
    }


def all_scores(reasoner):
    graph = reasoner.graph
    asked = torch.cartesian_prod(*map(torch.arange, (graph.num_entities, 2 * graph.num_relations)))
    with torch.no_grad():
        return reasoner.model.predict(*asked.T.contiguous()).to_dense()


def as_datalog(reasoner, folder):
    write_rules([rule for rule, _ in reasoner.rules()], folder / "rules.lp", form="datalog")
    return folder / "rules.lp"


@pytest.mark.parametrize("model", ["g-rcbm", "additive"])
def test_a_few_rules_keep_most_of_the_networks_accuracy(model, students, network):
    assert 0 < len(students[model].rules()) <= MOST
    metrics = students[model].evaluate()
    assert metrics.mrr > 0.8 * network.evaluate().mrr
    assert metrics.coherence > 0.5


@pytest.mark.parametrize("model", ["g-rcbm", "additive"])
def test_the_file_and_the_folder_give_the_same_student(model, students, family, tmp_path):
    student = students[model]
    file = as_datalog(student, tmp_path)
    again = kgreason.fit(family, model=model, rules=file, teacher="none", config=CONFIG)
    student.save(tmp_path / "saved")
    for twin in (again, kgreason.load(tmp_path / "saved")):
        torch.testing.assert_close(all_scores(twin), all_scores(student), rtol=0, atol=1e-7)


def test_clingo_gives_the_students_answers_and_scores(students, family, tmp_path):
    student, facts = students["g-rcbm"], family.named(family.triples)
    control = clingo.Control()
    control.load(str(as_datalog(student, tmp_path)))
    control.add(format_facts(facts))
    control.ground()
    theirs = {}
    for atom in control.symbolic_atoms.by_signature("proved", 4):
        *names, weight = atom.symbol.arguments
        fact = tuple(name.string for name in names)
        theirs[fact] = max(theirs.get(fact, 0), weight.number / 10**6)

    scores = all_scores(student).view(family.num_entities, 2, family.num_relations, -1)[:, 0]
    ours = dict(zip(family.named(scores.nonzero()), scores[scores != 0].tolist(), strict=True))
    new = {fact: theirs[fact] for fact in theirs.keys() - set(facts)}
    assert len(new) > 100
    assert {f: ours[f] for f in ours.keys() - set(facts)} == pytest.approx(new, rel=1.1 * TIE_BREAK)


def test_a_saved_network_teaches_as_the_live_one(students, network, family, tmp_path):
    network.save(tmp_path)
    arguments = {"max_rules": MOST, "config": CONFIG}
    student = kgreason.fit(family, model="g-rcbm", teacher=tmp_path, **arguments)
    assert student.rules() == students["g-rcbm"].rules()


@pytest.mark.parametrize("teacher", [None, "paths"])
def test_a_network_is_trained_if_none_is_given(family, teacher):
    config = CONFIG | {"paths": {"epochs": 1, "epoch_size": 512, "hops": 2}}
    student = kgreason.fit(family, teacher=teacher, max_rules=3, config=config)
    assert isinstance(student.teacher, PathTeacher)
    assert student.teacher.is_calibrated
    assert len(student.rules()) == 3


def test_a_pykeen_model_is_distilled(family, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    pykeen = pytest.importorskip("pykeen.models"), pytest.importorskip("pykeen.triples")
    training = pykeen[1].TriplesFactory.from_labeled_triples(np.array(family.named(family.triples)))
    model = pykeen[0].DistMult(triples_factory=training, embedding_dim=8, random_seed=0)
    config = CONFIG | {"mining": {"max_length": 2}}
    teacher = PyKEENTeacher(model, training, family)
    assert len(kgreason.fit(family, teacher=teacher, max_rules=4, config=config).rules()) == 4


def test_the_network_does_not_see_a_hidden_fact(network, family):
    asked = Queries.from_triples(family.triples, family.num_relations, evidence=True)
    asked = asked.select(slice(None, None, 50))
    expected = network.model.predict(asked.head, asked.rel, asked.hide)
    score = PathTeacher(network.model).embed_and_score(*asked)[1]
    torch.testing.assert_close(score, expected.gather(1, asked.tail[:, None])[:, 0])


def test_a_student_that_needs_embeddings_refuses_a_network(network, family, quick):
    with pytest.raises(InputError, match="no atom embeddings"):
        kgreason.fit(family, model="c-rcbm", teacher=network, config=quick)


def test_a_pyg_model_proposes_rules_by_its_predictions(family, caplog):
    torch.manual_seed(0)
    model = DistMult(family.num_entities, family.num_relations, 16)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(60):
        optimizer.zero_grad()
        model.loss(*family.triples.unbind(1)).backward()
        optimizer.step()
    arguments = {"max_rules": MOST, "config": CONFIG | {"mining": {"max_length": 2}}}
    student = kgreason.fit(family, model="g-rcbm", teacher=PyGTeacher(model, family), **arguments)
    assert len(student.rules()) <= MOST
    assert student.evaluate().mrr > 0.6
    assert "does not apply" not in caplog.text


def test_the_best_of_the_given_rules_stay(students, family):
    given = [rule for rule, _ in students["g-rcbm"].rules()]
    student = kgreason.fit(family, model="g-rcbm", teacher="none", rules=given, max_rules=5)
    kept = {str(rule) for rule, _ in student.rules()}
    assert len(kept) == 5
    assert kept < set(map(str, given))


def counts_of(evidence):
    """From `evidence` `[queries, entities, uses]`, with every entity as an answer."""
    queries, entities, _ = evidence.shape
    answer, use = evidence.flatten(0, 1).nonzero().T
    cell = torch.arange(queries * entities)
    values = evidence.flatten(0, 1)[answer, use]
    return Counts(cell // entities, cell % entities, answer.int(), use.int(), values)


@pytest.mark.parametrize("additive", [False, True])
def test_a_rule_that_repeats_another_is_passed_over(additive):
    evidence = torch.zeros(40, 50, 8)
    evidence[:30, 0, [0, 2]] = 1  # Two rules with the same answers,
    evidence[30:, 0, 4] = 1  # one with few of its own,
    evidence[:, 1, 6] = 1  # and one that is always wrong.
    target = (torch.arange(50) == 0).float().repeat(40)
    chosen = choose_rules(counts_of(evidence), target, [0] * 4, 50, 4, additive=additive)
    assert chosen == [0, 2]


@pytest.mark.parametrize("additive", [False, True])
def test_a_gain_is_that_of_a_dense_softmax(additive):
    torch.manual_seed(0)
    evidence = torch.rand(12, 6, 8) * (torch.rand(12, 6, 8) < 0.3)
    evidence[:6, :, 1::2] = evidence[6:, :, ::2] = 0  # A query has one direction.
    target = (3 * torch.randn(12, 6)).softmax(dim=1)
    ranking, scores = _Ranking(counts_of(evidence), target.flatten(), 6, additive), target * 0

    def merit():
        return float((scores.softmax(dim=1) * target).sum(dim=1).sqrt().sum())

    for rule in range(4):
        before, (gain, steps) = merit(), ranking.gain(rule)
        ranking.apply(rule, steps)
        for own, step in zip(evidence[..., 2 * rule :].unbind(2), steps.float(), strict=False):
            scores = scores + step * own if additive else scores.maximum(step * (own > 0))
        assert math.isclose(gain, merit() - before, abs_tol=1e-4)
    assert scores.any()


def test_a_student_that_reads_embeddings_gets_a_teacher_with_some(family, quick):
    student = kgreason.fit(family, model="c-rcbm", max_rules=3, config=quick)
    assert (type(student.teacher).__name__, len(student.rules())) == ("ComplEx", 3)


def test_given_rules_that_all_stay_carry_their_trained_gates(students, network, family):
    given = [replace(rule, weight=0.5) for rule, _ in students["g-rcbm"].rules()[:5]]
    arguments = {"teacher": network, "rules": given, "max_rules": 5, "config": CONFIG}
    listed = kgreason.fit(family, model="g-rcbm", **arguments).rules()
    weights = [rule.weight for rule, _ in listed]
    assert weights == pytest.approx([own["gate"] for _, own in listed], abs=1e-5)
    assert set(weights) != {0.5}
