import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.io import ReadOptions
from kgreason.pipeline import open_graph

FACTS = [("007", "knows", "NA"), ("007", "likes", "NA"), ("NA", "knows", "Zoë")]
EDGES, KINDS = torch.tensor([[0, 0, 1], [1, 1, 2]]), torch.tensor([0, 1, 0])
NAMES = {"entity_names": ["007", "NA", "Zoë"], "relation_names": ["knows", "likes"]}


def facts(source, **options):
    graph = open_graph(source, ReadOptions(**options))
    return graph.named(graph.triples)


@pytest.mark.parametrize(
    "source",
    [
        FACTS[::-1] + FACTS,
        {(f" {h}", r, t.replace("ë", "e\u0308")) for h, r, t in FACTS},
        iter(FACTS),
        np.array(FACTS),
        KnowledgeGraph.from_triples(FACTS),
        Data(edge_index=EDGES, edge_type=KINDS, **NAMES),
        nx.MultiDiGraph([(h, t, {"relation": r, "label": "x"}) for h, r, t in FACTS]),
        nx.MultiDiGraph([(h, t, r, {}) for h, r, t in FACTS]),
    ],
    ids=lambda source: type(source).__name__,
)
def test_every_object_gives_the_same_facts(source):
    assert facts(source) == FACTS


def test_pykeen():
    from pykeen.triples import TriplesFactory

    factory = TriplesFactory.from_labeled_triples(np.array(FACTS), create_inverse_triples=True)
    assert facts(factory) == FACTS
    assert facts(factory.to_core_triples_factory())[0] == ("0", "0", "1")


def test_data_with_no_names_and_with_held_out_edges():
    assert facts(Data(edge_index=EDGES)) == [("0", "edge", "1"), ("1", "edge", "2")]
    held = torch.tensor([False, True, False])
    masked = Data(edge_index=EDGES, edge_type=KINDS, train_mask=~held, test_mask=held, num_nodes=4)
    apart = Data(train_edge_index=EDGES[:, ~held], train_edge_type=KINDS[~held])
    apart.update({"test_edge_index": EDGES[:, held], "test_edge_type": KINDS[held]})
    for graph in map(open_graph, (masked, apart)):
        assert graph.named(graph.triples) == [("0", "0", "1"), ("1", "0", "2")]
        assert graph.named(graph.test_triples) == [("0", "1", "1")]


def test_hetero_data_keeps_its_node_types_apart():
    data = HeteroData()
    data["person"].name = ["ann", "bob"]
    data["person", "wrote", "paper"].edge_index = torch.tensor([[1], [0]])
    data["paper", "in", "venue"].edge_index = torch.tensor([[0], [0]])
    graph = open_graph(data)
    assert graph.named(graph.triples) == [("bob", "wrote", "paper:0"), ("paper:0", "in", "venue:0")]
    assert graph.types_by_name() == {"bob": "person", "paper:0": "paper", "venue:0": "venue"}
    data["venue"].name = ["bob"]
    assert open_graph(data).entity_names == ["paper:0", "person:bob", "venue:bob"]
    data["person", "wrote", "paper"].edge_index[0] = 2
    with pytest.raises(InputError, match="person id 2 is out of range"):
        open_graph(data)


def test_networkx_attributes():
    source = nx.Graph([(1, 2, {"how": "near", "weight": 2})])
    source.nodes[1].update(label="One", type="number")
    with pytest.raises(InputError, match=r"of 'how'.*--columns source,ATTRIBUTE,target"):
        open_graph(source)
    graph = open_graph(source, ReadOptions(columns="source,how,target"))
    assert graph.named(graph.triples) == [("1", "near", "2"), ("2", "near", "1")]
    assert (graph.labels, graph.types_by_name()) == ({"1": "One"}, {"1": "number"})
    assert facts(nx.DiGraph([(1, 2)])) == [("1", "edge", "2")]


def test_a_list_in_another_order():
    assert facts([(h, t, r, 0.5) for h, r, t in FACTS], columns="head,tail,relation") == FACTS


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (7, "is no graph"),
        ({"a": "b"}, "is no graph"),
        ([], "holds no facts"),
        (["abc"], "item 0, 'abc', is no triple"),
        ([("a", "r", "b"), ("a", "r")], "item 1, .* is no triple"),
        ([("a", "r", float("nan"))], "item 0: the tail is empty"),
        (Data(x=torch.zeros(2, 1)), "no `edge_index`"),
        (Data(edge_index=EDGES.T), r"shape \[2, facts\]"),
        (Data(edge_index=EDGES, num_nodes=2), "entity id 2 is out of range"),
        (Data(edge_index=EDGES, edge_type=KINDS - 1), "relation id -1 is out of range"),
        (Data(edge_index=EDGES, name=["a", "a", "b"]), "names that all differ"),
        (nx.DiGraph([(1, 2, {"relation": "r"}), (2, 3, {})]), r"\(2, 3\)': the relation is empty"),
    ],
)
def test_a_fault_is_named(source, message):
    with pytest.raises(InputError, match=message):
        open_graph(source)


def test_data_keeps_its_ids_and_its_isolated_nodes():
    edges, kinds = torch.tensor([[10, 2, 11], [2, 3, 0]]), torch.tensor([11, 2, 0])
    held = torch.tensor([False, False, True])
    graph = open_graph(Data(edge_index=edges, edge_type=kinds, test_mask=held, num_nodes=13))
    assert sorted(graph.triples.tolist()) == [[2, 2, 3], [10, 11, 2]]
    assert graph.test_triples.tolist() == [[11, 0, 0]]
    assert (graph.entity_names, graph.num_relations) == (list(map(str, range(13))), 12)
    names = {"names": ["z", "y", "x", "alone"], "relation_names": ["s", "r"]}
    graph = open_graph(Data(edge_index=EDGES, edge_type=KINDS, **names))
    assert [graph.entity_names, graph.relation_names] == list(names.values())
    with pytest.raises(InputError, match="past the limit"):
        open_graph(Data(edge_index=EDGES * 10**12))


def test_tensors_and_arrays_of_ids():
    for rows in (torch.tensor([[7, 0, 1]]), list(torch.tensor([[7, 0, 1]])), [np.array([7, 0, 1])]):
        assert facts(rows) == [("7", "0", "1")]
