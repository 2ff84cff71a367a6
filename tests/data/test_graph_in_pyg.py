"""PyG's methods, transforms and batches keep every fact with its names."""

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.loader import DataLoader

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from tests.oracles import facts_of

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
    with pytest.raises(InputError, match="edge_type"):
        T.AddSelfLoops()(graph).check()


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
