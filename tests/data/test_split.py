import random

import pytest
import torch

import kgreason
from kgreason.data import KnowledgeGraph, Queries, facts_like_validation, hold_out
from kgreason.data.mirrors import find_mirrors, hide_mirrors, report_mirrors
from kgreason.datasets import generate_family

BOTH = ["valid", "test"]
QUICK = {"mining": {"max_length": 2}, "additive": {"epochs": 5}}


def edges(count, seed=0, relation="likes", size=60):
    rng, pairs = random.Random(seed), set()
    while len(pairs) < count:
        pairs.add(tuple(sorted(rng.sample(range(size), 2))))
    return [(f"e{a}", relation, f"e{b}") for a, b in sorted(pairs)]


def reverse(facts, name=None):
    return [(tail, name or relation, head) for head, relation, tail in facts]


def split(facts, seed=0, **options):
    return hold_out(KnowledgeGraph.from_triples(facts, **options), BOTH, seed)


def held_out(graph, relation=None):
    parts = map(graph.named, (graph.valid_triples, graph.test_triples))
    return [{fact for fact in part if relation in (None, fact[1])} for part in parts]


def training_queries(graph):
    queries = Queries.from_triples(graph.triples, graph.num_relations, evidence=True)
    return hide_mirrors(queries, graph)


def households(count):
    roles = [("mum", "mother", "ann"), ("mum", "mother", "bob"), ("ann", "sister", "bob")]
    roles += [("dad", "father", "ann"), ("dad", "father", "bob"), ("mum", "wife", "dad")]
    return [(f"{a}{n}", relation, f"{b}{n}") for n in range(count) for a, relation, b in roles]


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_facts_and_ids_do_not_change_what_a_relation_gives_up(seed):
    facts = households(20)
    people = sorted({name for fact in facts for name in fact[::2]})
    attributes = [(name, f"has{n}", f"a {name} {n}") for name in people for n in range(4)]
    alone = held_out(split(facts, seed))
    assert all(9 <= len(part) <= 12 for part in alone)
    assert held_out(split(facts + attributes, seed)) == alone
    assert held_out(split(facts[::-1], seed, entity_names=people[::-1])) == alone
    larger = held_out(split(facts + edges(500), seed))
    assert [{fact for fact in part if fact[1] != "likes"} for part in larger] == alone
    assert held_out(split(facts, seed + 1)) != alone


def test_a_chain_is_split_and_every_entity_keeps_a_fact():
    graph = split([(f"e{n}", "next", f"e{n + 1}") for n in range(200)])
    assert all(len(part) >= 14 for part in held_out(graph))
    assert len(graph.edge_index.unique()) == 201


def test_a_star_gives_up_nothing_and_says_why(caplog):
    assert held_out(split([("hub", "has", f"e{n}") for n in range(50)])) == [set(), set()]
    assert "only 0 of the 50 facts can be held out: every entity keeps a fact" in caplog.text


def test_a_large_graph_gives_up_a_part_of_the_same_facts(monkeypatch):
    facts = edges(400) + edges(400, 1, "knows")
    whole = held_out(split(facts))
    monkeypatch.setattr("kgreason.data.split.MAX_HELD_OUT", 20)
    graph = split(facts)
    assert all(part < rest for part, rest in zip(held_out(graph), whole, strict=True))
    assert [len(part) for part in held_out(graph, "knows")] == [10, 10]


@pytest.mark.parametrize("seed", range(20))
def test_mirrors_are_those_of_nested_loops(seed):
    rng = random.Random(seed)
    base = [*edges(150, seed, "r", 25), ("e1", "r", "e1")]
    facts = {*base, *edges(40, seed + 1, "noise", 25)}
    for name in rng.sample(["r", "s", "t"], 2):
        share = rng.choice([1, 0.9, 0.7, 0.4])
        facts |= {fact for fact in reverse(base, name) if rng.random() < share}
    graph, expected = KnowledgeGraph.from_triples(facts), set()
    for r in graph.relation_names:
        for s in graph.relation_names:
            pairs = [((h, q, t), (t, s, h)) for h, q, t in facts if q == r and (t, s, h) in facts]
            if 2 * len(pairs) > 0.8 * sum((q == r) + (q == s) for _, q, _ in facts):
                expected |= {(fact, mirror) for fact, mirror in pairs if fact != mirror}
    found, named = find_mirrors(graph.triples), graph.named(graph.triples)
    assert {(named[a], named[b]) for a, b in zip(found.fact, found.mirror, strict=True)} == expected


@pytest.mark.parametrize("names", [["likes"], ["zzz"], ["inverse", "reverse"]], ids=str)
def test_mirrors_leave_together_and_are_hidden_together(names, caplog):
    base = edges(300)
    graph = split(base + [fact for name in names for fact in reverse(base, name)])
    named, copies = graph.named(graph.triples), 1 + len(names)
    for part in held_out(graph):
        assert len(part) == copies * len({frozenset(fact[::2]) for fact in part}) == copies * 30
    for head, _, tail, hide in zip(*training_queries(graph), strict=True):
        ends = {graph.entity_names[head], graph.entity_names[tail]}
        assert len(set(hide.tolist())) == copies
        assert all(set(named[fact][::2]) == ends for fact in hide)
    assert len(facts_like_validation(graph)) == graph.num_edges
    caplog.set_level("INFO", "kgreason")
    report_mirrors(graph)
    assert "held out together" in caplog.text


def test_a_given_split_that_leaks_is_noted_and_trained_for(caplog):
    base = edges(300)
    mirrors = reverse(base)
    graph = KnowledgeGraph.from_triples(base + mirrors[20:], mirrors[:10], mirrors[10:20])
    assert training_queries(graph).hide.dim() == 1
    report_mirrors(graph)
    assert "20 of the 20 held-out facts have their mirror in training" in caplog.text


def test_the_few_mirrors_of_the_demo_are_counted_with_no_warning(caplog):
    caplog.set_level("INFO", "kgreason")
    report_mirrors(generate_family().graph)
    assert [record.levelname for record in caplog.records] == ["INFO"]
    assert "48 of the 892 held-out facts" in caplog.text


def test_an_undirected_networkx_graph_of_random_edges_scores_like_chance():
    networkx = pytest.importorskip("networkx")
    graph = networkx.Graph()
    graph.add_edges_from((head, tail, {"relation": r}) for head, r, tail in edges(300, size=150))
    assert kgreason.fit(graph, model="additive", teacher="none", config=QUICK).evaluate().mrr < 0.15


@pytest.mark.parametrize("missing", [4, 20])
def test_the_missing_halves_of_a_symmetric_relation_are_found(missing):
    couples = [(f"e{n}", "spouse", f"e{n + 100}") for n in range(100)]
    facts = couples + reverse(couples[missing:]) + edges(600, size=200)
    reasoner = kgreason.fit(facts, model="additive", teacher="none", config=QUICK)
    suggested = {tuple(found.fact) for found in reasoner.suggest(top=missing)}
    assert suggested == set(reverse(couples[:missing]))


def test_a_query_that_hides_nothing_gets_no_mirror():
    graph = KnowledgeGraph.from_triples(edges(10) + reverse(edges(10)))
    queries = Queries.from_triples(graph.triples, graph.num_relations)
    assert torch.all(hide_mirrors(queries, graph).hide == -1)
