import gc
import weakref

import pytest
import torch

from kgreason.data import FactIndex
from tests.oracles import all_queries, random_graph


@pytest.mark.parametrize("offset_table", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_look_ups_with_hidden_facts_equal_a_scan(seed, offset_table):
    graph = random_graph(seed, facts=40)
    index, (source, rel) = FactIndex.from_graph(graph), all_queries(graph)
    index.relptr = index.relptr if offset_table else None
    generator = torch.Generator().manual_seed(seed)
    hide = torch.randint(-1, graph.num_edges, (len(rel), 1 + 3 * seed), generator=generator)
    edges = {}
    for fact, (h, r, t) in enumerate(graph.triples.tolist()):
        edges |= {(h, r, t): fact, (t, r + graph.num_relations, h): fact}

    def visible(row, any_relation=False):
        return {
            (r, t): fact
            for (h, r, t), fact in sorted(edges.items())
            if h == source[row] and (any_relation or r == rel[row]) and fact not in hide[row]
        }

    rows = range(len(rel))
    for relation in (rel, None):
        found = torch.stack(index.neighbors(source, relation, hide), dim=1).tolist()
        assert found == [[row, t] for row in rows for _, t in visible(row, relation is None)]
    target = (source + rel) % graph.num_entities
    facts = [visible(row).get((int(rel[row]), int(target[row])), -1) for row in rows]
    assert index.lookup(source, rel, target, hide).tolist() == facts
    assert index.span(source, rel, target, hide).size.tolist() == [fact >= 0 for fact in facts]


def test_an_index_of_no_facts_finds_nothing():
    index, zero = FactIndex(torch.empty(0, 3, dtype=torch.long), 2, 1), torch.tensor([0])
    assert index.lookup(zero, zero, zero).tolist() == [-1]
    assert index.neighbors(zero, zero, zero - 1)[1].tolist() == []


def test_a_graph_is_indexed_once_until_its_facts_change():
    graph = random_graph(0)
    first, again = FactIndex.from_graph(graph), FactIndex.from_graph(graph.evidence_only())
    assert first.keys is again.keys
    assert first.adjacency is again.adjacency
    assert again.to("meta").keys.is_meta
    assert FactIndex.from_graph(graph).keys is first.keys
    graph.edge_index[:] = graph.edge_index.flip(0)
    assert torch.equal(FactIndex.from_graph(graph).triples, graph.triples)
    assert FactIndex.from_graph(graph).adjacency is not first.adjacency
    keys = weakref.ref(FactIndex.from_graph(graph).keys)
    del graph
    gc.collect()
    assert keys() is None
