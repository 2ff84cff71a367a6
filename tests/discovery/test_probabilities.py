import itertools
import random

import pytest
import torch

import kgreason
from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.datasets import generate_family
from kgreason.discovery import Calibration, Judge, Reliability, best_candidates
from kgreason.discovery.features import Assessor
from kgreason.discovery.pairs import Pairs
from kgreason.discovery.regression import Examples, regress
from kgreason.discovery.sample import AbsentSample
from kgreason.discovery.search import suggest
from kgreason.discovery.standing import RIVALS


def suggested(judge, top=500):
    found = suggest(judge, relation=None, top=top, budget=10**6, progress=False)
    return judge.graph.named(found.triples), found.probability


def test_suggestions_are_true_about_as_often_as_they_say(judge, truth):
    facts, said = suggested(judge)
    right = torch.tensor([fact in set(truth) for fact in facts])
    assert said[50] > 0.9
    assert Reliability.of(said, right).error < 0.07
    assert judge.calibration.missing == pytest.approx(0.2, abs=0.05)


def test_in_a_complete_graph_no_suggestion_is_probable(truth, fitted):
    reasoner = fitted(truth)
    assert reasoner.suggest(top=1)[0].probability < 0.05
    assert reasoner.calibration.missing < 0.001


def test_random_edges_and_their_mirrors_suggest_nothing_probable(fitted):
    draw = random.Random(0)
    pairs = [draw.sample(range(60), 2) for _ in range(300)]
    facts = [(f"n{a}", "near", f"n{b}") for pair in pairs for a, b in (pair, pair[::-1])]
    reasoner = fitted(facts)
    assert all(one.probability < 0.1 for one in reasoner.suggest(top=1))
    assessor, facts = Assessor(reasoner.model, reasoner.graph), reasoner.graph.triples[:5]
    hidden = assessor.known.triples[assessor.queries(facts).hide[:5]]
    assert torch.equal(hidden, torch.stack([facts, facts.flip(1)], dim=1))


@pytest.mark.parametrize("model", ["additive", "paths", "g-rcbm", "complex"])
def test_a_fact_has_one_probability_however_it_is_asked_for(model, family, quick):
    brief = {"options": {"epochs": 1, "epoch_size": 1024}} if model == "paths" else {}
    reasoner = kgreason.fit(family, model=model, config=quick, **brief)
    found = reasoner.suggest(top=4, proofs=0)
    if reasoner.model.gives_proofs:
        found += reasoner.audit(top=3, proofs=0)
    assert len({one.probability for one in found}) > 1
    for one, claim in zip(found, reasoner.check([one.fact for one in found]), strict=True):
        head, relation, tail = one.fact
        answers = [
            *reasoner.ask(head, relation, tail),
            *(a for a in reasoner.ask(head, relation, top=99, proofs=0) if a.entity == tail),
            *(a for a in reasoner.ask(None, relation, tail, top=99, proofs=0) if a.entity == head),
        ]
        chances = [claim.probability, *(answer.probability for answer in answers)]
        assert chances == pytest.approx([one.probability] * len(chances), rel=1e-4)


def test_a_fact_is_assessed_as_if_it_were_deleted(judge):
    graph, assessor = judge.graph, judge.assessor
    for fact in range(0, graph.num_edges, 97):
        triple, rest = (
            graph.triples[fact, None],
            graph.edge_subgraph(torch.arange(graph.num_edges) != fact),
        )
        hidden, deleted = (
            assessor(triple),
            Assessor(assessor.model.with_evidence(rest), rest)(triple),
        )
        torch.testing.assert_close(hidden.standing, deleted.standing)
        # Only the graph's overall counts differ, by this one fact.
        torch.testing.assert_close(hidden.features, deleted.features, atol=0.1, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_is_predicted_by_a_regression_that_never_saw_it(seed):
    has = torch.rand(9, 3, 9, generator=torch.Generator().manual_seed(seed)) < 0.4
    has = torch.cat([has, has[:, :1].permute(2, 1, 0)], dim=1)  # The last is a copy of the first.
    index = FactIndex(has.nonzero(), 9, 4)
    pairs = Pairs(index, torch.tensor([[0, 3], [3, 0]]))
    every = torch.cartesian_prod(torch.arange(9), torch.arange(3), torch.arange(9))
    own, hidden = index.lookup(*every.T), index.lookup(every[:, 0], torch.tensor(2), every[:, 2])
    found = pairs(every, torch.stack([own, hidden], dim=1)).nan_to_num()
    profile = torch.cat([has[:, :3], has[:, :3].permute(2, 1, 0)], dim=1).transpose(1, 2).double()
    for (head, rel, tail), value in zip(every.tolist(), found.tolist(), strict=True):
        others = ~torch.eye(9, dtype=torch.bool)
        others[head, tail] = others[tail, head] = False
        x, y = profile[others] * (torch.arange(6) != rel), profile[others][:, rel]
        weights = torch.linalg.solve(x.T @ x + 5 * torch.eye(6), x.T @ y)
        seen = profile[head, tail] * (torch.arange(6) != 2) * (head != tail)
        assert value == pytest.approx(float(seen @ weights), abs=1e-9)


def test_standings_match_sorting(judge):
    graph, model = judge.graph, judge.assessor.model
    triples = AbsentSample(judge.assessor).triples[::40]
    standing = judge.assessor(triples).standing
    head, rel, tail, _ = Queries.from_triples(triples, graph.num_relations)
    scores = model.predict(head, rel).detach().to_dense().double()
    scores[scores == 0] = -torch.inf
    scores[judge.assessor.known.neighbors(head, rel)] = -torch.inf
    for row, own in enumerate(scores.tolist()):
        score = own.pop(tail[row])
        rivals = sorted(own, reverse=True)[:RIVALS]
        assert standing.score[row] == score
        assert standing.place[row] == 1 + sum(rival >= score for rival in rivals)
        assert (standing.rival[row] >= 0) == (rivals[0] > score)
        share = torch.tensor([score, *rivals]).softmax(0)[0].nan_to_num()
        assert standing.share[row] == pytest.approx(float(share), abs=1e-6)


def test_the_sample_draws_triples_at_the_rates_that_it_states(judge):
    graph, sample = judge.graph, AbsentSample(judge.assessor, 400)
    every = torch.cartesian_prod(*map(torch.arange, (120, graph.num_relations, 120)))[::7]
    every = every[~graph.contains(every)]
    rates = [sample.rate(t[:, 1], judge.assessor(t)) for t in (every, sample.triples)]
    for low, high in itertools.pairwise([0, 0.003, 0.1, 9]):
        expected, drawn = ((low < rate) & (rate <= high) for rate in rates)
        assert int(drawn.sum()) == pytest.approx(7 * float(rates[0][expected].sum()), rel=0.2)


def test_weights_are_recovered_when_half_the_true_facts_are_missing():
    draw = torch.Generator().manual_seed(0)
    x, *lots = torch.rand(3, 20_000, generator=draw).double()
    features, ones = torch.stack([4 * x - 2, x**0], dim=1), x**0
    is_known = (lots[0] < (features @ x.new_tensor([2, -1])).sigmoid()) & (lots[1] < 0.5)
    examples = Examples(features, ones.long(), is_known.double(), ones, ones, ones)
    weights, _ = regress(examples, ones / 2, x.new_zeros(2), x.new_full((2,), 10))
    assert weights.tolist() == pytest.approx([2, -1], abs=0.15)


def test_a_handful_of_rejections_changes_little(trained, judge, judge_of):
    facts, before = suggested(judge, 100)
    rest, after = suggested(judge_of(trained, false=facts[:5]), 95)
    assert not set(rest) & set(facts[:5])
    assert float(after.mean()) == pytest.approx(float(before[5:].mean()), abs=0.03)


def test_many_rejections_lower_the_other_suggestions(trained, judge, judge_of):
    facts, before = suggested(judge, 160)
    _, after = suggested(judge_of(trained, false=facts[::2]), 80)
    assert before.mean() > 0.9
    assert float(after.mean()) == pytest.approx(0.5, abs=0.25)


def test_accepting_the_best_suggestions_does_not_hide_the_gap(trained, judge, judge_of, truth):
    reviewed = judge_of(trained, accepted=suggested(judge, 150)[0])
    assert reviewed.calibration.missing == pytest.approx(0.2, abs=0.05)
    facts, said = suggested(reviewed, 20)
    assert said.mean() > 0.8
    assert len(set(facts) & set(truth)) > 0.8 * 20


def test_false_facts_give_a_threshold_that_tells_claims_apart(trained, judge_of, truth, ids_of):
    draw, known = random.Random(0), set(truth)
    missing = [fact for fact in truth[: len(truth) // 5] if fact[1] not in ("friend", "neighbour")]
    false = [(h, r, draw.choice(truth)[2]) for h, r, _ in missing * 2]
    false = [fact for fact in dict.fromkeys(false) if fact not in known]
    assert judge_of(trained, false=false[:5]).calibration.threshold is None
    judge = judge_of(trained, false=false[:100])
    assert judge(ids_of(judge, *false[:100])).probability.max() == 0
    assert judge(ids_of(judge, *missing)).plausible.float().mean() > 0.9
    assert judge(ids_of(judge, *false[100:])).plausible.float().mean() < 0.15


def test_a_further_hidden_fact_is_as_good_as_deleted(judge):
    graph, found = judge.graph, suggest(judge, relation=0, top=1, budget=999, progress=False)
    (proof,) = judge.assessor.model.explain(*found.query[:3])[0]
    fact = graph.named(graph.triples).index(tuple(proof.children[0].atom))
    rest = graph.edge_subgraph(torch.arange(graph.num_edges) != fact)
    deleted = Judge(judge.assessor.model.with_evidence(rest), rest, judge.calibration)
    hidden = judge(found.triples, torch.tensor([fact]))
    assert hidden.score == pytest.approx(deleted(found.triples).score)
    assert hidden.score < found.score


def test_the_calibration_error_is_the_mean_gap():
    said, right = torch.tensor([0.05, 0.91, 0.99, 1]).double(), torch.tensor([0, 1, 0, 1])
    assert Reliability.of(said, right).error == pytest.approx((0.05 + 0.9) / 4)


def test_reliability_notices_overconfidence(judge, truth, ids_of):
    sure = judge.calibration.model_copy(
        update={"intercepts": [x + 8 for x in judge.calibration.intercepts]}
    )
    triples = ids_of(judge, *truth[: len(truth) // 5])
    honest = kgreason.discovery.measure_reliability(judge, triples)
    assert honest.error < 0.1
    other = Judge(judge.assessor.model, judge.graph, sure)
    assert kgreason.discovery.measure_reliability(other, triples).error > honest.error + 0.05


def test_reliability_is_not_measured_on_facts_that_were_learned_from(trained, judge):
    unaware = Calibration.fit(trained.model, trained.graph, may_use_test=False)
    assert trained.calibration.used_test
    assert unaware.weights != trained.calibration.weights
    fair = Judge(judge.assessor.model, judge.graph, unaware)
    measured = kgreason.discovery.measure_reliability(fair, trained.graph.test_triples)
    assert trained.reliability() == measured


def test_with_no_validation_facts_there_is_no_probability(fitted):
    facts = [(f"a{i}", relation, f"b{i}") for i in range(3) for relation in ("r", "s")]
    reasoner = fitted(facts[1:])
    assert [answer.probability for answer in reasoner.ask("a0", "r")] == [None]
    assert [(one.fact, one.probability) for one in reasoner.suggest()] == [(facts[0], None)]


@pytest.mark.parametrize("model", ["additive", "distmult"])
@pytest.mark.parametrize("whole", [False, True], ids=["no paths", "nothing absent"])
def test_a_degenerate_graph_is_calibrated_with_finite_numbers(model, whole, fitted):
    every = [(a, "r", b) for a in "abc" for b in "abc"]
    pairs = [(f"a{i}", "r", f"b{i}") for i in range(4)]
    train, valid = (every[1:], every[:1]) if whole else (pairs, [("a0", "r", "b1")])
    reasoner = fitted(train, model, valid=valid, false=[("x", "r", "y")])
    assert Calibration.checked(reasoner.calibration.model_dump()) == reasoner.calibration
    assert all(one.probability < 0.5 for one in reasoner.suggest())


def test_candidates_match_sorting(trained):
    graph, model = trained.graph, trained.model
    queries = Queries.from_triples(graph.test_triples[:30], graph.num_relations)
    scores = model.predict(queries.head, queries.rel).detach().to_dense()
    found = best_candidates(model, queries, (queries.head[:0],) * 2, top=2)
    for row, (own, tail) in enumerate(zip(scores.tolist(), queries.tail.tolist(), strict=True)):
        order = sorted((e for e, score in enumerate(own) if score), key=lambda e: -own[e])
        its = found.where(found.row == row)
        assert its.entity.tolist() == order[:2] + [tail] * (tail in order[2:])
        assert its.shown.tolist() == [own[e] for e in its.entity.tolist()]


def households(count):
    """Couples with two children each. One child's mother is missing, and nothing else."""
    facts = []
    for home in range(count):
        mum, dad, girl, boy = (f"{who}{home}" for who in ("mum", "dad", "girl", "boy"))
        facts += [(mum, "wife", dad), (girl, "sister", boy)]
        for child in (girl, boy):
            facts += [(mum, "mother", child), (dad, "father", child)]
    return [fact for fact in facts if fact != ("mum0", "mother", "boy0")]


@pytest.mark.parametrize("tags", [0, 2000])
def test_few_validation_facts_leave_a_sure_conclusion_open_and_not_absurd(tags):
    facts = households(12) + [(f"x{i}", "tag", f"t{i}") for i in range(tags)]
    best, second = kgreason.fit(KnowledgeGraph.from_triples(facts), progress=False).suggest(top=2)
    assert best.fact == ("mum0", "mother", "boy0")
    assert best.probability > 0.2
    assert second.probability < best.probability / 2


@pytest.mark.parametrize(("seed", "percent"), [(311, 25), (311, 0), (312, 0)])
def test_a_small_graph_gets_probable_suggestions_only_if_it_lacks_facts(seed, percent):
    people = generate_family(30, seed=seed, generations=3, missing=0)
    facts = sorted(people.graph.named(people.complete))
    random.Random(11).shuffle(facts)
    graph = KnowledgeGraph.from_triples(facts[len(facts) * percent // 100 :])
    found = kgreason.fit(graph, seed=11, progress=False).suggest(top=10, proofs=0)
    said, right = sum(one.probability for one in found), sum(one.fact in facts for one in found)
    assert right / 2 <= said <= right + 1
