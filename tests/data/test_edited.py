import json
import random

import pytest

from kgreason.data import EditedGraph, KnowledgeGraph, TypeFilter, hold_out
from kgreason.errors import InputError
from tests.oracles import facts_of

PLACES = ["evidence", "valid", "test", "false", "test_false"]


def places_in(graph):
    lists = graph.triples, *graph.apart().values()
    return {x: place for place, own in zip(PLACES, lists, strict=True) for x in graph.named(own)}


def rebuilt(graph, facts):
    """`graph` with `facts` in its evidence, made anew from all its names."""
    places = places_in(graph) | dict.fromkeys(facts, "evidence")
    *splits, false, test_false = ([x for x in places if places[x] == place] for place in PLACES)
    names = {"entity_names": graph.entity_names, "relation_names": graph.relation_names}
    return KnowledgeGraph.from_triples(*splits, false=false, test_false=test_false, **names)


@pytest.mark.parametrize("seed", range(8))
def test_any_edits_give_the_graph_that_is_rebuilt_after_each(seed):
    rng = random.Random(seed)
    pool = [(h, r, t) for h in "abcdefuv" for r in "rs" for t in "abcdefuv"]
    rng.shuffle(pool)
    train = [fact for fact in pool[:90] if fact[0] < "u" and fact[2] < "u"]
    held_out = [[], []] if seed % 2 else [pool[90:94], pool[94:98]]
    graph = KnowledgeGraph.from_triples(
        train, *held_out, false=pool[98:102], test_false=pool[102:105]
    )
    graph = graph.edge_subgraph(graph.edge_index[1].argsort())
    graph = hold_out(graph, ["valid", "test"], seed) if seed % 2 else graph
    edited, expected = EditedGraph.of(graph), graph.with_borrowed_facts()
    pool = train[:6] + pool[90:108] + facts_of("n r a, a s m, m r n")
    for _ in range(25):
        facts, kind = rng.sample(pool, 3), rng.randrange(4)
        if kind == 0:
            edited, expected = edited.with_true(facts), rebuilt(expected, facts)
        elif kind == 1:
            edited = edited.without(facts)
            expected = expected.without_triples(expected.encode(facts)[1])
        else:
            edited = edited.with_false(facts, test=kind == 3)
            expected = expected.with_false_facts(facts, test=kind == 3)
        places = places_in(expected)
        assert edited.places(pool) == {fact: places[fact] for fact in pool if fact in places}
        restored = EditedGraph.from_json(graph, json.loads(json.dumps(edited.to_json())))
        assert (places_in(restored.graph), restored.graph.entity_names) == (
            places,
            expected.entity_names,
        )
    edited.graph.check()


def test_a_relation_keeps_the_types_that_it_took_in_training():
    types = {"a": "person", "b": "person", "x": "town", "y": "firm"}
    graph = KnowledgeGraph.from_triples(facts_of("a r b, a r x, a s y"), types=types)
    wrong = facts_of("b r y")
    edited = EditedGraph.of(graph).with_true(wrong).without(wrong + facts_of("a r x"))
    assert TypeFilter(edited.graph).allowed.equal(TypeFilter(graph).allowed)
    edited = edited.with_true(facts_of("a r n")).annotated({}, {"n": "firm", "b": "firm"})
    assert edited.graph.types_by_name() == types | {"n": "firm", "b": "firm"}
    assert list(map(edited.type_of, "abnz")) == ["person", "firm", "firm", None]


def test_saved_edits_cannot_give_an_id_out_of_range():
    graph = KnowledgeGraph.from_triples(facts_of("a r b"))
    edits = EditedGraph.of(graph).with_true(facts_of("a r n")).to_json() | {"entities": []}
    with pytest.raises(InputError, match="a name that the graph lacks"):
        _ = EditedGraph.from_json(graph, edits).graph
