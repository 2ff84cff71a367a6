import gzip
import logging
import lzma

import pandas as pd
import pytest
import torch

from kgreason.errors import InputError
from kgreason.io import format_ntriples, read_graph, read_triples
from kgreason.pipeline import open_graph


def test_one_file_is_all_evidence_whatever_the_order_and_repeats(write):
    graph = read_graph(write("b\tr\tc\na\tr_inverse\tb\nb\tr\tc\n"))
    assert graph.named(graph.triples) == [("a", "r_inverse", "b"), ("b", "r", "c")]
    assert len(graph.valid_triples) == len(graph.test_triples) == 0
    assert torch.equal(read_graph(write("a\tr_inverse\tb\nb\tr\tc\n")).triples, graph.triples)


def test_a_folder_shares_its_ids_and_does_not_score_overlap(write, tmp_path, caplog):
    write("a\tr\tb\nb\tr\tc\n", "train")
    write(gzip.compress(b"c,r,a\n"), "DEV.csv.gz")
    write("r(a,b).\nr(c,z).\n", "test.txt")
    write("print()", "train.py")
    write("old", "test.txt.bak")
    graph = read_graph(tmp_path)
    assert graph.entity_names == ["a", "b", "c"]
    assert graph.valid_triples.tolist() == [[2, 0, 0]]
    assert graph.named(graph.test_triples) == [("c", "r", "z")]
    assert "1 test facts are also in an earlier split" in caplog.text


def test_a_folder_needs_only_train(write, tmp_path):
    write("a\tr\tb\n", "train.tsv")
    assert read_graph(str(tmp_path)).triples.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["test.txt"], "no file such as train.txt"),
        (["train.txt", "train.csv"], "'train.csv' and 'train.txt' could each be the train split"),
        (["train", "valid.txt", "dev.txt"], "could each be the valid split"),
    ],
)
def test_an_unclear_folder_is_refused(write, tmp_path, names, message):
    for name in names:
        write("a\tr\tb\n", name)
    with pytest.raises(InputError, match=message):
        read_graph(tmp_path)


def test_a_split_in_an_unreadable_form_is_not_overlooked(write, tmp_path):
    write("a\tr\tb\n", "train.txt")
    write(b"PK\x03\x04", "test.xlsx")
    with pytest.raises(InputError, match=r"test\.xlsx: the workbook is damaged"):
        read_graph(tmp_path)


def test_a_file_that_may_be_a_split_is_not_passed_over_in_silence(tmp_path, caplog):
    for name, fact in {"train": "a r b", "valid_triples": "a r c", "testing": "b r a"}.items():
        (tmp_path / f"{name}.txt").write_text(fact)
    assert len(read_graph(tmp_path).test_triples) == 1
    assert "not read: 'valid_triples.txt'" in caplog.text


def test_a_folder_may_mix_forms(write, workbook, tmp_path):
    workbook("train.xlsx", Facts=[["a", "r", 7], [7, "r", "c"]])
    pd.DataFrame([("a", "r", "c")], columns=list("xyz")).to_parquet(tmp_path / "dev.parquet")
    write(lzma.compress(format_ntriples([("c", "r", "7")]).encode()), "test.nt.xz")
    graph = read_graph(tmp_path)
    assert graph.entity_names == ["7", "a", "c"]
    assert (graph.valid_triples.tolist(), graph.test_triples.tolist()) == ([[1, 0, 2]], [[2, 0, 0]])


def test_one_line_says_what_was_read(write, caplog):
    caplog.set_level(logging.INFO)
    path = write("Famille;;\nObject;Predicate;Subject\nLéa;r;Zoë\nLéa ;r;Zoë\n".encode("utf-16"))
    open_graph(path)
    assert caplog.messages == [
        f"read {path}: semicolon-separated text, UTF-16; head, relation, tail in columns "
        "'Subject', 'Predicate', 'Object'; title 'Famille' skipped; 1 fact, 1 repeat"
    ]


def test_names_that_differ_only_in_case_are_kept_apart_and_reported(write, caplog):
    graph = read_graph(write("Ann\tknows\tann\nbob\tKnows\tknows\n"))
    assert (graph.num_entities, graph.num_relations) == (4, 2)
    (warning,) = caplog.messages
    assert warning.endswith("letter case are kept apart: 'Ann' and 'ann'; 'Knows' and 'knows'")


def test_names_that_differ_only_in_their_inner_spaces_are_reported(write, caplog):
    assert read_graph(write("New York\tnear\tNew\xa0York\n")).num_entities == 2
    assert r"or spacing are kept apart: 'New York' and 'New\xa0York'" in caplog.text


def test_a_second_file_takes_the_ids_of_the_first(write):
    graph = read_graph(write("b\tr\tc\n"))
    extended, ids = graph.encode(read_triples(write("c\tr\ta\n")))
    assert (ids.tolist(), extended.unseen_entities) == ([[1, 0, 2]], ["a"])


def test_facts_are_evidence_and_other_files_are_named(write, tmp_path, caplog):
    write("a\tr\tb\n", "facts.txt")
    write("b\tr\tc\n", "train.txt")
    for name in ("all.txt", "training_notes.txt", "entities.txt", "README.txt"):
        write("anything", name)
    assert read_graph(tmp_path).num_edges == 2
    assert "not read: 'all.txt', 'training_notes.txt';" in caplog.text


def test_notes_on_training_make_no_folder_of_facts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "training_notes.txt").write_text("went well")
    assert "aunt" in open_graph("demo").relation_names


@pytest.mark.parametrize("row", ["{0}\t{2}\t{1}\n", "{0}\t{1}\t{2}\n"])
def test_a_triples_folder_has_either_order(write, tmp_path, row):
    write("".join(row.format(*fact) for fact in ("arb", "bsa", "atb")), "train.triples")
    lone = write(row.format(*"bra"), "dev.triples")
    graph = read_graph(tmp_path)
    assert graph.relation_names == ["r", "s", "t"]
    assert graph.named(graph.valid_triples) == [("b", "r", "a")]
    with pytest.raises(InputError, match="order of the columns is not clear"):
        read_graph(lone)
