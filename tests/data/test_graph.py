import pytest
import torch

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.errors import InputError
from tests.oracles import facts_of, random_graph


def test_held_out_facts_are_no_edges_and_overlap_does_not_score(caplog):
    train, test = facts_of("a r b, a r b, b r c"), facts_of("a r b, c s new")
    graph = KnowledgeGraph.from_triples(train, facts_of("a r c"), test)
    assert graph.named(graph.triples) == facts_of("a r b, b r c")
    assert graph.named(graph.test_triples) == facts_of("c s new")
    assert (graph.entity_names, graph.unseen_entities) == (["a", "b", "c"], ["new"])
    assert "1 test facts are also in an earlier split" in caplog.text


def test_a_relation_named_like_an_inverse_is_just_a_relation():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, b r_inverse c"))
    b = torch.tensor([1] * 4)
    row, reached = FactIndex.from_graph(graph).neighbors(b, torch.arange(4))
    assert (row.tolist(), reached.tolist()) == ([1, 2], [2, 0])


@pytest.mark.parametrize(
    ("edges", "types", "message"),
    [
        ([[0], [7]], [0], "entity id 7 is out of range"),
        ([[0], [1]], [-1], "relation id -1 is out of range"),
        ([[0, 0], [1, 1]], [0, 0], "occurs twice"),
        ([[0], [1]], [0, 0], "shape"),
    ],
)
def test_bad_tensors_are_named(edges, types, message):
    with pytest.raises(InputError, match=message):
        KnowledgeGraph(torch.tensor(edges), torch.tensor(types), ["a", "b"], ["r"])


def test_it_loads_with_weights_only(tmp_path):
    graph = random_graph(0)
    torch.save(graph, tmp_path / "graph.pt")
    loaded = torch.load(tmp_path / "graph.pt", weights_only=True)
    assert loaded.named(loaded.triples) == graph.named(graph.triples)


def test_labels_are_always_there_and_travel_with_the_graph(tmp_path):
    assert KnowledgeGraph.from_triples(facts_of("a r b")).labels == {}
    graph = KnowledgeGraph.from_triples(facts_of("a r b"), labels={"a": "Ann", "r": "knows"})
    torch.save(graph, tmp_path / "graph.pt")
    copies = graph.clone(), graph.clone().to("cpu"), graph.replace(graph.triples[:0])
    for copy in (*copies, graph.evidence_only(), torch.load(tmp_path / "graph.pt")):
        assert copy.labels == {"a": "Ann", "r": "knows"}
    assert "Ann" not in repr(graph)


def test_the_queries_of_some_facts_are_rows_of_those_of_all():
    graph, facts = random_graph(0), torch.tensor([5, 0, 5])
    rows = Queries.from_facts(graph).select(torch.cat([facts, facts + graph.num_edges]))
    assert all(map(torch.equal, Queries.from_facts(graph, facts), rows))
    assert rows.hide.tolist() == [5, 0, 5] * 2
