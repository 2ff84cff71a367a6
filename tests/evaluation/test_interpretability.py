import itertools

import pytest
import torch

from kgreason.data import KnowledgeGraph
from kgreason.datasets import PathScores, generate_family
from kgreason.errors import InputError
from kgreason.evaluation import (
    HeldOutPrecision,
    PlantedRules,
    RatedPaths,
    is_one_to_many,
    proof_steps,
)
from kgreason.logic import Atom, Proof


def path(goal, *facts, kind="path"):
    steps = tuple(
        fact if isinstance(fact, Proof) else Proof(Atom(*fact.split()), "fact", 1.0)
        for fact in facts
    )
    return Proof(Atom(*goal.split()), kind, 1.0, children=steps)


def walks(facts, start, length):
    """Each walk as its facts, its directed relations and its entities."""
    found = [((), (), (start,))]
    for _ in range(length):
        found = [
            ((*used, " ".join(fact)), (*chain, (fact[1], back)), (*seen, fact[2 - 2 * back]))
            for used, chain, seen in found
            for fact in facts
            for back in (0, 1)
            if fact[2 * back] == seen[-1]
        ]
    return found


@pytest.mark.parametrize("order", list(itertools.permutations(["a r b", "c s b", "c t d"])))
def test_a_body_is_read_as_a_path_in_any_order(order):
    steps = [("r", False, "b"), ("s", True, "c"), ("t", False, "d")]
    assert proof_steps(path("a q d", *order, kind="rule")) == steps


def test_a_nested_proof_is_the_path_of_its_facts():
    inner = path("c p a", "c s b", "a r b", kind="rule")
    assert [step.to for step in proof_steps(path("a q d", "c t d", inner))] == ["b", "c", "d"]


@pytest.mark.parametrize(
    "body", [["a r b", "a s c"], ["a r c"], [Proof(Atom("a", "r", "b"), "assumed", 0.5)]]
)
def test_other_proofs_are_no_paths(body):
    assert proof_steps(path("a q b", *body)) is None


@pytest.mark.parametrize(
    ("goal", "facts", "score"),
    [
        ("a aunt c", ["a sister b", "b father c"], 1),
        ("a aunt c", ["a sister b", "c son b"], 1),
        ("a aunt c", ["a friend b", "b father c"], 0),
        ("a uncle c", ["a sister b", "b father c"], 0),
        ("a aunt d", ["a sister b", "b husband c", "c mother d"], 1),
        ("a aunt d", ["a wife b", "b brother c", "c mother d"], 0),
        ("a sister b", ["a sister c", "c brother a", "a sister b"], 0),
    ],
)
def test_planted_rules(goal, facts, score):
    assert PlantedRules(generate_family(48).rules)(path(goal, *facts)) == score


def test_a_path_that_follows_the_planted_rules_leads_to_a_true_fact():
    family = generate_family(48, generations=3)
    graph, scorer = family.graph, PlantedRules(family.rules)
    true = set(graph.named(family.complete))
    accepted = [
        (seen[0], relation, seen[-1])
        for used, _, seen in walks(graph.named(graph.triples), graph.entity_names[0], 3)[::5]
        for relation in graph.relation_names
        if scorer(path(f"{seen[0]} {relation} {seen[-1]}", *used))
    ]
    assert accepted
    assert set(accepted) <= true


@pytest.mark.parametrize("seed", range(3))
def test_held_out_precision_against_nested_loops(seed, monkeypatch):
    monkeypatch.setattr("kgreason.evaluation.path_scorers._BYTES_OF_A_WALK", 2**30 // 5**seed)
    rows = torch.randint(9, (70, 3), generator=torch.Generator().manual_seed(seed)).tolist()
    facts = list(dict.fromkeys((f"e{h}", f"r{r % 2}", f"e{t}") for h, r, t in rows if h != t))
    evidence, held_out = facts[:30], facts[30:]
    scorer, scores = HeldOutPrecision(KnowledgeGraph.from_triples(evidence, test=held_out)), set()
    for head, relation, tail in held_out[:6]:
        asked = {h for h, r, _ in held_out if r == relation}
        everywhere = [walk for start in asked for walk in walks(evidence, start, 2)]
        for used, chain, seen in everywhere:
            if (seen[0], seen[-1]) == (head, tail):
                new = {(s[0], relation, s[-1]) for _, c, s in everywhere if c == chain}
                new = {f for f in new - {*evidence, (head, relation, tail)} if f[0] != f[2]}
                expected = len(new & set(held_out)) / max(len(new), 1)
                assert scorer(path(f"{head} {relation} {tail}", *used)) == expected
                scores.add(expected)
    assert len(scores) > 3


def test_rated_paths_spell_inverses_as_told():
    ratings = PathScores.parse("0.5\t(a,q,c)\t(a,r,b)\t(b,~s,c)\n", "ratings")
    listed, other = path("a q c", "a r b", "c s b"), path("a q c", "a r b", "b s c")
    scorer = RatedPaths(ratings, inverse="~{}")
    assert (scorer(listed), scorer(other)) == (0.5, 0)
    assert scorer.unlisted_share([listed, other, other, other]) == 0.75


def test_the_three_figures_of_a_student(reasoner):
    judged = reasoner.interpretability(scorer=lambda proof: 1 / len(proof.children))
    assert judged.pr == pytest.approx(reasoner.evaluate(tail_only=True).proved)
    total = sum(1 / len(proof.children) for proof in judged.proofs)
    assert judged.li == pytest.approx(total / len(judged.proofs))
    assert judged.gi == pytest.approx(total / len(reasoner.graph.test_triples))
    with pytest.raises(InputError, match="from 0 to 1, not 2"):
        reasoner.interpretability(scorer=lambda proof: 2)


def test_the_two_kinds_of_relation_part_the_facts(reasoner):
    one, many = (reasoner.evaluate(relations=kind) for kind in ("1-to-1", "1-to-N"))
    whole = reasoner.evaluate()
    assert one.queries + many.queries == whole.queries
    assert one.mrr * one.queries + many.mrr * many.queries == pytest.approx(
        whole.mrr * whole.queries
    )


@pytest.mark.parametrize(
    ("name", "share"), [("kinship", 1), ("wn18rr", 0.528), ("fb15k-237", 0.766)]
)
def test_the_share_of_one_to_many_facts_is_the_papers(name, share, benchmark_graph):
    graph = benchmark_graph(name)
    found = is_one_to_many(graph, graph.valid_triples).float().mean()
    assert found == pytest.approx(share, abs=0.001)
