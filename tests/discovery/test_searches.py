import random

import pytest

import kgreason
from kgreason import InputError, KnowledgeGraph
from kgreason.datasets import generate_family
from kgreason.logic import check_proof


@pytest.fixture(scope="module")
def people():
    return generate_family(120, generations=3)


@pytest.fixture(scope="module")
def facts(people):
    return people.graph.named(people.graph.triples)


@pytest.fixture(scope="module")
def trained(facts, quick):
    """From one file, so that `fit` holds facts out."""
    return kgreason.fit(KnowledgeGraph.from_triples(facts), config=quick)


def test_suggestions_are_new_true_and_proved(trained, people, facts):
    found = trained.suggest(top=100)
    chances = [one.probability for one in found]
    assert chances == sorted(chances, reverse=True)
    assert len({one.fact for one in found} - set(facts)) == 100
    truth = set(people.graph.named(people.complete))
    right = sum(one.fact in truth for one in found)
    assert right >= max(90, sum(chances))
    for one in found:
        assert one.proofs[0].atom == one.fact
        check_proof(one.proofs[0], set(facts))


def test_in_a_complete_graph_no_suggestion_is_probable(people, quick):
    whole = KnowledgeGraph.from_triples(people.graph.named(people.complete))
    assert kgreason.fit(whole, config=quick).suggest(top=1)[0].probability < 0.5


def test_suggestions_are_the_answers_to_all_queries_but_no_more_probable(trained):
    queries = [(name, "aunt", None) for name in trained.graph.entity_names]
    answers = {
        (head, "aunt", answer.entity): answer
        for (head, *_), found in zip(queries, trained.ask_all(queries, top=100), strict=True)
        for answer in found
    }
    found = trained.suggest("aunt", top=10**6, proofs=0)
    assert {one.fact: one.score for one in found} == {k: a.score for k, a in answers.items()}
    assert all(one.probability <= answers[one.fact].probability + 1e-12 for one in found)


def test_a_small_budget_goes_to_the_likeliest_queries(trained, caplog):
    everything = trained.graph.num_entities * trained.graph.num_relations
    best = {one.fact for one in trained.suggest(top=50, proofs=0)}
    assert "likeliest" not in caplog.text
    found = {one.fact for one in trained.suggest(top=10**4, proofs=0, budget=everything // 2)}
    assert len(best & found) >= 45
    assert "likeliest" in caplog.text


def test_an_audit_finds_planted_errors_and_names_the_right_fact(facts, quick):
    draw, names = random.Random(0), sorted({fact[0] for fact in facts})
    removed = draw.sample([fact for fact in facts if fact[1] in ("mother", "father")], 8)
    planted = {(draw.choice(names), r, t): (h, r, t) for h, r, t in removed}
    spoiled = set(facts) - set(removed) | set(planted)
    found = kgreason.fit(KnowledgeGraph.from_triples(spoiled), config=quick).audit(top=12)
    caught = [one for one in found if one.fact in planted]
    assert len(caught) >= 7
    assert sum(one.rival is not None and one.rival.fact == planted[one.fact] for one in caught) >= 6
    for one in found:
        for proof in one.proofs + (one.rival.proofs if one.rival else []):
            check_proof(proof, spoiled - {one.fact})


def test_a_fact_is_audited_as_if_it_were_deleted(trained, facts):
    for one in trained.audit("uncle", top=3):
        head, relation, tail = one.fact
        rest = trained.with_graph(KnowledgeGraph.from_triples(set(facts) - {one.fact}))
        tails = [a.probability for a in rest.ask(head, relation, top=999) if a.entity == tail]
        heads = [a.probability for a in rest.ask(None, relation, tail, top=999) if a.entity == head]
        assert one.probability == pytest.approx(max([0, *tails, *heads]))


def test_an_embedding_model_suggests_but_cannot_audit(family, quick):
    reasoner = kgreason.fit(family, model="complex", config=quick)
    assert [one.proofs for one in reasoner.suggest(top=2)] == [[], []]
    with pytest.raises(InputError, match="by heart"):
        reasoner.audit()


def test_a_walker_suggests_and_audits(family, quick):
    reasoner = kgreason.fit(family, model="minerva", config=quick)
    evidence = set(family.named(family.triples))
    (suggestion,) = reasoner.suggest("aunt", top=1)
    check_proof(suggestion.proofs[0], evidence)
    (suspect,) = reasoner.audit("aunt", top=1)
    assert suspect.fact in evidence
