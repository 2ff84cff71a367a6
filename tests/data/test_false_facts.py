import torch
from torch_geometric.data.storage import GlobalStorage

from kgreason.data import EditedGraph, KnowledgeGraph, hold_out
from tests.oracles import facts_of, random_graph

FALSE = facts_of("a r c, x s a, y r a")


def grow(graph, facts):
    return EditedGraph.of(graph).with_true(facts).graph


def test_false_facts_are_no_evidence_and_may_have_new_names():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, b r c"), false=FALSE)
    assert (graph.num_edges, graph.entity_names, graph.relation_names) == (2, list("abc"), ["r"])
    assert graph.named(graph.false_triples) == FALSE
    assert len(graph.evidence_only().false_triples) == 0


def test_they_survive_every_change():
    graph = random_graph(0, entities=30, facts=200).with_false_facts(FALSE)
    graph = graph.with_false_facts(facts_of("y s z"), test=True)
    relation = graph.relation_names[0]
    for changed in (
        graph.replace(graph.triples[:3]),
        graph.encode(facts_of("m n o"))[0],
        hold_out(graph, ["valid"]).with_borrowed_facts(),
        grow(graph, [("y", relation, "newcomer")]),
    ):
        changed.check()
        assert changed.named(changed.false_triples) == FALSE
        assert changed.named(changed.test_false_triples) == facts_of("y s z")


def test_the_test_split_has_no_say_in_the_others_but_a_reviewer_has():
    splits = map(facts_of, ("a r b, b r c", "c r a", "b r a, c r b"))
    denied = facts_of("a r b, c r a, a r c, b r a, a r a")
    graph = KnowledgeGraph.from_triples(*splits, false=facts_of("a r c"), test_false=denied)
    graph.check()
    assert (graph.num_edges, len(graph.valid_triples)) == (2, 1)
    assert graph.named(graph.test_triples) == facts_of("c r b")
    assert graph.named(graph.false_triples) == facts_of("a r c")
    assert graph.named(graph.test_false_triples) == facts_of("a r a, b r a")
    reviewed = grow(graph, facts_of("b r a")).with_false_facts(facts_of("a r a"))
    assert reviewed.named(reviewed.false_triples) == facts_of("a r a, a r c")
    assert len(reviewed.test_false_triples) == 0


def test_a_disputed_fact_is_false_until_it_is_added_again(caplog):
    train, test = facts_of("a r b, b r c"), facts_of("a r c")
    graph = KnowledgeGraph.from_triples(train, (), test, false=facts_of("a r b, a r c"))
    assert (graph.named(graph.triples), len(graph.test_triples)) == (facts_of("b r c"), 0)
    assert "2 facts are given both as true and as false" in caplog.text
    grown = grow(graph, facts_of("a r b"))
    assert grown.named(grown.false_triples) == facts_of("a r c")
    assert "1 of the new facts were known to be false" in caplog.text


def test_a_graph_that_was_saved_without_them_opens(tmp_path):
    graph = random_graph(0)
    stored = {k: v for k, v in graph if "false" not in k and k != "label_table"}
    vars(graph)["_store"] = GlobalStorage(stored, _parent=graph, labels={"a": "Ann"})
    torch.save(graph, tmp_path / "graph.pt")
    loaded = torch.load(tmp_path / "graph.pt", weights_only=True)
    loaded.check()
    assert (loaded.labels, loaded.false_triples.shape) == ({"a": "Ann"}, (0, 3))
