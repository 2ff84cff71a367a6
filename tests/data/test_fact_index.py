import copy
import gc
import pickle
import weakref

import pytest
import torch

from kgreason.data import EditedGraph, FactIndex
from kgreason.ops.ranks import strike
from tests.oracles import all_queries, random_graph


@pytest.mark.parametrize("offset_table", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_look_ups_with_hidden_facts_equal_a_scan(seed, offset_table, monkeypatch):
    graph = random_graph(seed, facts=40)
    index, (source, rel) = FactIndex.from_graph(graph), all_queries(graph)
    monkeypatch.setattr(FactIndex, "_is_worth_a_table", lambda *_: offset_table)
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


@pytest.mark.parametrize("seed", range(4))
def test_facts_merged_into_an_index_give_the_index_of_all_facts(seed, monkeypatch):
    graph = random_graph(seed, facts=40)
    names, (first, *_, last) = graph.entity_names, graph.relation_names
    new = [("new", first, names[0]), (names[-1], last, "other"), ("new", last, "new")]
    FactIndex.from_graph(graph)
    grown = EditedGraph.of(graph).with_true(new).graph
    fresh = FactIndex(grown.triples, grown.num_entities, grown.num_relations)
    sorted_sizes, sort = [], torch.Tensor.sort
    monkeypatch.setattr(
        torch.Tensor, "sort", lambda x, **how: sorted_sizes.append(len(x)) or sort(x, **how)
    )
    more = torch.cat([grown.triples[-4:], grown.triples[-2:]])  # One is known, and two repeat.
    with_more, of_grown = FactIndex.from_graph(graph, more), FactIndex.from_graph(grown)
    assert max(sorted_sizes) < graph.num_edges
    assert FactIndex.from_graph(graph, more).keys is with_more.keys
    assert FactIndex.from_graph(graph).num_facts == graph.num_edges
    assert with_more.num_entities == fresh.num_entities
    for name in ("triples", "keys", "fact"):
        assert getattr(with_more, name).equal(getattr(fresh, name))
        assert getattr(of_grown, name).equal(getattr(fresh, name))


def test_no_copy_of_a_graph_gets_the_index_of_other_facts():
    graph = random_graph(0)
    size, early = len(pickle.dumps(graph)), graph.evidence_only()
    assert FactIndex.from_graph(graph).keys is FactIndex.from_graph(early).keys
    assert len(pickle.dumps(graph)) == pytest.approx(size, abs=20)
    copies = [copy.deepcopy(graph), graph.clone(), pickle.loads(pickle.dumps(graph))]
    copies += [graph.with_triples(graph.triples[:0])]
    for other in copies:
        other.edge_index[:] = other.edge_index.flip(0)
    copies += [graph.replace(graph.triples[1:]), graph.subgraph(torch.arange(4)), graph]
    for other in copies:
        assert FactIndex.from_graph(other).triples.equal(other.triples)


@pytest.mark.parametrize("seed", range(4))
def test_the_tables_of_an_index_equal_those_of_a_sorted_list(seed):
    graph = random_graph(seed, facts=40)
    index, size = FactIndex.from_graph(graph), graph.num_relations
    facts = list(enumerate(graph.triples.tolist()))
    edges = sorted(x for i, (h, r, t) in facts for x in ((h, r, t, i), (t, r + size, h, i)))
    columns = index.source, index.rel, index.target, index.fact
    assert torch.stack(columns, dim=1).tolist() == list(map(list, edges))
    pairs = [[place for place, edge in enumerate(edges) if edge[3] == i] for i, _ in facts]
    assert index.edges_of_fact[:-1].tolist() == pairs
    runs, arrays = sorted({edge[:2] for edge in edges}), index.adjacency
    assert list(zip(arrays.run_source, arrays.run_rel, strict=True)) == runs
    assert [runs[run] for run in arrays.run_of] == [edge[:2] for edge in edges]
    assert arrays.first_edge.tolist() == [sum(e[:2] < run for e in edges) for run in runs] + [
        len(edges)
    ]
    assert arrays.target.tolist() == index.target.tolist()
    assert [[edge, arrays.twin[edge]] for edge in arrays.edge_of_fact] == pairs


@pytest.mark.parametrize("share", [0.01, 0.9])
def test_the_answers_among_sparse_scores_strike_what_all_answers_do(share):
    graph = random_graph(0, facts=60)
    index, (source, rel) = FactIndex.from_graph(graph), all_queries(graph)
    torch.manual_seed(0)
    hide = torch.randint(-1, graph.num_edges, (len(rel), 8))
    scores = (torch.rand(len(rel), graph.num_entities) < share).float().to_sparse()
    struck = strike(scores.clone(), *index.answers_among(scores, source, rel, hide)).values()
    assert struck.equal(strike(scores, *index.neighbors(source, rel, hide)).values())
