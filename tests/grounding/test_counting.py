import itertools
import math

import pytest
import torch

from kgreason.data import FREE, MAX_CHAIN, SELF, FactIndex, KnowledgeGraph, RuleBank
from kgreason.grounding.counting import Counter, Plan, scratch
from kgreason.logic import FactSet
from kgreason.models.additive.weights import weighted_totals

ENTITIES, RELATIONS, PASSAGE = 9, 2, 1.5


def random_graph(seed, facts=30):
    torch.manual_seed(seed)
    triples = (torch.rand(facts, 3) * torch.tensor([ENTITIES, RELATIONS, ENTITIES])).long()
    triples = triples.unique(dim=0)
    names = [f"e{i}" for i in range(ENTITIES)], [f"r{i}" for i in range(RELATIONS)]
    return KnowledgeGraph(triples[:, ::2].T.contiguous(), triples[:, 1].contiguous(), *names)


def random_bank(size=160):
    length = torch.randint(1, MAX_CHAIN + 1, (size, 1))
    body = torch.randint(2 * RELATIONS, (size, MAX_CHAIN))
    shape = torch.arange(size) % 4
    answer = torch.randint(ENTITIES, (size,)).masked_fill(shape < 2, FREE)
    answer[2:16:4] = SELF
    end = torch.randint(ENTITIES, (size,)).masked_fill(shape < 3, FREE)
    body[torch.arange(MAX_CHAIN) >= length.where(shape[:, None] < 2, 1)] = -1
    head = torch.randint(2 * RELATIONS, (size,))
    head = head.where(answer >= 0, head % RELATIONS)
    sides = (torch.rand(size, 2) < 0.9) & torch.stack([head >= 0, (answer < 0) | (end >= 0)], 1)
    return RuleBank.join([RuleBank(head, body, answer, end, sides, head * 0, torch.rand(size))])


def counter_of(graph, bank, limit=10**6):
    plan = Plan.from_bank(bank, ENTITIES, RELATIONS)
    return Counter(FactIndex.from_graph(graph), plan, PASSAGE, limit)


def all_queries(graph, hidden=2):
    head, rel = torch.cartesian_prod(torch.arange(ENTITIES), torch.arange(2 * RELATIONS)).T
    return head, rel, torch.randint(-1, graph.num_edges, (len(head), hidden))


def entries(counts):
    columns = counts.query[counts.answer], counts.entity[counts.answer], counts.use
    found = dict(zip(zip(*(c.tolist() for c in columns)), counts.evidence.tolist()))  # noqa: B905
    assert len(found) == len(counts.use)
    return found


def slow_entries(graph, bank, head, rel, hide):
    named, rules, found = graph.named(graph.triples), bank.named(graph), {}
    for row, (known, asked, hidden) in enumerate(zip(head, rel, hide.tolist(), strict=True)):
        facts = FactSet(fact for number, fact in enumerate(named) if number not in hidden)
        for (number, side), entity in itertools.product(bank.sides.nonzero().tolist(), range(9)):
            own, other = (entity, known) if side else (known, entity)
            rule_head, answer = int(bank.head[number]), int(bank.answer[number])
            if asked != (rule_head + side * RELATIONS) % (2 * RELATIONS):
                continue
            if (own == other) != (answer == SELF) or (answer >= 0 and other != answer):
                continue
            ends = (own, other) if rule_head < RELATIONS else (other, own)
            atom = graph.atom(ends[0], rule_head % RELATIONS, ends[1])
            count, strength = facts.strength_of(rules[number], atom, PASSAGE)
            if count and atom not in facts:
                found[row, entity, 2 * number + side] = math.log1p(strength)
    return found


@pytest.mark.parametrize("seed", range(3))
def test_loops_and_joins_equal_a_plain_count(seed):
    graph, bank = random_graph(seed), random_bank()
    queries, counter = all_queries(graph), counter_of(graph, bank)
    expected = slow_entries(graph, bank, *queries)
    used = bank.select(torch.tensor([use // 2 for *_, use in expected]))
    assert (used.body[:, -1] >= 0).any()
    assert (used.answer == SELF).any()
    assert entries(counter(*queries)) == pytest.approx(expected, rel=1e-4)
    assert entries(counter.by_joins(*queries)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("limit", [1, 3, 8])
def test_a_rule_past_the_limit_says_nothing_at_all(limit):
    graph, bank = random_graph(limit), random_bank()
    queries, counter = all_queries(graph), counter_of(graph, bank, limit)
    everything, found = entries(counter_of(graph, bank)(*queries)), entries(counter(*queries))
    spoke = {(row, use) for row, _, use in found}
    assert 0 < len(found) < len(everything)
    assert found == {key: x for key, x in everything.items() if (key[0], key[2]) in spoke}
    assert entries(counter.by_joins(*queries)) == pytest.approx(found, rel=1e-4)


def test_little_memory_and_more_threads_change_nothing(monkeypatch):
    graph, bank = random_graph(0), random_bank()
    queries, counter, threads = all_queries(graph), counter_of(graph, bank), torch.get_num_threads()
    expected = counter(*queries)
    monkeypatch.setattr(scratch, "_FIRST_ROWS", 16)
    monkeypatch.setattr(scratch, "_own", type(scratch._own)())
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            assert all(map(torch.equal, counter(*queries), expected))
    finally:
        torch.set_num_threads(threads)


def test_totals_and_their_gradient_equal_a_dense_product():
    graph, bank = random_graph(1), random_bank()
    counts = counter_of(graph, bank)(*all_queries(graph))
    matrix = torch.zeros(len(counts.query), 2 * bank.size)
    matrix[counts.answer, counts.use] = counts.evidence
    weight = torch.randn(2 * bank.size, 2, requires_grad=True)
    fast, slow = counts.totals(weight), matrix @ weight
    torch.testing.assert_close(fast, slow)
    gradients = (torch.autograd.grad(x.sin().sum(), weight) for x in (fast, slow))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    rank = torch.randperm(2 * bank.size).int()
    assert torch.equal(counts.highest(rank), ((matrix > 0) * rank).amax(dim=1))


def test_a_bank_survives_being_named():
    graph, bank = random_graph(0), random_bank()
    again, others = RuleBank.from_rules(bank.named(graph), graph)
    assert not others
    assert all(map(torch.equal, again[:4], bank[:4]))


def test_joins_make_no_tensor_on_the_default_device():
    graph, bank = random_graph(2), random_bank()
    queries, counter = all_queries(graph), counter_of(graph, bank)
    expected = entries(counter(*queries))
    with torch.device("meta"):
        assert entries(counter.by_joins(*queries)) == pytest.approx(expected, rel=1e-4)


def test_a_strength_too_small_for_a_float_still_counts_once():
    graph, bank = random_graph(0), random_bank()
    queries, counter = all_queries(graph), counter_of(graph, bank)
    expected = entries(counter(*queries)).keys()
    counter.passage = 1e-20
    assert entries(counter(*queries)).keys() == expected


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_rules_that_fire_give_the_totals_and_gradients_of_all(device):
    graph, bank = random_graph(0), random_bank()
    queries = [column[:5] for column in all_queries(graph)]
    tables = [torch.randn(bank.size, sides, 2) for sides in (1, 2, 1)]
    trained, plain = [t.requires_grad_() for t in tables[:2]], counter_of(graph, bank)(*queries)
    counter = counter_of(graph.clone().to(device), bank.to(device))
    counts = counter(*(column.to(device) for column in queries))
    assert entries(counts) == pytest.approx(entries(plain), rel=1e-4)

    points = ((tables[0] + tables[1]) * tables[2]).view(-1, 2)[plain.use] * plain.evidence[:, None]
    expected = torch.zeros(len(plain.query), 2).index_add(0, plain.answer, points).square().sum()
    found = weighted_totals(counts, *(table.to(device) for table in tables)).square().sum().cpu()
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)
    ours, theirs = (torch.autograd.grad(total, trained) for total in (found, expected))
    torch.testing.assert_close([g.to_dense() for g in ours], theirs, atol=1e-3, rtol=1e-4)
