import collections
import itertools

import pytest
import torch

from kgreason.data import (
    FREE,
    FactIndex,
    KnowledgeGraph,
    RuleBank,
    facts_like_validation,
)
from kgreason.logic import FactSet
from kgreason.mining import chains, constants, measured, mine_bank, mine_rules
from kgreason.ops import forest
from kgreason.ops.chunks import sums_by_key
from kgreason.ops.linking import chains_between


def random_graph(seed, entities=12, facts=40):
    torch.manual_seed(seed)
    ids = (torch.rand(facts, 3) * torch.tensor([entities, 2, entities])).long().tolist()
    return KnowledgeGraph.from_triples((f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids)


def slow_chains(graph, head, tail, length, own):
    edges = [(h, r, t) for h, r, t in graph.triples.tolist()]
    edges += [(t, r + 2, h) for h, r, t in edges]
    walks, found = [((head,), 0)], set()
    for depth in range(length):
        walks = [
            ((*seen, to), code + (rel + 1) * 5**depth)
            for seen, code in walks
            for source, rel, to in edges
            if source == seen[-1] != tail and to not in seen
        ]
        found |= {code for seen, code in walks if seen[-1] == tail}
    return sorted(found - {own + 1})


@pytest.mark.parametrize("length", range(1, 6))
def test_the_chains_between_a_pair_equal_enumeration(length):
    graph = random_graph(length)
    pairs = [(h, t, length, r) for h, r, t in graph.triples.tolist()]
    adjacency = FactIndex.from_graph(graph).adjacency
    expected = [slow_chains(graph, *pair) for pair in pairs]
    assert any(expected)
    found, sizes = chains_between(adjacency, torch.tensor(pairs).numpy())
    assert [sorted(own.tolist()) for own in torch.tensor(found).split(sizes.tolist())] == expected


@pytest.mark.parametrize("most", [1, 7, 1000])
def test_sums_come_in_ranges_of_keys_that_fit(most):
    torch.manual_seed(most)
    key, amount = torch.randint(40, (200,)), torch.randint(9, (200, 2))
    found = list(sums_by_key(lambda: zip(key.split(13), amount.split(13), strict=True), most))
    assert max(len(keys) for keys, _ in found) <= most
    keys, sums = (torch.cat(column).tolist() for column in zip(*found, strict=True))
    assert keys == sorted(set(key.tolist()))
    assert sums == [amount[key == one].sum(dim=0).tolist() for one in keys]


@pytest.mark.parametrize("walks", [300, 10**5])
def test_the_memory_budget_changes_no_rule(walks, memory_budget, monkeypatch):
    def mined():
        options = {"max_length": 3, "rules_per_relation": 9}
        listed = mine_rules(graph, every_shape=True, **options)
        bank = mine_bank(graph, walks=walks, **options)
        tree = [(column.dtype, column.tolist()) for column in bank.prefix_tree(2)]
        return str(bank), tree, [(rule, rule.weight, rule.measures) for rule in listed]

    graph = random_graph(2, facts=90)
    expected = mined()
    memory_budget(0.001)
    monkeypatch.setattr(chains, "_BYTES_OF_A_CHAIN", 2**20 // 12)
    monkeypatch.setattr(constants, "_BYTES_OF_A_RULE", 2**20 // 5)
    monkeypatch.setattr(forest, "_BYTES_OF_A_USE", 2**20 // 9)
    assert mined() == expected


def test_support_and_confidence_equal_plain_counts():
    graph = random_graph(0, facts=90)
    bank, facts = mine_bank(graph, max_length=3), FactSet(graph.named(graph.triples))
    assert {*bank.answer.clamp(max=0).tolist()} >= {FREE, 0}
    for rule, support, confidence in zip(bank.named(graph), *bank[5:7], strict=True):
        atoms = {
            rule.head._replace(
                **{
                    place: name
                    for place, name, term in zip(("head", "tail"), ends, rule.head.terms)  # noqa: B905
                    if not isinstance(term, str)
                }
            )
            for ends in itertools.product(graph.entity_names, repeat=2)
            if rule.head.head != rule.head.tail or ends[0] == ends[1]
        }
        fired = [atom for atom in atoms if facts.strength_of(rule, atom, 1)[0]]
        right = sum(atom in facts for atom in fired)
        # A dangling atom of the head's own relation needs a fact other than the head.
        if rule.distinct or rule.body[0].relation != rule.head.relation:
            assert support == right, rule
            assert confidence == pytest.approx(right / (len(fired) + 5)), rule


def test_it_finds_a_long_chain_a_constant_a_dangling_atom_and_a_loop():
    facts = []
    for i in range(12):
        facts += [(f"n{i}_{step}", f"s{step}", f"n{i}_{step + 1}") for step in range(5)]
        facts += [(f"n{i}_0", "far", f"n{i}_5"), (f"n{i}_2", "self", f"n{i}_2")]
        facts += [(f"p{i}", "born", "cardiff"), (f"p{i}", "speaks", "welsh")]
    graph = KnowledgeGraph.from_triples(facts)
    assert {
        "far(X,Y) :- s0(X,A), s1(A,B), s2(B,C), s3(C,D), s4(D,Y).",
        "speaks(X,welsh) :- born(X,cardiff).",
        "speaks(X,welsh) :- born(X,A).",
        "self(X,X) :- s2(X,A).",
    } <= {str(rule) for rule in mine_bank(graph).named(graph)}
    plain = mine_bank(graph, constants=False, max_length=4).named(graph)
    assert not any(rule.constants or len(rule.body) > 4 for rule in plain)


def test_the_budget_bounds_the_rules_and_the_seed_fixes_them(family):
    bank = mine_bank(family, rules_per_relation=7, constants=False)
    for side in bank.sides.T:
        assert 0 < max(collections.Counter(bank.head[side].tolist()).values()) <= 7
    assert str(bank) == str(mine_bank(family, rules_per_relation=7, constants=False))
    sizes = [mine_bank(family, walks=walks, constants=False).size for walks in (30, 3000)]
    assert 0 < 3 * sizes[0] < sizes[1]


@pytest.mark.parametrize("held_out_are_joined", [False, True])
def test_examples_resemble_the_validation_facts(held_out_are_joined):
    joined = [(f"a{i}", relation, f"b{i}") for i in range(300) for relation in ("likes", "knows")]
    alone = [(f"a{i}", "likes", f"b{i + 1}") for i in range(299)]
    valid = [(f"a{i}", "knows", f"b{i + 2 - held_out_are_joined}") for i in range(290)]
    graph = KnowledgeGraph.from_triples(joined + alone, valid)
    kept = graph.named(graph.triples[facts_like_validation(graph)])
    # No `likes` fact is held out, so nothing is known of how such facts would look.
    assert set(kept) == {f for f in joined + alone if held_out_are_joined or f[1] == "likes"}


def test_given_rules_are_measured_as_mined_ones_are():
    graph = random_graph(1, facts=90)
    mined = mine_bank(graph, max_length=3)
    again = measured(RuleBank.from_rules(mined.named(graph), graph)[0], graph)
    is_chain = mined.answer == FREE
    assert torch.equal(again.support[is_chain], mined.support[is_chain])
    torch.testing.assert_close(again.confidence[is_chain], mined.confidence[is_chain])
    # Counting leaves out a conclusion that is a loop, which the miner of constants counts.
    assert (mined.support - again.support)[~is_chain].unique().tolist() in ([0], [0, 1])


@pytest.mark.parametrize("city_matters", [False, True])
def test_a_chain_through_a_crowd_has_to_beat_chance(city_matters):
    people, citizens = (40_000, 6000) if city_matters else (6000, 6000)
    facts = [(f"p{i}", "lives_in", "city") for i in range(citizens)]
    facts += [(f"p{i}", "knows", f"p{(i + 1) % citizens}") for i in range(citizens)]
    facts += [(f"p{i}", "owns", f"p{i + 1}") for i in range(citizens - 1, people)]
    graph = KnowledgeGraph.from_triples(facts)
    rules = map(str, mine_bank(graph, max_length=2, constants=False).named(graph))
    assert ("knows(X,Y) :- lives_in(X,A), lives_in(Y,A)." in rules) == city_matters


@pytest.mark.parametrize(("relations", "length"), [(1, 4), (6, 3)])
def test_chains_stop_growing_once_plenty_link_a_typical_fact(relations, length, monkeypatch):
    monkeypatch.setattr(chains, "_MOST_CHANCE_LINKS", 10**9)
    pairs = [(f"{g}.{a}", f"{g}.{b}") for g in range(3) for a in range(5) for b in range(a)]
    graph = KnowledgeGraph.from_triples((a, f"r{r}", b) for a, b in pairs for r in range(relations))
    assert (mine_bank(graph, constants=False).body >= 0).sum(dim=1).max() == length


def test_a_direction_behind_a_hub_keeps_its_best_chain():
    facts = [(f"p{i}", "lives", "city") for i in range(400)] + [("city", "within", "land")]
    graph = KnowledgeGraph.from_triples(facts + [(f"p{i}", "resident", "land") for i in range(50)])
    rules = mine_bank(graph, max_length=2, walks=100, constants=False)
    both = map(str, rules.select(rules.sides.all(dim=1)).named(graph))
    assert "resident(X,Y) :- lives(X,A), within(A,Y)." in both
