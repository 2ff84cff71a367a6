import itertools

import pytest
import torch

from kgreason.data import FactIndex, KnowledgeGraph
from kgreason.datasets import generate_family
from kgreason.errors import InputError
from kgreason.logic import Atom, Rule, Variable
from kgreason.mining import mine_rules
from kgreason.mining.counting import count_rules
from kgreason.mining.walks import PathSample
from tests.oracles import ground_rules, random_graph


def all_chains(relations, length):
    stops = [Variable(name) for name in "X" + "AB"[: length - 1] + "Y"]
    options = [
        [atom for r in relations for atom in (Atom(here, r, there), Atom(there, r, here))]
        for here, there in itertools.pairwise(stops)
    ]
    return itertools.product(*options)


def slow_measures(graph, max_length):
    facts, x, y = set(graph.named(graph.triples)), Variable("X"), Variable("Y")
    measures = {}
    for length in range(1, max_length + 1):
        for body in all_chains(graph.relation_names, length):
            probe = Rule(Atom(x, "", y), body, distinct=True)
            pairs = {head.terms for _, head, _ in ground_rules([probe], graph.entity_names, facts)}
            for relation in graph.relation_names:
                true = {(h, t) for h, r, t in facts if r == relation}
                ends = [{pair[side] for pair in true} for side in (0, 1)]
                side = 0 if len(ends[0]) >= len(ends[1]) else 1
                head = Atom(x, relation, y)
                if (support := len(pairs & true)) and body != (head,):
                    judged = [pair for pair in pairs if pair[side] in ends[side]]
                    sizes = len(true), len(pairs), len(judged)
                    measures[head, body] = (support, *(support / size for size in sizes))
    return measures


def figures(rules):
    return {
        (rule.head, rule.body): (m.support, m.head_coverage, m.std_confidence, m.pca_confidence)
        for rule in rules
        for m in [rule.measures]
    }


@pytest.mark.parametrize("seed", range(6))
def test_rules_and_measures_equal_nested_loops(seed):
    graph = random_graph(seed, entities=6, relations=2, facts=16)
    rules = mine_rules(graph, max_length=3, min_support=1, min_confidence=0)
    assert figures(rules) == slow_measures(graph, 3)
    assert all(rule.distinct and not rule.measures.sampled for rule in rules)


@pytest.mark.parametrize("length", [2, 3, 4])
@pytest.mark.parametrize("budget", [10**9, 200_000])
def test_loops_count_as_tensors_do(length, budget, memory_budget):
    index = FactIndex.from_graph(random_graph(length, entities=30, facts=200))
    paths = PathSample(index, length, budget, seed=0)
    expected = count_rules(index, paths, compiled=False)
    assert len(expected.support) > 100
    for gib in (1, 0.001):
        memory_budget(gib)
        torch.testing.assert_close(count_rules(index, paths), expected, atol=0, rtol=0)


@pytest.mark.gpu
def test_a_gpu_mines_the_same_rules(family):
    for options in ({}, {"budget": 20_000}):
        assert mine_rules(family.clone().to("cuda"), **options) == mine_rules(family, **options)


def test_thresholds_and_the_cap_keep_the_best_rules():
    graph = random_graph(0, entities=12, relations=3, facts=90)
    everything = mine_rules(graph, max_length=2, min_support=1, min_confidence=0)
    passing = [
        r for r in everything if r.measures.support >= 3 and r.measures.std_confidence >= 0.2
    ]
    by_head = itertools.groupby(passing, key=lambda rule: rule.head)
    best = [rule for _, rules in by_head for rule in sorted(rules, key=lambda r: -r.weight)[:4]]
    options = {"min_support": 3, "min_confidence": 0.2, "rules_per_relation": 4}
    assert mine_rules(graph, max_length=2, **options) == best


def test_the_planted_rules_come_out_on_top():
    family = generate_family(300)
    planted = {(rule.head, rule.body) for rule in family.rules}
    best = mine_rules(family.graph, max_length=2, rules_per_relation=1)
    kinship = [rule for rule in best if rule.head.relation not in ("friend", "neighbour")]
    assert sum((rule.head, rule.body) in planted for rule in kinship) >= len(kinship) - 2 == 12


def test_sampled_counts_are_marked_and_close():
    graph = generate_family(1000).graph
    exact = figures(mine_rules(graph, max_length=2, rules_per_relation=10_000))
    sampled = mine_rules(graph, max_length=2, budget=200_000, rules_per_relation=3)
    common = [rule for rule in sampled if rule.measures.sampled and rule.measures.support > 200]
    assert len(common) > 15
    for key, (support, _, confidence, _) in figures(common).items():
        assert support == pytest.approx(exact[key][0], rel=0.3)
        assert confidence == pytest.approx(exact[key][2], abs=0.1)


def test_the_seed_alone_decides_a_sample():
    graph, threads = generate_family(200).graph, torch.get_num_threads()
    shuffled = KnowledgeGraph.from_triples(reversed(graph.named(graph.triples)))
    options = {"max_length": 3, "budget": 100_000, "rules_per_relation": 20}
    expected = mine_rules(graph, seed=1, **options)
    torch.set_num_threads(threads % 2 + 1)
    try:
        with torch.device("meta"):
            assert mine_rules(shuffled, seed=1, **options) == expected
    finally:
        torch.set_num_threads(threads)
    assert mine_rules(graph, seed=2, **options) != expected


def test_a_length_past_the_limit_is_refused():
    with pytest.raises(InputError, match="max_length"):
        mine_rules(random_graph(0), max_length=6)
