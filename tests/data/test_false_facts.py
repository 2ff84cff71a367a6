import torch
from torch_geometric.data.storage import GlobalStorage

from kgreason.data import KnowledgeGraph, grow, hold_out
from tests.oracles import facts_of, random_graph

FALSE = facts_of("a r c, x s a, y r a")


def test_false_facts_are_no_evidence_and_may_have_new_names():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, b r c"), false=FALSE)
    assert (graph.num_edges, graph.entity_names, graph.relation_names) == (2, list("abc"), ["r"])
    assert graph.named(graph.false_triples) == FALSE
    assert len(graph.evidence_only().false_triples) == 0


def test_they_survive_every_change():
    graph = random_graph(0, entities=30, facts=200).with_false_facts(FALSE)
    relation = graph.relation_names[0]
    for changed in (
        graph.replace(graph.triples[:3]),
        graph.encode(facts_of("m n o"))[0],
        hold_out(graph, ["valid"]).with_borrowed_facts(),
        grow(graph, [("y", relation, "newcomer")]),
    ):
        changed.check()
        assert changed.named(changed.false_triples) == FALSE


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
    stored = {k: v for k, v in graph if k not in ("false_triples", "label_table")}
    vars(graph)["_store"] = GlobalStorage(stored, _parent=graph, labels={"a": "Ann"})
    torch.save(graph, tmp_path / "graph.pt")
    loaded = torch.load(tmp_path / "graph.pt", weights_only=True)
    loaded.check()
    assert (loaded.labels, loaded.false_triples.shape) == ({"a": "Ann"}, (0, 3))
