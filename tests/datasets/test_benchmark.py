import os
import zipfile

import pytest
from torch_geometric.data import InMemoryDataset
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import Constant

from kgreason.datasets import BENCHMARKS, Benchmark, DownloadError, PathScores, load_benchmark
from kgreason.errors import InputError

needs_mirror = pytest.mark.skipif(
    not os.environ.get("KGREASON_MIRROR"), reason="KGREASON_MIRROR is not set"
)
COUNTRIES_VALID = {"countries-s1": 4, "countries-s2": 4, "countries-s3": 11}


@pytest.mark.parametrize("name", [name for name in BENCHMARKS if name != "wd15k"])
def test_the_sizes_are_the_published_ones(benchmark_graph, name):
    graph, spec = benchmark_graph(name), BENCHMARKS[name]
    train, valid, test = spec.split_sizes
    assert graph.num_entities + len(graph.unseen_entities) == spec.num_entities
    assert graph.num_relations == spec.num_relations
    assert (len(graph.triples), len(graph.test_triples)) == (train, test)
    assert len(graph.valid_triples) == COUNTRIES_VALID.get(name, valid)


def test_names_keep_their_zeros_and_unseen_entities_their_facts(benchmark_graph):
    graph = benchmark_graph("wn18rr")
    assert all(len(name) == 8 for name in graph.entity_names)
    assert (graph.test_triples[:, [0, 2]] >= graph.num_entities).any(dim=1).sum() == 210


@pytest.mark.parametrize("name", [f"{x}-v{v}" for x in ("wn18rr", "fb15k-237") for v in "1234"])
def test_an_inductive_graph_has_new_entities_and_known_relations(benchmark_graph, name):
    old, new = benchmark_graph(name), benchmark_graph(f"{name}-ind")
    shared = set(new.entity_names) & set(old.entity_names)
    assert len(shared) == (8 if name == "wn18rr-v3" else 0)  # As it was published.
    assert set(new.relation_names) <= set(old.relation_names)


@pytest.mark.parametrize(
    ("name", "entity", "label"),
    [("wn18rr", "00590383", "chieftainship"), ("fb15k-237", "/m/016ywr", "Jeremy Irons")],
)
def test_entities_have_readable_labels(benchmark_graph, name, entity, label):
    graph = benchmark_graph(name)
    assert graph.labels[entity] == label
    assert graph.labels.keys() == {*graph.entity_names, *graph.unseen_entities}


def test_countries_has_types(benchmark_graph):
    graph = benchmark_graph("countries-s3")
    assert graph.type_names == ["countries", "regions", "subregions"]
    assert graph.entity_type.bincount().tolist() == [243, 5, 23]
    assert graph.entity_type[graph.test_triples[:, 2]].unique().tolist() == [1]


@needs_mirror
@pytest.mark.parametrize(
    ("name", "count", "weighted"),
    [("family", 48, True), ("wn18rr", 32, False), ("countries-s3", 3, True)],
)
def test_published_rules(name, count, weighted):
    dataset = Benchmark(name)
    rules = dataset.rules()
    assert len(rules) == count
    assert {rule.weight is not None for rule in rules} == {weighted}
    used = {atom.relation for rule in rules for atom in (rule.head, *rule.body)}
    assert used <= set(dataset[0].relation_names)
    assert not any(rule.constants for rule in rules)


def test_an_unknown_benchmark_gets_the_nearest_name():
    with pytest.raises(InputError, match="nearest: 'fb15k-237'"):
        load_benchmark("FB15k237")


@pytest.fixture
def wd15k(tmp_path, monkeypatch):
    """A small archive, laid out as WD15K is, in a mirror of its own."""
    archive = tmp_path / "mirror" / BENCHMARKS["wd15k"].location
    archive.parent.mkdir(parents=True)
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("WD15K/train.txt", "Q1\tP1\tQ2\nQ2\tP2\tQ3\n")
        zipped.writestr("WD15K/valid.txt", "Q3\tP1\tQ1\n")
        zipped.writestr("WD15K/test.txt", "Q1\tP2\tQ3\n")
        zipped.writestr(
            "WD15K/interpretability.txt",
            "0.75\tP2\tP1\tP2\n0.5\t(Q1,P2,Q3)\t(Q1,P1,Q2)\t(Q2,P2,Q3)\n\n0\tP1\tP2\n",
        )
    monkeypatch.setenv("KGREASON_MIRROR", str(tmp_path / "mirror"))
    return archive


def test_a_benchmark_is_a_pyg_dataset_that_caches_only_its_download(wd15k, tmp_path, capfd):
    dataset = Benchmark("wd15k", tmp_path / "cache")
    assert isinstance(dataset, InMemoryDataset)
    assert len(dataset) == 1
    assert dataset[0].named(dataset[0].test_triples) == [("Q1", "P2", "Q3")]
    assert next(iter(DataLoader(dataset))).edge_index.tolist() == [[0, 1], [1, 2]]
    dataset[0].edge_type = None
    assert dataset[0].edge_type.tolist() == [0, 1]
    assert [p.name for p in (tmp_path / "cache").rglob("*") if p.is_file()] == ["WD15K.zip"]
    assert capfd.readouterr().out == ""
    with pytest.raises(InputError, match="wd15k has no published rules; these have: wn18rr"):
        dataset.rules()


def test_a_benchmark_prints_its_statistics_and_takes_transforms(wd15k, tmp_path):
    dataset = Benchmark("wd15k", tmp_path / "cache", transform=Constant())
    assert dataset[0].x.shape == (3, 1)
    printed = "entities 3 relations 2 train 2 valid 1 test 1 mean_degree 1.33 max_degree 2 rules 0"
    assert str(dataset).split() == ["Benchmark('wd15k')", *printed.split()]
    bare = Benchmark("wd15k", tmp_path / "cache", pre_transform=lambda g: g.evidence_only())
    assert len(bare[0].test_triples) == 0


def test_an_unlisted_path_takes_the_score_of_its_rule_or_else_zero(wd15k, tmp_path):
    scores = Benchmark("wd15k", tmp_path / "cache").path_scores()
    fact, steps = ("Q1", "P2", "Q3"), [("Q1", "P1", "Q2"), ("Q2", "P2", "Q3")]
    assert scores.rules == {("P2", ("P1", "P2")): 0.75, ("P1", ("P2",)): 0.0}
    assert scores.score(fact, steps) == 0.5
    assert scores.score(fact, steps[:1]) == 0
    detour = [("Q1", "P1", "Q7"), ("Q7", "P2", "Q3")]
    assert scores.score(fact, detour) == 0.75
    paths = [(fact, steps), (fact, detour), (fact, detour), (fact, steps[:1])]
    assert scores.shares(paths) == {"path": 0.25, "rule": 0.5, "unlisted": 0.25}
    assert scores.unlisted_share([(fact, steps)] * 3 + [(fact, steps[:1])]) == 0.25
    with pytest.raises(InputError, match="scores, line 2"):
        PathScores.parse("1\tP2\tP1\n1\t(Q1,P2)\t(Q1,P1,Q2)\n", "scores")


def test_a_cut_archive_with_no_checksum_poisons_nothing(wd15k, tmp_path):
    whole = wd15k.read_bytes()
    wd15k.write_bytes(whole[:100])
    with pytest.raises(DownloadError, match=r"WD15K\.zip is damaged.*KGREASON_MIRROR"):
        Benchmark("wd15k", tmp_path / "cache")
    wd15k.write_bytes(whole)
    assert Benchmark("wd15k", tmp_path / "cache")[0].entity_names == ["Q1", "Q2", "Q3"]
