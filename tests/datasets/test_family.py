from collections import defaultdict

import pytest
import torch

from kgreason.datasets import generate_family
from kgreason.errors import InputError
from kgreason.logic import quote

MISLEADING = {"friend", "neighbour"}


def facts(graph, *parts):
    return set(graph.named(torch.cat(parts)))


def sound_chains(family):
    """Every chain of up to two atoms that fires and never errs, by nested loops."""
    steps, relations_of = defaultdict(list), defaultdict(set)
    for head, relation, tail in facts(family.graph, family.complete):
        steps[head].append(((relation, True), tail))
        steps[tail].append(((relation, False), head))
        relations_of[head, tail].add(relation)
    reached = defaultdict(set)
    for x in steps:
        for first, a in steps[x]:
            reached[first,].add((x, a))
            for second, y in steps[a]:
                if y != x:
                    reached[first, second].add((x, y))
    return {
        (relation, body)
        for body, pairs in reached.items()
        for relation in set.intersection(*(relations_of[pair] for pair in pairs))
        if body != ((relation, True),)
    }, set(reached)


def as_chain(rule):
    body, person = [], rule.head.head
    for atom in rule.body:
        body.append((atom.relation, atom.head == person))
        person = atom.tail if atom.head == person else atom.head
    assert person == rule.head.tail
    return rule.head.relation, tuple(body)


def test_the_planted_rules_are_exactly_the_sound_chains():
    family = generate_family()
    sound, _ = sound_chains(family)
    # A rare body with a misleading relation can be right by chance, but in no two graphs alike.
    sound &= sound_chains(generate_family(seed=1))[0]
    assert sorted(map(as_chain, family.rules)) == sorted(sound)
    assert all(rule.distinct for rule in family.rules)
    assert "aunt(X,Y) :- sister(X,A), mother(A,Y)." in map(str, family.rules)


@pytest.mark.parametrize(("num_people", "seed"), [(16, s) for s in range(8)] + [(37, -1)])
def test_the_rules_hold_in_tiny_graphs(num_people, seed):
    family = generate_family(num_people, seed)
    sound, fired = sound_chains(family)
    assert family.graph.num_entities == num_people
    assert {chain for chain in map(as_chain, family.rules) if chain[1] in fired} <= sound


def test_the_splits_are_true_and_some_facts_are_missing():
    family = generate_family(missing=0.3)
    graph = family.graph
    graph.check()
    complete = facts(graph, family.complete)
    held_out = facts(graph, graph.valid_triples, graph.test_triples)
    known = facts(graph, graph.triples) | held_out
    kinship = {fact for fact in complete if fact[1] not in MISLEADING}
    assert known < complete
    assert len(complete - known) / len(kinship) == pytest.approx(0.3, abs=0.02)
    assert held_out < kinship
    assert len(graph.valid_triples) == len(graph.test_triples) == len(known & kinship) // 10
    assert graph.borrowed_splits == []


def test_relations_read_from_head_to_tail():
    family = generate_family()
    complete = facts(family.graph, family.complete)
    fathers = [(head, tail) for head, relation, tail in complete if relation == "father"]
    assert len(fathers) == len({child for _, child in fathers}) == 300
    assert all(father.split("_")[1] == child.split("_")[1] for father, child in fathers)
    pairs = {
        r: {(h, t) for h, relation, t in complete if relation == r} for r in ("wife", "sister")
    }
    assert pairs["wife"].isdisjoint(pairs["sister"])


@pytest.mark.parametrize("relation", sorted(MISLEADING))
def test_misleading_relations_join_relatives_half_of_the_time(relation):
    family = generate_family()
    complete = facts(family.graph, family.complete)
    related = {(head, tail) for head, name, tail in complete if name not in MISLEADING}
    hits = [(head, tail) in related for head, name, tail in complete if name == relation]
    assert sum(hits) / len(hits) == pytest.approx(0.5, abs=0.06)


def test_the_seed_alone_decides_the_graph():
    first = generate_family(seed=3)
    with torch.device("meta"):
        again = generate_family(seed=3)
    assert first.graph.entity_names == again.graph.entity_names
    assert torch.equal(first.graph.test_triples, again.graph.test_triples)
    assert torch.equal(first.complete, again.complete)
    assert not torch.equal(first.complete, generate_family(seed=4).complete)


def test_a_large_graph_has_plain_names_and_the_same_density():
    family = generate_family(10_000, missing=0, misleading=0)
    names = family.graph.entity_names
    assert len(set(names)) == 10_000
    assert all(quote(name) == name for name in names)
    assert 10 < len(family.complete) / 10_000 < 14


@pytest.mark.parametrize(
    "arguments", [{"num_people": 15}, {"generations": 2}, {"missing": 1}, {"misleading": -1}]
)
def test_impossible_settings_are_refused(arguments):
    with pytest.raises(InputError):
        generate_family(**arguments)
