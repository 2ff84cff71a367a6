"""Every change to a saved folder lands whole, or is refused."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import kgreason
from kgreason import InputError
from kgreason.datasets import generate_family
from kgreason.pipeline import folder, open_graph, run

NEW = ("baby", "friend", "pal")


def facts_in(path):
    graph = open_graph(path)
    return set(graph.named(graph.triples))


@pytest.fixture
def path(reasoner, tmp_path):
    reasoner.save(tmp_path)
    return tmp_path


@pytest.fixture
def grown(path):
    add(path, NEW)
    return path


@pytest.fixture
def refit(quick):
    def refit(graph, out, **more):
        return kgreason.fit(graph, model="additive", teacher="none", config=quick, out=out, **more)

    return refit


def add(path, fact):
    with kgreason.editing(path) as reasoner:
        reasoner.add([fact])


def test_all_of_several_additions_at_once_land(path):
    facts, start = [(f"new{i}", "friend", "pal") for i in range(4)], threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda fact: (start.wait(), add(path, fact)), facts))
    assert set(facts) <= facts_in(path)


def test_an_addition_during_a_fit_is_refused(path, refit, monkeypatch):
    refusals = []

    def train(*_, **__):
        with ThreadPoolExecutor(1) as pool:
            refusals.append(pool.submit(add, path, NEW).exception())
        return []

    monkeypatch.setattr(folder, "_SECONDS_TO_WAIT", 0)
    monkeypatch.setattr(run, "train", train)
    refit(path, path)
    assert "is being changed by another command" in str(refusals[0])
    add(path, NEW)
    assert NEW in facts_in(path)


def test_a_stale_copy_undoes_neither_an_addition_nor_a_fit(path, refit):
    first, second = kgreason.load(path), kgreason.load(path)
    for fact in (NEW, ("baby", "friend", "chum")):
        first.add([fact])
        first.save(path)
    second.add([("other", "friend", "pal")])
    with pytest.raises(InputError, match="has 2 added facts"):
        second.save(path)
    refit(path, path)
    with pytest.raises(InputError, match="has changed since this reasoner was loaded"):
        first.save(path)


def test_a_read_that_a_save_overtakes_gets_the_new_reasoner(path, gated, monkeypatch):
    read_part = folder._read_part

    def overtaken(*arguments):
        monkeypatch.setattr(folder, "_read_part", read_part)
        gated.save(path)
        return read_part(*arguments)

    monkeypatch.setattr(folder, "_read_part", overtaken)
    assert kgreason.load(path).name == "g-rcbm"


def test_added_facts_outlive_a_fit_and_stay_guarded(grown, family, reasoner, refit):
    refit(grown, grown)
    refit(grown, grown / "copy")
    for place in (grown, grown / "copy"):
        assert facts_in(place) == {NEW, *family.named(family.triples)}
        with pytest.raises(InputError, match="has 1 added facts that this graph lacks"):
            refit(family, place)
        with pytest.raises(InputError, match="has 1 added facts that this graph lacks"):
            reasoner.save(place)
    refit(family, grown, force=True)
    assert NEW not in facts_in(grown)
    reasoner.save(grown)


def test_damaged_weights_do_not_cost_the_added_facts(grown, family, refit):
    next(grown.glob("weights-*")).write_bytes(b"")
    with pytest.raises(InputError, match="has 1 added facts"):
        refit(family, grown)
    refit(grown, grown)
    assert kgreason.load(grown).ask(*NEW)[0].known


def test_a_folder_whose_facts_cannot_be_read_needs_force(grown, reasoner):
    next(grown.glob("decisions-*")).write_bytes(b"")
    with pytest.raises(InputError, match=r"will not be overwritten.*--force"):
        reasoner.save(grown)
    reasoner.save(grown, force=True)


def test_an_edited_graph_replaces_its_reasoner_and_another_graph_does_not(path, family, refit):
    facts = family.named(family.triples)
    refit([*facts[20:], NEW], path)
    stranger = generate_family(30, seed=5).graph
    with pytest.raises(InputError, match="reasoner of another graph"):
        refit(stranger, path)
    refit(stranger, path, force=True)
    assert facts_in(path) == set(stranger.named(stranger.triples))


def test_a_failed_block_saves_nothing_and_a_wrong_name_makes_no_folder(path):
    def fail():
        with kgreason.editing(path) as reasoner:
            reasoner.add([NEW])
            reasoner.add([("a", "no such relation", "b")])

    with pytest.raises(InputError, match="unknown relation"):
        fail()
    assert NEW not in facts_in(path)
    with pytest.raises(InputError, match="no such folder"):
        add(path / "typo", NEW)
    assert not (path / "typo").exists()
