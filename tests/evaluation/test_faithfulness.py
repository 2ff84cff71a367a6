import copy
import dataclasses

import pytest
import torch

import kgreason
from kgreason.data import KnowledgeGraph, Queries
from kgreason.errors import InputError
from kgreason.evaluation import Evaluator, HeldOutPrecision, faithfulness
from kgreason.evaluation.interventions import Interventions
from kgreason.evaluation.replay import Replay
from kgreason.logic import Atom, Proof, Rule, Tally, Variable
from kgreason.models.students import Student
from tests.oracles import rules_of


@pytest.fixture(scope="module")
def fitted(family, quick):
    config = quick | {"embedding": {"dim": 32, "epochs": 20, "batch_size": 128}}
    teacher = kgreason.fit(family, model="complex", config=config)
    return lambda model: kgreason.fit(family, model=model, teacher=teacher, config=quick)


@pytest.mark.parametrize("model", ["additive", "g-rcbm"])
def test_rules_alone_are_faithful(fitted, model):
    found = fitted(model).faithfulness()
    assert found.valid == found.replayed == 1
    assert found.deleted < found.deleted_random - 0.03
    assert found.kept > found.kept_random + 0.3
    assert found.gates_alone < found.mrr / 3
    assert found.renamed > 0.9 * found.mrr
    assert found.planted > 0.5
    assert 0 < found.precision < 1
    assert (found.size == 1) == (model == "g-rcbm")


def test_a_contextual_gate_is_found_out(fitted):
    found = fitted("c-rcbm").faithfulness()
    assert (found.valid, found.replayed) == (1, 0)
    assert found.gates_alone > found.mrr / 2


def test_a_walker_has_no_gates_and_an_embedding_model_no_proofs(fitted, family):
    walker = fitted("sce")
    found = walker.faithfulness(sample=10)
    assert (found.queries, found.valid, found.size) == (20, 1, 1)
    assert "gates_alone" not in found.figures()
    with pytest.raises(InputError, match="no proofs"):
        faithfulness(walker.teacher, family, family.test_triples)


def test_a_made_up_fact_is_not_valid(reasoner, family, monkeypatch):
    def forged(*arguments, **options):
        return [
            [dataclasses.replace(p, children=p.children[::-1] * 2) for p in proofs]
            for proofs in explain(*arguments, **options)
        ]

    explain = reasoner.model.explain
    monkeypatch.setattr(reasoner.model, "explain", forged)
    found = faithfulness(reasoner.model, family, family.test_triples, sample=10)
    assert found.valid == found.replayed == 0


@pytest.mark.parametrize("model", ["additive", "g-rcbm"])
def test_interventions_equal_editing_the_graph_for_each_query(fitted, family, model):
    model, triples = fitted(model).model, family.test_triples[:6]
    trial = Interventions(model, family, triples)
    shown = model.explain(*Queries.from_triples(triples, family.num_relations)[:3], top=2)
    own = trial.facts_of(shown)
    assert torch.equal((trial.random_like(own) >= 0).sum(1), (own >= 0).sum(1))
    for measure, keep in ((trial.without, False), (trial.with_only, True)):
        ranks = []
        for row, facts in enumerate(own):
            kept = torch.isin(torch.arange(family.num_edges), facts) == keep
            edited = model.with_evidence(family.replace(family.triples[kept]))
            ranks.append(Evaluator(family, triples).ranks(edited)[row])
        assert measure(own) == pytest.approx(float(torch.stack(ranks).reciprocal().mean()))


def test_the_precision_of_a_rule_with_constants():
    born = [(name, "born", "rome") for name in "abcd"] + [("e", "born", "oslo")]
    speaks = [("z", "speaks", "italian"), ("z", "speaks", "greek")]
    held_out = [(name, "speaks", "italian") for name in "abce"] + [("d", "speaks", "greek")]
    graph, x = KnowledgeGraph.from_triples(born + speaks, held_out), Variable("X")
    rule = Rule(Atom(x, "speaks", "italian"), (Atom(x, "born", "rome"),))
    children = (Proof(Atom(*born[0]), "fact", 1.0),)
    proof = Proof(Atom(*held_out[0]), "rule", 1.0, rule, children, tally=Tally(1, 1, 1, 1, 0))
    assert HeldOutPrecision(graph)(proof) == pytest.approx(2 / 3)


def with_changed(model, method, change):
    twin, original = copy.copy(model), getattr(model, method)
    setattr(twin, method, lambda *arguments, **options: change(original(*arguments, **options)))
    return twin


@pytest.mark.parametrize("model", ["additive", "g-rcbm"])
def test_a_score_that_the_proofs_do_not_add_up_to_has_no_replay_and_no_size(fitted, family, model):
    inflated = with_changed(fitted(model).model, "predict", lambda scores: scores * 1.01)
    found = faithfulness(inflated, family, family.test_triples, sample=10)
    assert (found.valid, found.replayed, found.size) == (1, 0, None)


def test_the_size_of_a_sum_is_counted():
    facts = [("a", name, "b") for name in "rstu"] + [("x", "q", "y")]
    graph = KnowledgeGraph.from_triples(facts, test=[("a", "q", "b")])
    weights = {"r": 0.5, "s": 0.4, "t": 0.02, "u": 0.01}
    rules = rules_of(" ".join(f"{w} :: q(X,Y) :- {name}(X,Y)." for name, w in weights.items()))
    for aggregation, size in (("sum", 2), ("max", 1)):
        student = Student(graph, rules, None, aggregation=aggregation)
        found = faithfulness(student, graph, graph.test_triples)
        assert (found.replayed, found.size) == (1, size)


@pytest.mark.parametrize("change", [{"weight": 9.0}, {"bonus": 50.0}])
def test_points_from_made_up_weights_are_not_replayed(fitted, family, change):
    model, (head, rel, tail) = fitted("additive").model, family.test_triples.T.contiguous()
    proof = dataclasses.replace(model.explain(head, rel, tail)[1][0], context=None)
    forged = dataclasses.replace(
        proof, tally=(tally := proof.tally._replace(**change)), score=tally.points
    )
    found = [Replay(model).reproduces([p], int(rel[1]), p.score, 1) for p in (proof, forged)]
    assert found == [True, False]
