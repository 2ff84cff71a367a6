import json
import os
import random

import pytest
import torch

import kgreason
from kgreason.data import EditedGraph, hold_out
from kgreason.errors import InputError
from kgreason.models.registry import MODELS
from kgreason.pipeline.folder import LOCK


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != LOCK}


@pytest.fixture(scope="module")
def other(family, quick):
    return kgreason.fit(family, model="transe", config=quick)


@pytest.mark.parametrize("model", [name for name in MODELS if not MODELS[name].options])
def test_a_loaded_reasoner_answers_the_same(model, family, quick, tmp_path):
    config = quick | {"paths": {"epochs": 1, "epoch_size": 128, "hops": 2}}
    reasoner = kgreason.fit(family, model=model, config=config)
    reasoner.save(tmp_path)
    loaded, query = kgreason.load(tmp_path), family.named(family.test_triples)[0][:2]
    assert loaded.name == model
    assert loaded.ask(*query, proofs=3) == reasoner.ask(*query, proofs=3) != []
    assert loaded.evaluate() == reasoner.evaluate()
    assert {name.split(".")[1] for name in contents(tmp_path)} == {"json", "safetensors"}


def test_a_save_replaces_its_own_files_and_no_others(reasoner, other, tmp_path):
    mine = {"notes.txt": b"mine", "rules.json": b"[]", "weights.safetensors": b"mine too"}
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    reasoner.save(tmp_path)
    first = contents(tmp_path)
    other.save(tmp_path)
    assert kgreason.load(tmp_path).name == "transe"
    assert mine.items() <= contents(tmp_path).items()
    assert len(contents(tmp_path)) == len(first)


def test_a_manifest_of_someone_else_is_not_overwritten(reasoner, tmp_path):
    (tmp_path / "reasoner.json").write_text("{}")
    with pytest.raises(InputError, match="will not be overwritten"):
        reasoner.save(tmp_path)
    assert contents(tmp_path) == {"reasoner.json": b"{}"}


@pytest.mark.parametrize("successes", range(6))
@pytest.mark.parametrize("failure", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_model_whole(
    successes, failure, reasoner, other, tmp_path, monkeypatch
):
    reasoner.save(tmp_path)
    before, outcomes = contents(tmp_path), iter([None] * successes + [failure])

    def fsync(descriptor):
        if error := next(outcomes):
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises((InputError, KeyboardInterrupt)):
        other.save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "part", ["reasoner", "model", "graph*json", "history", "graph*tensors", "weights"]
)
@pytest.mark.parametrize("damage", ["cut", "deleted"])
def test_a_damaged_file_is_named(part, damage, reasoner, tmp_path):
    reasoner.save(tmp_path)
    (file,) = tmp_path.glob(f"{part}*")
    if damage == "cut":
        file.write_bytes(file.read_bytes()[:-9])
    else:
        file.unlink()
    with pytest.raises(InputError, match=file.name):
        kgreason.load(tmp_path)


def test_a_newer_format_is_refused(reasoner, tmp_path):
    reasoner.save(tmp_path)
    manifest = tmp_path / "reasoner.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="format version 99 needs a newer kgreason"):
        kgreason.load(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_any_changes_come_back_as_they_were_and_take_little_room(seed, reasoner, tmp_path):
    rng, whole = random.Random(seed), reasoner.evidence.named(reasoner.evidence.triples)
    graph = kgreason.KnowledgeGraph.from_triples(whole, labels={whole[0][0]: "first"})
    graph = hold_out(graph, ["valid"], seed) if seed % 2 else graph
    kgreason.Reasoner(graph, reasoner.model.with_evidence(graph)).save(tmp_path)
    (stored,) = tmp_path.glob("graph-*.safetensors")
    written, pool = stored.stat(), rng.sample(whole, 3)
    pool += [(f"new {i}", *fact[1:]) for i, fact in enumerate(pool)]
    for step in range(8):
        with kgreason.editing(tmp_path) as own:
            rng.choice([own.add, own.remove])(rng.sample(pool, 2))
            own.label({rng.choice(whole)[0]: f"label {step}"})
        ours, theirs = own.evidence, kgreason.load(tmp_path).evidence
        assert sorted(ours.keys()) == sorted(theirs.keys())
        for key, value in ours.items():
            assert value.equal(theirs[key]) if torch.is_tensor(value) else value == theirs[key]
    assert stored.stat().st_ino == written.st_ino
    assert next(tmp_path.glob("edits-*.json")).stat().st_size < written.st_size / 5


def test_a_change_and_its_save_leave_the_graph_alone(reasoner, family, tmp_path, monkeypatch):
    graph = family.replace(labels={family.entity_names[0]: "first"})
    kgreason.Reasoner(graph, reasoner.model).save(tmp_path)
    for file in tmp_path.glob("graph-*"):
        os.utime(file, (0, 0))
    known = family.named(family.triples[:2])
    with kgreason.editing(tmp_path) as own:
        monkeypatch.delattr(EditedGraph, "graph")
        monkeypatch.delattr("kgreason.pipeline.folder._read_part")
        assert own.add([("baby", *known[0][1:]), known[0]]) == own.remove(known[1:]) == 1
        assert own.num_entities == family.num_entities + 1


def test_a_save_mends_a_graph_that_was_damaged_after_loading(reasoner, tmp_path):
    reasoner.save(tmp_path)
    with kgreason.editing(tmp_path):
        next(tmp_path.glob("graph-*.json")).write_text("{}")
    assert kgreason.load(tmp_path).graph.entity_names == reasoner.graph.entity_names
