"""A file that is read in many parts gives what it gives in one."""

import gzip
import os
import random
import threading
import tracemalloc
from types import SimpleNamespace

import pandas as pd
import pytest

from kgreason.errors import InputError
from kgreason.io import ReadOptions, read_graph, read_rows, read_triples
from kgreason.io.columns import Shape
from kgreason.io.files import read_table
from kgreason.io.text import decode


@pytest.fixture
def compare(monkeypatch, memory_budget):
    """Checks the rows, the graph or the error of a file, and returns the last two."""

    def outcome(path, options):
        try:
            graph = read_graph(path, options)
        except InputError as error:
            return None, str(error)
        return read_rows(path, options), {
            key: str(x.tolist()) if hasattr(x, "tolist") else x for key, x in graph
        }

    def compare(path, **options):
        whole = outcome(path, ReadOptions(**options))
        with monkeypatch.context() as patch:
            patch.setattr("kgreason.io.text._block_size", lambda: 3000)
            patch.setattr("kgreason.io.parquet._FEWEST_ROWS", 70)
            patch.setattr("kgreason.io.parquet._BYTES_OF_A_CELL", 2**30)
            assert outcome(path, ReadOptions(**options)) == whole
            if whole[0] and path.suffix != ".nt":
                assert len(list(read_table(path, Shape(), ReadOptions(**options)))) > 2
        return whole[1]

    return compare


def lines(*rows, count=600):
    rng = random.Random(0)
    return "".join(rng.choice(rows).format(i % 150, i % 7, i % 31, i) for i in range(count))


HEADER = "id,tail,head,relation,negated,note\n"
TEXTS = {
    "plain": lines("{:03}\tr{}\tentity {}\n"),
    "no last newline": lines("person{} r{}  entity{}\r\n", "\n").rstrip(),
    "title": "Title;;;\r\nhead;relation;tail;note\r\n" + lines('"é;{}";r{}; {} ;\r\n;;;\r\n'),
    "a late accent": lines("person{}\tr{}\t{}\n") + "Zoë\tr1\t5\n",
    "further columns": HEADER
    + lines("e{3},{0},{2},r{1},,n{3}\n", "e{3},{0},{2},r{1},true,\n", HEADER, " , ,,,, \n"),
    "cells that span lines": HEADER + lines('e{3},{0},{2},r{1},,"a\n""{3}"",\n\nb"\n'),
    "late trailing tabs": lines("person{}\tr{}\t{}\n") + lines("{}\tr{}\t{}\t\t\n"),
    "a long gap": lines("person{}\tr{}\t{}\n") + "\n" * 9000 + "a\tr1\tb\n",
    "labelled": lines("person{}\tr{}\t{}\t1\n", "other{}\tr{}\t{}\t-1\n"),
    "closing dots": lines("<person{}>\t<r{}>\t<{}> .\n"),
    "nodes": "_id,_labels,name,_start,_end,_type\n"
    + lines("{3},:T{1},Name {3},,,\n", count=300)
    + lines(",,,{0},{2},REL{1}\n"),
    "id spaces": ":START_ID(A),:END_ID(B),:TYPE\n" + lines("{0},{2},relation{1}\n"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text(write, compare, form):
    encoding = {"title": "utf-16", "a late accent": "cp1252"}.get(form, "utf-8-sig")
    assert isinstance(compare(write(gzip.compress(TEXTS[form].encode(encoding)))), dict)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a\n", "expected 3 columns"),
        ("a,r,b,c\n", "expected 3 columns"),
        ("a,r,\n", "the tail is empty"),
        ('"a,r,b\n', "a quote is misplaced"),
        ('"a"b,r,b\n', "a quote is misplaced"),
        ('"a,\nb",r,b\n', "the head has a quote"),
        ("a" * 100_001 + "\n", "longer than the limit"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("after", [0, 600])
def test_a_late_fault_has_its_line(write, compare, row, cause, after):
    text = lines("person{},r{},{}\n") + row + lines("person{},r{},{}\n", count=after)
    assert f"line 601: {cause}" in compare(write(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_block_may_end_within_any_character(monkeypatch, encoding, end):
    # In UTF-16, several of these have the byte of a line feed or of a return.
    text = "😊\t😍😀\t\U00012800上\n张三\tØ\t😊\n" * 2
    data = ("\ufeff" + text.replace("\n", end)).encode(encoding)
    for size in range(2, len(data) // 2 + 4):
        monkeypatch.setattr("kgreason.io.text._block_size", lambda size=size: size)
        assert decode(data, "facts").text == text


def test_a_late_change_of_encoding_has_its_line(monkeypatch):
    monkeypatch.setattr("kgreason.io.text._block_size", lambda: 3000)
    data = "Zoë\tr\tLéa Roy\n".encode() * 1024 + "Zoë\tr\tb\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 1025: this is not text .* or it mixes them"):
        decode(data, "facts")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_mark_alone_is_an_empty_file(encoding):
    with pytest.raises(InputError, match="the file is empty"):
        decode("".encode(encoding), "facts")


def test_other_orders_and_labels(write, compare):
    facts = write(lines("{0}\t{2}\trelation{1}\n"), "train.triples")
    labels = write("id,name,kind\n" + lines("{3},Person number {3},x\n"), "labels")
    graph = compare(facts, labels=labels)
    assert (len(graph["relation_names"]), graph["label_table"][0]["149"]) == (
        7,
        "Person number 149",
    )
    assert (
        compare(write(lines("{3}§{0}§x{3}§r{1}§{2}\n")), columns="2,4,5", delimiter="§")[
            "num_nodes"
        ]
        == 150
    )


def test_ntriples(write, compare):
    kind = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
    text = lines("<x:{}> <x:r{}> _:b{} .\n", f"\ufeff<x:{{}}> {kind} <x:T{{}}> .\n")
    for more in ("", "<x:a> <x:r> <x:b> <x:graph> .\n"):
        assert len(compare(write(text + more, "facts.nt"))["type_names"]) == 7
    assert "line 601: no valid" in compare(write(text + "<x:a> <x:b> .\n", "facts.nt"))


@pytest.mark.parametrize("index", [None, "head", "row"])
def test_parquet(tmp_path, compare, index):
    rows = [(2**60 + i * i % 90, f"r{i % 7}", i % 31, [i], i % 9 == 0, i) for i in range(300)]
    columns = ["head", "relation", "tail", "sources", "negated", "row"]
    frame = pd.DataFrame([*rows, (None,) * 6], columns=columns, dtype=object)
    (frame.set_index(index) if index else frame).to_parquet(tmp_path / "facts", row_group_size=110)
    assert str(2**60 + 1) in compare(tmp_path / "facts")["entity_names"]


def test_parquet_with_nested_text_that_repeats(tmp_path, compare):
    rows = [(f"e{i % 90}", f"r{i % 7}", "x", [f"s{i // 50}"], {"by": "me"}) for i in range(300)]
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail", "sources", "about"])
    frame.to_parquet(tmp_path / "facts", row_group_size=110)
    assert len(compare(tmp_path / "facts")["entity_names"]) == 91


def test_parquet_parts_may_be_empty(tmp_path):
    frame = pd.DataFrame({"head": [1, 2], "relation": "r", "tail": ["a", "b"], "note": "n"})
    for i, part in enumerate([frame[:0], frame[:1], frame[:0], frame[1:], frame[:0]]):
        part.to_parquet(tmp_path / f"part-{i}.parquet", index=False)
    assert read_triples(tmp_path) == [("1", "r", "a"), ("2", "r", "b")]


def test_a_range_that_holds_the_heads_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("kgreason.io.parquet._FEWEST_ROWS", 1)
    monkeypatch.setattr("kgreason.io.parquet._BYTES_OF_A_CELL", 2**30)
    frame = pd.DataFrame({"relation": "r", "tail": list("abc")}, pd.RangeIndex(3, name="head"))
    frame.to_parquet(tmp_path / "facts")
    assert [head for head, *_ in read_triples(tmp_path / "facts")] == list("012")


def test_a_compressed_file_may_go_through_a_temporary_one(write, monkeypatch):
    monkeypatch.setattr("kgreason.io.binary._CHUNK", 8)
    table = pd.DataFrame([["Zoë", "r", "b"]], columns=["head", "relation", "tail"])
    for content in (table.to_parquet(), table.to_csv().encode()):
        assert read_triples(write(gzip.compress(content))) == [("Zoë", "r", "b")]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("size", [0, 9])  # macOS gives the bytes that wait in a pipe as its size.
def test_a_pipe(tmp_path, monkeypatch, size):
    monkeypatch.setattr("kgreason.io.binary.os", system := SimpleNamespace(**vars(os)))
    system.fstat = lambda _: SimpleNamespace(st_size=size)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(b"a\tr\tb\n")]).start()
    assert read_triples(pipe) == [("a", "r", "b")]


@pytest.mark.parametrize(
    ("top", "row", "end"),
    [
        ("head\trelation\ttail\tnote\n", "{}\tr{}\t{}\t{}", "\n"),
        ("head\trelation\ttail\tnote\r", "{}\tr{}\t{}\t{}", "\r"),
        ("", "<x:{}> <x:r{}> <x:{}> . #{}", "\n"),
    ],
)
def test_a_file_is_never_in_memory_whole(write, memory_budget, top, row, end):
    read_graph(write(top + row.format(1, 2, 3, 4)))  # For the imports.
    path = write(top + lines(row + "x" * 4000 + end, count=6000))
    memory_budget(0.01)
    tracemalloc.start()
    try:
        read_graph(path)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()
