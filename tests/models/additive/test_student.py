import dataclasses
from types import SimpleNamespace

import pytest
import torch

from kgreason.data import KnowledgeGraph, Queries
from kgreason.datasets import generate_family
from kgreason.errors import InputError
from kgreason.evaluation import Evaluator
from kgreason.logic import FactSet, InvalidProof, check_proof
from kgreason.mining import mine_bank
from kgreason.models.additive import AdditiveStudent
from kgreason.testing import ModelContract, dense
from kgreason.training import train


class TestAdditiveStudent(ModelContract):
    def make_model(self, graph):
        rules = mine_bank(graph, rules_per_relation=40)
        return AdditiveStudent(graph, rules, epochs=1, batch_size=64, patience=9)


def trained(graph, **options):
    torch.manual_seed(0)
    rules = mine_bank(graph, max_length=2)
    model = AdditiveStudent(graph, rules, **{"epochs": 3, "batch_size": 64} | options)
    train(model, graph, progress=False)
    return model


@pytest.fixture(scope="module")
def model(family):
    return trained(family)


@pytest.fixture(scope="module")
def asked(family):
    return Queries.from_triples(family.valid_triples[:15], family.num_relations)[:3]


def test_it_learns(model, family):
    assert Evaluator(family).evaluate(model).mrr > 0.7
    assert model.weight.min() < 0 < model.bonus.bonuses().max()


def test_the_proofs_add_up_to_the_score_and_come_in_order(model, asked):
    scores = dense(model.predict(*asked[:2])).gather(1, asked[2][:, None])[:, 0]
    every, few = model.explain(*asked, top=10**6), model.explain(*asked, top=4)
    assert any(proof.score < 0 for proofs in every for proof in proofs)
    for score, proofs, shown in zip(scores.tolist(), every, few, strict=True):
        context = proofs[0].context.score if proofs[0].context else 0
        assert context + sum(proof.score for proof in proofs) == pytest.approx(score, abs=1e-4)
        assert sum(proof.tally.bonus > 0 for proof in proofs) <= 1
        assert proofs == sorted(proofs, key=lambda proof: (proof.score < 0, -abs(proof.score)))
        weightiest = sorted(proofs[1:], key=lambda proof: -abs(proof.score))[:3]
        assert shown == [proofs[0], *(proof for proof in proofs if proof in weightiest)]
        assert shown[0].score > 0


def test_the_checker_notices_wrong_points(model, asked, family):
    facts, proof = FactSet(family.named(family.triples)), model.explain(*asked)[0][0]
    check_proof(proof, facts)
    more = proof.tally._replace(groundings=proof.tally.groundings + 1)
    for change in ({"score": proof.score * 1.01}, {"tally": more}):
        with pytest.raises(InvalidProof, match="points"):
            check_proof(dataclasses.replace(proof, **change), facts)


def test_sparsity_leaves_fewer_rules_and_pruning_keeps_the_accuracy(model, family):
    sizes = [trained(family, sparsity=penalty).pruned().rules.size for penalty in (0, 5)]
    assert sizes[0] > model.pruned().rules.size > sizes[1]
    before, after = (Evaluator(family).evaluate(m).mrr for m in (model, model.pruned()))
    assert after == pytest.approx(before, abs=0.02)


def test_among_other_entities_it_uses_no_constant(model):
    other = generate_family(48, seed=5, generations=3).graph
    other = other.replace(entity_names=[f"new {name}" for name in other.entity_names])
    moved = model.with_evidence(other)
    assert moved.among_strangers
    assert not any(rule.constants for rule, _ in moved.learned())
    assert Evaluator(other).evaluate(moved).mrr > 0.7
    home = moved.with_evidence(model.graph)
    assert torch.equal(home.weight, model.weight)


def test_constants_follow_their_names_into_a_larger_graph():
    people = [(f"p{i}", i % 2) for i in range(40)]
    facts = [(p, "born", ["oslo", "rome"][i]) for p, i in people]
    facts += [(p, "speaks", ["norwegian", "italian"][i]) for p, i in people]
    graph = KnowledgeGraph.from_triples(facts)
    model = AdditiveStudent(graph, mine_bank(graph, max_length=1), epochs=3)
    train(model, graph, progress=False)
    larger = KnowledgeGraph.from_triples([("anna", "born", "rome"), *facts])
    ids = larger.entity_ids()
    query = torch.tensor([[ids["anna"]], [larger.relation_ids()["speaks"]]])
    assert dense(model.with_evidence(larger).predict(*query)).argmax() == ids["italian"]


def test_a_teacher_can_take_the_place_of_the_facts(family, model):
    batch = model.training_queries().select(slice(1))
    wrong = batch._replace(tail=batch.head)
    pupil = AdditiveStudent(family, model.rules, teacher_share=1, passage=model.options.passage)
    pupil.load_state_dict(model.state_dict())
    with pytest.raises(InputError, match="needs a teacher"):
        pupil.loss(batch)
    pupil.teacher = SimpleNamespace(probability=lambda _, rel, tail, hide: (tail == batch.tail) / 2)
    assert pupil.loss(wrong).item() == pytest.approx(model.loss(batch).item(), rel=1e-4)
    assert model.loss(wrong) > model.loss(batch)


def test_ids_outside_the_graph_are_refused(model, family):
    with pytest.raises(InputError, match="ids that the graph lacks"):
        AdditiveStudent(family, model.rules._replace(end=model.rules.end + 1000))
    for head, rel, hide in ((10**6, 0, -1), (0, 99, -1), (-1, 0, -1), (0, 0, 10**6)):
        with pytest.raises(IndexError):
            model.predict(*torch.tensor([[head], [rel], [hide]]))


def test_an_answer_that_is_taken_comes_last():
    facts = [(f"p{i}", "knows", f"q{j}") for i in range(30) for j in (i, (i + 1) % 30)]
    married = [(f"p{i}", "wife", f"q{i}") for i in range(30)]
    graph = KnowledgeGraph.from_triples(facts + married[1:])
    model = AdditiveStudent(graph, mine_bank(graph, max_length=1), epochs=8, batch_size=16)
    train(model, graph, progress=False)
    ids, wife = graph.entity_ids(), graph.relation_ids()["wife"]
    asked = torch.tensor([[ids["p0"]] * 2, [wife] * 2, [ids["q0"], ids["q1"]]])
    (free,), (taken,) = model.explain(*asked)
    assert free.context is None
    assert str(taken).endswith(" for facts such as wife(p1,q1)")
    assert taken.context.score < -1


def test_many_unrelated_entities_change_no_weight(model, family):
    strangers = [(f"s{i}", "friend", f"t{i}") for i in range(200)]
    larger = KnowledgeGraph.from_triples(family.named(family.triples) + strangers)
    assert torch.equal(model.with_evidence(larger).weight, model.weight)
