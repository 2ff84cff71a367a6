import datetime as dt
import sys

import pandas as pd
import pytest

from kgreason.errors import InputError
from kgreason.io import ReadOptions, convert_graph, read_graph, read_triples


@pytest.fixture(params=["frame", "parquet"])
def read(request, tmp_path):
    def read(frame, **options):
        if request.param == "frame":
            graph = convert_graph(frame, ReadOptions(**options))
            return sorted(graph.named(graph.triples))
        frame.to_parquet(tmp_path / "facts")
        return sorted(read_triples(tmp_path / "facts", ReadOptions(**options)))

    return read


def test_columns_are_found_as_in_text(read):
    frame = pd.DataFrame({"w": [1, 2], "Object": ["NA", " b"], "subject": ["007", "7"]})
    frame["predicate"] = pd.Categorical(["r", "r"], categories=["unused", "r"])
    facts = [("007", "r", "NA"), ("7", "r", "b")]
    assert read(frame.set_axis([10, 5])) == facts
    assert read(frame.set_axis(list("wxyz"), axis=1), columns="y,z,x") == facts
    assert read(frame.set_axis(list("wxyz"), axis=1), columns="3,4,2") == facts
    assert read(pd.DataFrame(facts, columns=list("xyz"))) == facts


def test_numbers_and_dates_are_names(read):
    days = [dt.datetime(2024, 3, 7), dt.datetime(2024, 3, 7, 9)]
    frame = pd.DataFrame({"head": [2**60 + 1, 7], "relation": days, "tail": [7.0, 0.5]})
    assert read(frame) == [(str(2**60 + 1), "2024-03-07", "7"), ("7", "2024-03-07 09:00:00", "0.5")]


def test_an_empty_row_is_skipped(read):
    assert read(pd.DataFrame([[None] * 3, list("arb")], columns=list("xyz"))) == [("a", "r", "b")]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"head": ["a", "b"], "relation": "r", "tail": ["b", None]}, "row 2: the tail is empty"),
        ({"head": ["a"], "relation": "r", "tail": [["b", "c"]]}, "holds a list"),
        ({"source": ["a"], "target": "b", "kind": "r"}, "no column 'relation'.*--columns"),
        (dict.fromkeys("wxyz", ("a",)), "4 columns, 'w, x, y, z'; use --columns"),
        (dict.fromkeys("xy", ("a",)), "column 3 is needed"),
        (dict.fromkeys("xyz", ()), "holds no facts"),
    ],
)
def test_a_fault_is_named(read, columns, message):
    with pytest.raises(InputError, match=message):
        read(pd.DataFrame(columns))


def test_parquet_with_too_many_rows(tmp_path, monkeypatch):
    pd.DataFrame([list("arb")] * 3, columns=list("xyz")).to_parquet(tmp_path / "facts")
    monkeypatch.setattr("kgreason.io.parquet.MAX_PARQUET_ROWS", 2)
    with pytest.raises(InputError, match="more rows than the limit, 2"):
        read_triples(tmp_path / "facts")


def test_the_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r'pyarrow.*pip install "kgreason\[parquet\]"'):
        read_triples(write(b"PAR1\x15\x04"))


@pytest.mark.parametrize("index", [["head"], ["head", "relation"], ["id"]])
@pytest.mark.parametrize("further", [{}, {"weight": 0.5}])
def test_an_index_may_hold_a_column(read, index, further):
    frame = pd.DataFrame({"head": ["a", "a"], "relation": "r", "tail": ["b", "c"], **further})
    frame = frame.assign(id=[3, 9]).set_index(index).drop(columns="id", errors="ignore")
    assert read(frame) == [("a", "r", "b"), ("a", "r", "c")]


def test_a_folder_of_parts_is_one_table(tmp_path):
    facts = [("007", "a/b", "x"), ("7", "s", "y")]
    frame = pd.DataFrame(facts, columns=["head", "relation", "tail"])
    frame.to_parquet(tmp_path / "train.parquet", partition_cols=["relation"])
    (tmp_path / "train.parquet" / "_SUCCESS").touch()
    for i in (0, 1):
        frame[i : i + 1].assign(tail="z").to_parquet(tmp_path / f"test-0000{i}-of-00002.parquet")
    assert sorted(read_triples(tmp_path / "train.parquet")) == facts
    assert read_graph(tmp_path / "train.parquet").num_edges == 2
    graph = read_graph(tmp_path)
    assert (graph.num_edges, len(graph.test_triples)) == (2, 2)


def test_splits_by_other_names_are_no_parts(tmp_path):
    for name in ("my_train", "my_test"):
        pd.DataFrame([list("arb")], columns=list("xyz")).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(InputError, match="no file such as train"):
        read_graph(tmp_path)


def test_a_partition_is_a_split_only_if_it_is_named_so(tmp_path):
    frame = pd.DataFrame({"head": "a", "relation": ["has_value", "tested_by"], "tail": "b"})
    frame.to_parquet(tmp_path / "by_relation", partition_cols=["relation"])
    assert read_graph(tmp_path / "by_relation").relation_names == ["has_value", "tested_by"]
    frame.assign(part=["train", "test"]).to_parquet(tmp_path / "by_split", partition_cols=["part"])
    with pytest.raises(InputError, match="no file such as train"):
        read_graph(tmp_path / "by_split")


def test_no_part_is_overlooked_and_no_deleted_one_is_read(tmp_path, caplog):
    (tmp_path / "old").mkdir()
    for name in ("a.parquet", "b.PARQUET", "c.parquet.gzip", "old/d.parquet"):
        pd.DataFrame([[name[0], "r", "z"]], columns=list("xyz")).to_parquet(tmp_path / name)
    assert read_graph(tmp_path).entity_names == list("abcz")
    assert "the subfolders ['old'] are not read" in caplog.text
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        read_graph(tmp_path)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_encoded_text_is_read_within_the_limit(tmp_path, monkeypatch, encoding):
    facts = [("a" * 100, "r", "b")] * 100
    frame = pd.DataFrame(facts, columns=list("xyz"))
    frame.to_parquet(tmp_path / "facts", use_dictionary=False, column_encoding=encoding)
    assert read_triples(tmp_path / "facts") == facts
    monkeypatch.setattr("kgreason.io.parquet.MAX_BYTES", 5000)
    with pytest.raises(InputError, match="the content is larger"):
        read_triples(tmp_path / "facts")
