import itertools
import logging
import random

import clingo
import pytest
import torch
from torch_geometric.data import Batch

from kgreason.data import KnowledgeGraph
from kgreason.grounding import Grounder, runnable_rules
from kgreason.logic import Atom, Rule, Variable
from kgreason.mining import mine_rules
from tests import oracles
from tests.oracles import all_queries, asked_atom, facts_of, random_graph, random_program, rules_of


def answers(network, graph):
    """The proved atoms of each query."""
    found = [set() for _ in range(network.num_queries)]
    for query, node, entity in zip(
        network.answer_query.tolist(),
        network.answer_index.tolist(),
        network.answer_entity.tolist(),
        strict=True,
    ):
        atom = graph.atom(*network.atom[node].tolist())
        asked = int(network.query_head[query]), int(network.query_rel[query])
        assert atom == asked_atom(graph, *asked, entity)
        found[query].add(atom)
    return found


def factors(network, graph):
    atoms = [graph.atom(*ids) for ids in network.atom.tolist()]
    return sorted(
        (int(rule), atoms[head], tuple(atoms[node] for node in body[mask]))
        for rule, head, body, mask in zip(
            network.rule_type,
            network.head_index,
            network.body_index,
            network.body_mask,
            strict=True,
        )
    )


def matching(graph, atoms):
    """For each of `all_queries`, those of `atoms` that answer it."""
    return [
        {asked_atom(graph, head, rel, tail) for tail in range(graph.num_entities)} & atoms
        for head, rel in zip(*(column.tolist() for column in all_queries(graph)), strict=True)
    ]


def ask(graph, rules, head, relation, hide=None, **options):
    query = [
        torch.tensor([graph.entity_ids()[head]]),
        torch.tensor([graph.relation_ids()[relation]]),
    ]
    if hide is not None:
        query.append(torch.tensor([graph.named(graph.triples).index(hide)]))
    return {atom.tail for atom in answers(Grounder(graph, rules, **options)(*query), graph)[0]}


@pytest.mark.parametrize("seed", range(25))
def test_ground_rules_equal_nested_loops(seed):
    graph = random_graph(seed)
    rules, facts = random_program(seed, graph), set(graph.named(graph.triples))
    new = [g for g in oracles.ground_rules(rules, graph.entity_names, facts) if g[1] not in facts]
    network = Grounder(graph, rules)(*all_queries(graph))
    assert factors(network, graph) == sorted(2 * new)  # Once for each direction.
    assert [graph.atom(*ids) in facts for ids in network.atom.tolist()] == network.is_fact.tolist()


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_nested_answers_equal_forward_chaining(seed, depth):
    graph = random_graph(seed)
    rules, facts = random_program(seed, graph), set(graph.named(graph.triples))
    proved = oracles.forward_chain(rules, graph.entity_names, facts, depth).keys() - facts
    network = Grounder(graph, rules, depth=depth)(*all_queries(graph))
    assert answers(network, graph) == matching(graph, proved)


def clingo_model(rules, facts):
    lines = [f"{relation}({head},{tail})." for head, relation, tail in facts]
    for rule in rules:
        conditions = [str(atom) for atom in rule.body]
        if rule.distinct:
            variables = [term for term in rule.terms if isinstance(term, Variable)]
            conditions += [f"{a} != {b}" for a in variables for b in rule.terms if a != b]
        lines.append(f"{rule.head} :- {', '.join(conditions)}.")
    control = clingo.Control(["--warn=none"])
    control.add("base", [], "\n".join(lines))
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        symbols = next(iter(models)).symbols(atoms=True)
    return {(str(s.arguments[0]), s.name, str(s.arguments[1])) for s in symbols}


@pytest.mark.parametrize("seed", range(100, 130))
def test_recursive_programs_agree_with_clingo(seed):
    graph = random_graph(seed, entities=7, facts=12)
    rules = random_program(seed, graph, size=3) + rules_of("r0(X,Y) :- r1(X,A), r0(A,Y).")
    facts = set(graph.named(graph.triples))
    expected = matching(graph, clingo_model(rules, facts) - facts)
    network = Grounder(graph, rules, depth=7)(*all_queries(graph), merge=True)
    assert answers(network, graph) == expected


@pytest.mark.parametrize("seed", range(8))
def test_hiding_within_a_batch_equals_deleting(seed):
    graph = random_graph(seed)
    rules = random_program(seed, graph)
    head, rel = (column[seed % 3 :: 3] for column in all_queries(graph))
    generator = torch.Generator().manual_seed(seed)
    hide = torch.randint(-1, graph.num_edges, (len(head), 3), generator=generator)
    expected = []
    for row in range(len(head)):
        rest = graph.replace(graph.triples[~torch.isin(torch.arange(graph.num_edges), hide[row])])
        expected += factors(Grounder(rest, rules, depth=2)(head[row, None], rel[row, None]), rest)
    assert factors(Grounder(graph, rules, depth=2)(head, rel, hide), graph) == sorted(expected)


@pytest.mark.parametrize("budget", [6, 100_000])
@pytest.mark.parametrize("seed", range(4))
def test_one_batch_equals_chunks_and_single_queries(seed, budget):
    graph = random_graph(seed, facts=25)
    grounder = Grounder(graph, random_program(seed, graph), depth=2, budget=budget)
    head, rel = all_queries(graph)
    whole = grounder(head, rel)
    singles = [grounder(head[i, None], rel[i, None]) for i in range(len(head))]
    chunks = [network for _, network in grounder.in_chunks(head, rel, max_rows=30)]
    assert len(chunks) > 1
    for parts in (singles, chunks):
        joined = Batch.from_data_list(parts)
        assert answers(joined, graph) == answers(whole, graph)
        assert factors(joined, graph) == factors(whole, graph)
        assert torch.equal(joined.truncated, whole.truncated)


def in_order(network, graph):
    """The ground rules of each answer, in the order that decides ties."""
    order = network.head_index.argsort(stable=True)
    atoms = network.atom[network.body_index] * network.body_mask[..., None]
    columns = network.head_index, network.rule_type, atoms, network.body_mask
    return answers(network, graph), [column[order].tolist() for column in columns]


def random_chains(seed, graph):
    """Of up to seven atoms, in any order, with distinct variables or without."""
    rng, rules = random.Random(seed), []
    for length in (1, 1, 2, 2, 2, 3, 3, 4, 7):
        stops = [Variable(name) for name in "X" + "ABCDEF"[: length - 1] + "Y"]
        pairs = [rng.sample(pair, 2) for pair in itertools.pairwise(stops)]
        body = [Atom(h, rng.choice(graph.relation_names), t) for h, t in rng.sample(pairs, length)]
        head = Atom(stops[0], rng.choice(graph.relation_names), stops[-1])
        rules.append(Rule(head, tuple(body), distinct=length > 4 or rng.random() < 0.5))
    return rules


@pytest.mark.parametrize("seed", range(30))
def test_loops_give_the_network_of_joins(seed):
    graph = random_graph(seed, entities=9, facts=50)
    if seed % 3 == 0:
        graph = graph.with_types({f"e{i}": "uvwxy"[i] for i in range(5)})
    rules = random_chains(seed, graph)
    grounder, (head, rel) = Grounder(graph, rules), all_queries(graph)
    hide = torch.randint(-1, graph.num_edges, (len(head), 3), generator=torch.manual_seed(seed))
    for merge in (False, True):
        expected = grounder.by_joins(head, rel, hide, merge=merge)
        (found,) = grounder._by_loops(head, rel, hide, None, merge, 10**5, 1)
        assert expected.num_ground_rules > 0
        assert in_order(found, graph) == in_order(expected, graph)


@pytest.mark.parametrize("budget", [3, 8, 20])
@pytest.mark.parametrize("max_rows", [1, 40, 10**4])
def test_loops_leave_crowded_queries_to_joins(budget, max_rows, monkeypatch):
    monkeypatch.setattr("kgreason.grounding.grounder._QUERIES_OF_A_THREAD", 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    graph = random_graph(0, entities=9, facts=70)
    grounder = Grounder(graph, mine_rules(graph, rules_per_relation=4), budget=budget)
    expected = grounder.by_joins(*all_queries(graph))
    parts = [network for _, network in grounder.in_chunks(*all_queries(graph), max_rows=max_rows)]
    assert expected.truncated.any()
    for found in (Batch.from_data_list(parts), grounder(*all_queries(graph))):
        assert factors(found, graph) == factors(expected, graph)
        assert torch.equal(found.truncated, expected.truncated)


@pytest.mark.parametrize("gib", [1, 4096])
def test_a_network_holds_no_memory_but_its_own(gib, memory_budget):
    memory_budget(gib)
    graph = random_graph(0)
    network = Grounder(graph, rules_of("r0(X,Y) :- r1(X,Y)."))(*all_queries(graph))
    before = network.clone()
    Grounder(graph, rules_of("r1(X,Y) :- r2(X,Y)."))(*all_queries(graph))
    torch.testing.assert_close(network.to_dict(), before.to_dict())
    assert 0 < max(tensor.untyped_storage().nbytes() for _, tensor in network) < 1000


def test_ids_outside_the_graph_are_refused():
    grounder = Grounder(random_graph(0), rules_of("r0(X,Y) :- r1(X,Y)."))
    for query in ((6, 0, -1), (0, 6, -1), (-1, 0, -1), (0, 0, 99), (0, 0, -2)):
        with pytest.raises(IndexError):
            grounder(*torch.tensor(query)[:, None])


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [1, 2])
def test_a_gpu_gives_the_same_network(depth):
    graph = random_graph(0, facts=30)
    rules, queries = random_program(0, graph), all_queries(graph)
    found = Grounder(graph.clone().to("cuda"), rules, depth=depth)(*(q.cuda() for q in queries))
    expected = Grounder(graph, rules, depth=depth)(*queries)
    assert in_order(found.cpu(), graph) == in_order(expected, graph)


def test_distinct_variables_keep_a_child_from_being_its_own_sibling():
    graph = KnowledgeGraph.from_triples(facts_of("p parent a, p parent b, c sibling d"))
    rule = "sibling(X,Y) :- parent(A,X), parent(A,Y)."
    assert ask(graph, rules_of(rule), "a", "sibling") == {"a", "b"}
    assert ask(graph, rules_of(":- distinct_variables(true).\n" + rule), "a", "sibling") == {"b"}


def test_a_hidden_fact_does_not_prove_itself_through_a_cycle():
    graph = KnowledgeGraph.from_triples(facts_of("a knows b, c likes d"))
    rules = rules_of(
        "knows(X,Y) :- knows(Y,X). likes(X,Y) :- knows(X,Y). knows(X,Y) :- likes(X,Y)."
    )
    assert ask(graph, rules, "b", "knows", depth=4) == {"a"}
    assert ask(graph, rules, "a", "knows", hide=("a", "knows", "b"), depth=4) == set()


def test_a_hub_is_sampled_by_seed_and_reported():
    spokes = [("hub", "r", f"s{i}") for i in range(2_000)]
    graph = KnowledgeGraph.from_triples([*spokes, *facts_of("a r hub, b r c, c r d, x q y")])
    rules, ids = rules_of("q(X,Y) :- r(X,A), r(A,Y)."), graph.entity_ids()
    query = torch.tensor([ids["a"], ids["b"]]), torch.tensor([graph.relation_ids()["q"]] * 2)
    first, again, other = (Grounder(graph, rules, budget=50, seed=s)(*query) for s in (0, 0, 1))
    assert first.truncated.tolist() == [True, False]
    assert [len(found) for found in answers(first, graph)] == [50, 1]
    assert answers(first, graph) == answers(again, graph) != answers(other, graph)


def test_types_restrict_the_answers():
    facts = facts_of("paris in idf, idf in france, lyon in rhone, rhone in europe, nice of france")
    types = {"france": "country", "europe": "continent"} | dict.fromkeys(
        ["paris", "lyon", "nice"], "city"
    )
    graph = KnowledgeGraph.from_triples(facts, types=types)
    rules = rules_of("of(X,Y) :- in(X,A), in(A,Y).")
    assert ask(graph, rules, "paris", "of") == {"france"}
    assert ask(graph, rules, "lyon", "of") == set()


def test_rules_that_cannot_run_are_counted(caplog):
    graph = KnowledgeGraph.from_triples(facts_of("a r b"))
    rules = rules_of("r(X,Y) :- r(Y,X). r(X,Y) :- s(X,Y). r(X,Y) :- t(X,Y). r(X,Y) :- r(X,A).")
    with caplog.at_level(logging.WARNING):
        assert runnable_rules(rules, graph) == rules[:1]
    assert "2 of 4 rules for a relation that the graph does not have" in caplog.text
    assert "1 of 4 rules for a variable in the head" in caplog.text


def test_no_tensor_is_made_on_the_default_device():
    graph = random_graph(3, facts=25)
    rules, query = random_program(3, graph, size=12), all_queries(graph)
    expected = Grounder(graph, rules, depth=2, budget=20)(*query)
    with torch.device("meta"):
        network = Grounder(graph, rules, depth=2, budget=20)(*query)
    assert factors(network, graph) == factors(expected, graph) != []


def test_the_network_as_edges_and_as_networkx():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, b r c, x q y"))
    rules = rules_of("q(X,Y) :- r(X,A), r(A,Y). q(X,Y) :- r(X,Y).")
    network = Grounder(graph, rules)(torch.tensor([0]), torch.tensor([0]))
    names = [str(graph.atom(*ids)) for ids in network.atom.tolist()]
    edges = sorted((names[body], names[head]) for body, head in network.edge_index.T.tolist())
    assert edges == [("r(a,b)", "q(a,b)"), ("r(a,b)", "q(a,c)"), ("r(b,c)", "q(a,c)")]
    drawn = network.to_networkx(graph, rules)
    (chain,) = drawn.predecessors(names.index("q(a,c)"))
    assert drawn.nodes[chain] == {"label": str(rules[0]), "kind": "rule"}
    assert [drawn.nodes[n]["label"] for n in drawn.predecessors(chain)] == ["r(a,b)", "r(b,c)"]
