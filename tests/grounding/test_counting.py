import collections
import itertools
import math

import pytest
import torch

from kgreason.data import FREE, MAX_CHAIN, OTHER, SELF, FactIndex, KnowledgeGraph, RuleBank
from kgreason.grounding import Counter
from kgreason.logic import Atom, FactSet, Proof, Tally, check_proof
from kgreason.ops import walks as scratch
from kgreason.ops.rule_weights import weighted_totals
from tests.oracles import asked_atom, ground_rules, rules_of

ENTITIES, RELATIONS, PASSAGE = 9, 2, 1.5


def random_graph(seed, facts=30):
    torch.manual_seed(seed)
    triples = (torch.rand(facts, 3) * torch.tensor([ENTITIES, RELATIONS, ENTITIES])).long()
    triples = triples.unique(dim=0)
    names = [f"e{i}" for i in range(ENTITIES)], [f"r{i}" for i in range(RELATIONS)]
    return KnowledgeGraph(triples[:, ::2].T.contiguous(), triples[:, 1].contiguous(), *names)


def random_bank(size=320):
    """Rules of every shape; half are chains."""
    length = torch.randint(1, MAX_CHAIN + 1, (size,))
    body = torch.randint(2 * RELATIONS, (size, MAX_CHAIN))
    is_chain = torch.arange(size) % 2 == 0
    answer = torch.randint(-1, ENTITIES, (size,))
    answer = answer.masked_fill(answer < 0, SELF).masked_fill(is_chain, FREE)
    end = torch.randint(OTHER, ENTITIES, (size,)).masked_fill(is_chain, FREE)
    end[1::10] = OTHER
    is_short = ~is_chain & ((end == FREE) | (end == SELF) | (torch.rand(size) < 0.4))
    body[torch.arange(MAX_CHAIN) >= length.masked_fill(is_short, 1)[:, None]] = -1
    body[end == SELF, 0] %= RELATIONS
    head = torch.randint(2 * RELATIONS, (size,))
    head = head.where(answer >= 0, head % RELATIONS)
    bank = RuleBank.on_all_sides(head, body, answer, end, head * 0, torch.rand(size))
    return RuleBank.join([bank._replace(sides=bank.sides & (torch.rand(size, 2) < 0.9))])


def counter_of(graph, bank, limit=10**6):
    return Counter(FactIndex.from_graph(graph), bank.prefix_tree(RELATIONS), PASSAGE, limit)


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


@pytest.mark.parametrize("seed", range(3))
def test_the_plain_count_equals_trying_every_binding(seed):
    graph, bank = random_graph(seed, facts=40), random_bank()
    true = set(graph.named(graph.triples))
    rules = [rule for rule in bank.named(graph) if len(rule.terms) - len(rule.constants) <= 3]
    found = collections.Counter(g[:2] for g in ground_rules(rules, graph.entity_names, true))
    facts = FactSet(true)
    assert len(found) > 100
    assert {key: facts.strength_of(rules[key[0]], key[1], 1)[0] for key in found} == found


@pytest.mark.parametrize("limit", [1, 3, 8, 10**6])
def test_past_the_limit_a_sample_is_counted_and_no_query_falls_silent(limit):
    graph, bank = random_graph(limit, facts=45), random_bank()
    queries, counter = all_queries(graph), counter_of(graph, bank, limit)
    everything, found = entries(counter_of(graph, bank)(*queries)), entries(counter(*queries))
    assert (len(found) < len(everything)) == (limit < 10**6)
    assert all(0 < x <= everything[key] * 1.0001 for key, x in found.items())
    assert {row for row, *_ in found} == {row for row, *_ in everything}
    assert entries(counter.by_joins(*queries)) == pytest.approx(found, rel=1e-4)

    rows, rules = counter.index.query_rows(*queries).numpy(), bank.named(graph)
    named = graph.named(graph.triples)
    for row, entity, use in sorted(found)[::7]:
        facts, ways, sampled = counter.best_grounding(rows[row], entity, use)
        facts = facts[::-1] if use % 2 and bank.answer[use // 2] != SELF else facts
        children = tuple(Proof(Atom(*named[fact]), "fact", 1) for fact in facts)
        tally = Tally(1, ways, math.expm1(found[row, entity, use]), PASSAGE, 0, sampled)
        atom = asked_atom(graph, *rows[row, :2], entity)
        proof = Proof(atom, "rule", tally.points, rules[use // 2], children, tally=tally)
        check_proof(proof, FactSet(f for i, f in enumerate(named) if i not in rows[row, 2:]))


def test_walks_that_cross_the_same_few_facts_count_only_if_nothing_else_does(caplog):
    facts = [("a", "r", f"b{i}") for i in range(6)] + [(f"b{i}", "r", "c") for i in range(6)]
    facts += [("c", "r", f"d{i}") for i in range(6)] + [("x", "q", "y")]
    chains = ":- distinct_variables(true). q(X,Y) :- r(X,A), r(A,B), r(B,Y). q(X,Y) :- r(X,Y)."
    graph, (long, short) = KnowledgeGraph.from_triples(facts), rules_of(chains)
    query = torch.tensor([[graph.entity_ids()["a"]], [graph.relation_ids()["q"]]])
    for rules, letter, note in (([long, short], "b", "same few facts"), ([long], "d", "sample")):
        for count in (Counter.__call__, Counter.by_joins):
            counter = counter_of(graph, RuleBank.from_rules(rules, graph)[0], limit=10)
            caplog.clear()
            for counts in (count(counter, *query), count(counter, *query)):
                assert {graph.entity_names[entity][0] for entity in counts.entity} == {letter}
            assert [note in message for message in caplog.messages] == [True]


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
