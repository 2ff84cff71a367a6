"""PyG's methods, transforms and batches keep every fact with its names."""

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from tests.oracles import facts_of, random_graph

KINDS = ("triples", "valid_triples", "test_triples", "false_triples", "test_false_triples")


def named(graph):
    return [sorted(graph.named(getattr(graph, kind))) for kind in KINDS]


@pytest.fixture
def graph():
    """It has four of everything, so PyG cannot tell by its length what an attribute describes."""
    return KnowledgeGraph.from_triples(
        facts_of("a p b, b q c, c r a, d s d"),
        facts_of("a p c, b p d, c p b, d p a"),
        facts_of("a q new, d q new, b r a, c s c"),
        false=facts_of("b p a, d p b, c t odd, odd p new"),
        test_false=facts_of("b s a, d s b, c s odd, odd s new"),
        types=dict(zip("abcd", "WXYZ", strict=True)),
        labels={"c": "Cy"},
    )


@pytest.mark.parametrize("subset", [[2, 0], [3, 2, 1, 0], [False, True, True, True], [3]])
def test_a_subgraph_renumbers_everything(graph, subset):
    part = graph.subgraph(torch.tensor(subset))
    part.check()
    assert part.entity_names == [graph.entity_names[i] for i in torch.arange(4)[subset]]
    gone = set(graph.entity_names) - set(part.entity_names)
    assert named(part) == [[x for x in facts if gone.isdisjoint(x)] for facts in named(graph)]
    assert part.types_by_name() == {x: graph.types_by_name()[x] for x in part.entity_names}


def test_methods_on_edges_leave_the_rest(graph):
    part = graph.edge_subgraph(torch.tensor([3, 0]))
    assert named(part) == [facts_of("a p b, d s d"), *named(graph)[1:]]
    assert named(graph.sort(sort_by_row=False)) == named(graph)
    twice = graph.replace(torch.cat([graph.triples, torch.tensor([[0, 0, 1], [0, 3, 1]])]))
    assert named(twice.coalesce())[0] == sorted([*named(graph)[0], ("a", "s", "b")])


def test_transforms(graph):
    largest = T.Compose([T.LocalDegreeProfile(), T.LargestConnectedComponents()])(graph)
    assert (largest.entity_names, len(largest.x)) == (["a", "b", "c"], 3)
    assert named(largest)[1] == facts_of("a p c, c p b")
    moved = T.ToDevice("cpu")(graph.clone())
    assert (named(moved), moved.labels) == (named(graph), graph.labels)
    train, *_ = T.RandomLinkSplit(num_val=1, num_test=1)(graph)
    assert set(named(train)[0]) < set(named(graph)[0])
    assert named(train)[1:] == named(graph)[1:]


def test_undirected_edges_keep_their_relations_and_features(caplog):
    graph = KnowledgeGraph.from_triples(
        facts_of("a p b, a q b, b q a, b r c"), test=facts_of("c r b, c new a")
    ).replace(edge_weight=torch.tensor([1, 2, 4, 8]))
    both = T.Compose([T.ToUndirected(), T.RemoveDuplicatedEdges()])(graph)
    both.check()
    assert dict(zip(both.named(both.triples), both.edge_weight.tolist(), strict=True)) == dict(
        zip(facts_of("a p b, b p a, a q b, b q a, b r c, c r b"), [1, 1, 6, 6, 8, 8], strict=True)
    )
    assert named(both)[2] == facts_of("c new a")
    assert "made 1 held-out or false facts part of the evidence" in caplog.text


@pytest.mark.parametrize(
    ("transform", "added"),
    [
        (T.ToUndirected(merge=False), "b rev_p a, c rev_q b, a rev_r c, d rev_s d"),
        (T.AddSelfLoops(), ", ".join(f"{x} self_loop {x}" for x in "abcd")),
        (T.AddSelfLoops("edge_type", 4), ", ".join(f"{x} self_loop {x}" for x in "abcd")),
        (T.AddRemainingSelfLoops(), ", ".join(f"{x} self_loop {x}" for x in "abc")),
        (T.AddRemainingSelfLoops("edge_type", 0), "a p a, b p b, c p c"),
        (
            T.VirtualNode(),
            ", ".join(
                f"{x} to_virtual_node virtual_node, virtual_node from_virtual_node {x}"
                for x in "abcd"
            ),
        ),
    ],
)
def test_added_edges_get_relations_and_leave_the_other_facts(graph, transform, added):
    before, result = named(graph), transform(graph)
    assert named(result) == [sorted(before[0] + facts_of(added)), *before[1:]]
    assert (result.types_by_name(), named(graph)) == (graph.types_by_name(), before)


def test_removals(graph):
    twice = graph.replace(torch.cat([graph.triples, torch.tensor([[0, 0, 1], [0, 3, 1]])]))
    assert named(T.RemoveDuplicatedEdges()(twice)) == named(twice.coalesce())
    rest = T.Compose([T.RemoveSelfLoops(), T.RemoveIsolatedNodes()])(graph)
    rest.check()
    assert named(rest) == [[x for x in facts if "d" not in x] for facts in named(graph)]


def test_a_link_split_shares_out_the_facts():
    graph = random_graph(0, entities=30, facts=200)
    graph.edge_label = graph.edge_type
    train, valid, test = T.RandomLinkSplit(neg_sampling_ratio=0)(graph)
    facts = graph.named(train.triples)
    for part in (valid, test):
        head, tail = part.edge_label_index
        facts += graph.named(torch.stack([head, part.edge_label, tail], dim=1))
    assert sorted(facts) == named(graph)[0]


@pytest.mark.parametrize(
    "transform",
    [
        T.TwoHop(),
        T.GCNNorm(),
        T.LineGraph(),
        T.Pad(9, 9),
        T.FixedPoints(2),
        T.RandomLinkSplit(0, 0, is_undirected=True, neg_sampling_ratio=0),
        T.RandomLinkSplit(1, 1, key="edge_type"),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_what_cannot_be_right_is_refused(graph, transform):
    with pytest.raises(InputError, match=f"{type(transform).__name__}.* a plain Data"):
        transform(graph)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_matrix_has_one_relation_in_a_cell(graph):
    transform = T.ToSparseTensor(attr="edge_type")
    assert transform(graph).adj_t.to_dense()[0, 2] == graph.relation_ids()["r"]
    with pytest.raises(InputError, match="edge_index must have"):
        transform(graph).check()
    with pytest.raises(InputError, match="add up the ids"):
        transform(KnowledgeGraph.from_triples(facts_of("a p b, a q b")))


def test_a_batch_is_moved_but_not_rewired(graph):
    (batch,) = DataLoader([graph, graph], batch_size=2)
    assert T.ToDevice("cpu")(batch).triples.equal(batch.triples)
    with pytest.raises(InputError, match="before batching"):
        T.ToUndirected()(batch)


def test_other_data_and_a_user_s_transform_are_left_alone(graph):
    class Reverse(T.BaseTransform):
        def forward(self, data):
            data.edge_index = data.edge_index.flip(0)
            return data

    assert Reverse()(graph).edge_index.equal(graph.edge_index.flip(0))
    assert T.TwoHop()(Data(edge_index=graph.edge_index, num_nodes=4)).num_edges == 7


def test_a_batch_keeps_its_graphs_apart(graph):
    graphs = [graph, graph.subgraph(torch.tensor([2, 0])).replace(labels={"a": "Ann"})]
    (batch,) = DataLoader(graphs, batch_size=2)
    assert (batch.num_entities, batch.num_relations) == (6, 4)
    names = [
        (i, name)
        for lists in (batch.entity_names, batch.unseen_entities)
        for i, listed in enumerate(lists)
        for name in listed
    ]
    for kind in KINDS:
        found = [(names[h], names[t]) for h, _, t in getattr(batch, kind).tolist()]
        facts = [(i, x) for i, g in enumerate(graphs) for x in g.named(getattr(g, kind))]
        assert found == [((i, head), (i, tail)) for i, (head, _, tail) in facts]
    for before, after in zip(graphs, batch.to_data_list(), strict=True):
        assert (named(after), after.labels) == (named(before), before.labels)
