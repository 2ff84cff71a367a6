"""Folders that earlier releases wrote, with make_released.py, give the answers that they gave."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import kgreason
from kgreason import InputError, KnowledgeGraph
from kgreason.data import TypeFilter
from kgreason.datasets import generate_family
from kgreason.models.walker import Walker
from kgreason.pipeline import open_graph
from kgreason.pipeline.migrations import MIGRATIONS
from kgreason.pipeline.serial import dump_graph
from kgreason.pipeline.stored import StoredFacts
from tests.pipeline.make_released import CONFIG, OwnGate, adapter, answers

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("format-*/*"))


def assert_has(found, expected):
    """Equal up to rounding. A later release may add fields.

    Format 1 had another kind of probability, given that the query lacks an answer.
    """
    if isinstance(expected, dict):
        for key, value in expected.items():
            if key == "probability" and value is not None:
                assert 0 <= found[key] <= 1
            else:
                assert_has(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_has(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)
    else:
        assert found == expected


@pytest.mark.parametrize("path", FOLDERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_answers_as_it_did_also_after_a_new_save(path, tmp_path):
    expected = json.loads((path / "expected.json").read_text())
    before = set(path.iterdir())
    own = {"layer": OwnGate} if path.name == "own-layer" else {}
    if path.name == "adapter":
        own = {"teacher": adapter(open_graph(path))}
    kgreason.load(path, **own).save(tmp_path)
    for reasoner in (kgreason.load(path, **own), kgreason.load(tmp_path, **own)):
        found = answers(reasoner, expected["queries"], expected["fallback"])
        assert_has(json.loads(json.dumps(found)), expected["answers"])
        assert reasoner.evaluate().mrr == pytest.approx(expected["mrr"])
        assert reasoner.name == expected["name"]
        assert reasoner.history
    assert set(path.iterdir()) == before


def test_a_missing_layer_is_named():
    with pytest.raises(InputError, match="a saved OwnGate, which is not part of kgreason"):
        kgreason.load(HERE / "format-1/own-layer")


def test_facts_that_were_added_in_format_1_are_guarded(tmp_path):
    path = shutil.copytree(HERE / "format-1/added", tmp_path / "added")
    with pytest.raises(InputError, match="has 1 added facts that this graph lacks"):
        kgreason.fit(generate_family(24, generations=3).graph, config=CONFIG, out=path)
    with kgreason.editing(path) as reasoner:
        assert reasoner.add([("baby", "friend", "pal")]) == 1
    assert {"baby", "pal"} <= set(kgreason.load(path).evidence.entity_names)
    assert not list(path.glob("rules-*"))


def test_the_labels_and_types_that_came_with_facts_in_format_1_are_kept():
    graph = KnowledgeGraph.from_triples([("a", "r", "b")], [("z", "r", "a")], types={"a": "t"})
    facts = [("a", "r", "b"), ("z", "r", "a"), ("n", "r", "b")]
    more = {"types": {"a": "t", "n": "u"}, "labels": {"n": "New"}, "entity_names": list("abzn")}
    grown = KnowledgeGraph.from_triples(facts, **more)
    parts = {name.replace("graph", "evidence"): x for name, x in dump_graph(grown).items()}
    MIGRATIONS[1](parts := parts | dump_graph(graph))
    found = StoredFacts.restore(parts).evidence
    assert dump_graph(found.without_signatures()) == dump_graph(grown)


def test_a_relation_keeps_a_type_that_it_took_between_two_additions_in_format_1():
    graph = KnowledgeGraph.from_triples([("a", "r", "b")], types={"a": "u", "b": "t"})
    facts, types = [("a", "r", "b"), ("a", "r", "n")], {"a": "u", "b": "t", "n": "t"}
    grown = TypeFilter.allowing(KnowledgeGraph.from_triples(facts, types=types), [(0, "u")])
    parts = {name.replace("graph", "evidence"): x for name, x in dump_graph(grown).items()}
    MIGRATIONS[1](parts := parts | dump_graph(graph))
    found = StoredFacts.restore(StoredFacts.restore(parts).dump()).evidence
    assert TypeFilter.signatures(found) == [(0, "t"), (0, "u"), (1, "u")]


def test_a_walker_of_a_large_graph_gets_no_warm_start_on_loading(monkeypatch):
    large = Walker.defaults(SimpleNamespace(num_edges=10**5, num_entities=10**4))
    assert large["warm_start"] > 0
    monkeypatch.setattr(Walker, "defaults", lambda *_: large)
    options = kgreason.load(HERE / "format-1/sce").model.options
    assert (options.warm_start, options.optimizer) == (0, "adam")
