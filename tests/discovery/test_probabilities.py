import math

import pytest
import torch

import kgreason
from kgreason.data import Queries
from kgreason.datasets import generate_family
from kgreason.discovery import Calibration, best_candidates
from kgreason.discovery.regression import surprise
from kgreason.utils import minimise


@pytest.fixture(scope="module")
def people():
    return generate_family(200)


@pytest.fixture(scope="module")
def trained(people, quick):
    return kgreason.fit(people.graph, config=quick)


def test_first_answers_are_true_about_as_often_as_they_say(people, trained):
    graph = people.graph
    truth = set(graph.named(people.complete))
    queries = [(head, relation, None) for head, relation, _ in graph.named(graph.test_triples)]
    pairs = [
        (answers[0].probability, (*query[:2], answers[0].entity) in truth)
        for query, answers in zip(queries, trained.ask_all(queries, top=1, proofs=0), strict=True)
        if answers
    ]
    said, right = torch.tensor(pairs).mean(dim=0).tolist()
    assert right > 0.9
    assert said == pytest.approx(right, abs=0.06)


def test_the_share_of_validation_facts_is_found_without_the_other_missing_facts(people, trained):
    missing = len(people.complete) - people.graph.num_edges
    share = len(people.graph.valid_triples) / missing
    assert trained.calibration.share == pytest.approx(share, abs=0.15)


def test_the_test_split_changes_no_probability(trained):
    graph = trained.graph
    without = graph.replace(test_triples=graph.test_triples[:0])
    assert Calibration.fit(trained.model, trained.teacher, without) == trained.calibration


def test_the_calibration_error_matches_a_count_by_hand(trained):
    graph = trained.graph
    facts = graph.named(graph.test_triples)
    truth = {*facts, *graph.named(graph.valid_triples)}
    queries = [(h, r, None) for h, r, _ in facts] + [(None, r, t) for _, r, t in facts]
    gaps, count = [0.0] * 10, 0
    for (h, r, t), found in zip(queries, trained.ask_all(queries, top=1, proofs=0), strict=True):
        for answer in found:
            right = (h or answer.entity, r, t or answer.entity) in truth
            gaps[int(answer.probability * 10)] += answer.probability - right
            count += 1
    assert trained.reliability().error == pytest.approx(sum(map(abs, gaps)) / count)


@pytest.mark.parametrize("model", ["g-rcbm", "complex"])
def test_a_probability_follows_the_score_however_it_is_asked_for(model, family, quick):
    reasoner = kgreason.fit(family, model=model, config=quick)
    asked = [fact[:2] for fact in family.named(family.test_triples) if reasoner.ask(*fact[:2])]
    assert len(asked) > 5
    for head, relation in asked[:5]:
        answers = reasoner.ask(head, relation, top=30, proofs=0)
        chances = [answer.probability for answer in answers]
        assert chances == sorted(chances, reverse=True)
        assert all(0 < chance < 1 for chance in chances)
        assert reasoner.ask(head, relation, top=1)[0].probability == pytest.approx(chances[0])
        (alone,) = reasoner.ask(head, relation, answers[-1].entity)
        assert alone.probability == pytest.approx(chances[-1])


def test_a_guess_with_no_proof_has_its_own_probability(trained):
    head, relation, _ = trained.graph.named(trained.graph.test_triples)[0]
    first, *_, last = trained.ask(head, relation, top=60, fallback=True)
    assert last.fallback
    assert 0 < last.probability < 0.1 < first.probability


def test_with_no_validation_facts_there_is_no_probability(quick):
    facts = [(f"a{i}", relation, f"b{i}") for i in range(3) for relation in ("r", "s")]
    reasoner = kgreason.fit(kgreason.KnowledgeGraph.from_triples(facts[1:]), config=quick)
    assert [answer.probability for answer in reasoner.ask("a0", "r")] == [None]
    assert [(one.fact, one.probability) for one in reasoner.suggest()] == [(facts[0], None)]


def test_candidates_match_sorting(reasoner, family):
    queries = Queries.from_triples(family.test_triples, family.num_relations)
    nothing = queries.head[:0], queries.head[:0]
    scores = reasoner.model.predict(queries.head, queries.rel).detach().to_dense()
    found = best_candidates(reasoner.model, queries, nothing, top=2)
    for row, (own, tail) in enumerate(zip(scores.tolist(), queries.tail.tolist(), strict=True)):
        order = sorted((e for e, score in enumerate(own) if score), key=lambda e: -own[e])
        its = found.where(found.row == row)
        assert its.entity.tolist() == order[:2] + [tail] * (tail in order[2:])
        assert its.shown.tolist() == [own[e] for e in its.entity.tolist()]
        odds = its.shown.exp() / max(sum(math.exp(own[e]) for e in order[:10]), 1e-300)
        torch.testing.assert_close(its.score / its.total, odds)


def test_the_total_of_scores_in_the_unit_interval_is_their_sum(gated, family):
    queries = Queries.from_triples(family.test_triples, family.num_relations)
    scores = gated.model.predict(queries.head, queries.rel).detach().to_dense()
    found = best_candidates(gated.model, queries, (queries.head[:0],) * 2, top=2)
    torch.testing.assert_close(found.total, scores.topk(10).values.sum(dim=1)[found.row])


def test_a_probability_is_recovered_from_a_share_of_its_labels():
    label = torch.arange(1000) < 300
    logit = minimise(lambda x: surprise(x.expand(1000), label, 0.4), torch.zeros(1).double())
    assert float(logit.sigmoid()) == pytest.approx(0.75, abs=1e-3)
