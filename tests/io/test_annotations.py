import pandas as pd
import pytest

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.io import ReadOptions
from kgreason.pipeline import open_graph

FACTS = [("7", "P1", "Q2")]
LABELS = {"7": "Baker, Zoë", "P1": "lives in"}


@pytest.mark.parametrize(
    "text",
    [
        "7\tBaker, Zoë\nP1\tlives in\nQ2\t\n",
        "Label\tid\tnote\nBaker, Zoë\t7\tx\nlives in\tP1\t\n",
        'id,label\n7,"Baker, Zoë"\n\nP1,lives in',
        "Our labels;\nNummer;Name\n 7 ;Baker, Zoë\nP1;lives in\n7;Baker, Zoë\n".encode("cp1252"),
    ],
)
def test_labels_from_text(write, caplog, text):
    assert open_graph(FACTS, ReadOptions(labels=write(text))).labels == LABELS
    assert "not in the graph" not in caplog.text


def test_labels_from_a_workbook_and_from_parquet(workbook, tmp_path):
    pd.DataFrame(LABELS.items(), columns=["id", "text"]).to_parquet(tmp_path / "labels")
    for path in (tmp_path / "labels", workbook(Labels=[[7, "Baker, Zoë"], ["P1", "lives in"]])):
        assert open_graph(FACTS, ReadOptions(labels=path)).labels == LABELS


def test_they_apply_to_every_source_and_change_none(write, caplog):
    options = ReadOptions(types=write("Q2 big city\nQ9 city\n", "types"))
    own = KnowledgeGraph.from_triples(FACTS, types={"7": "person", "Q2": "town"})
    assert open_graph(own, options).types_by_name() == {"7": "person", "Q2": "big city"}
    assert own.types_by_name()["Q2"] == "town"
    assert open_graph(write("7\tP1\tQ2"), options).types_by_name() == {"Q2": "big city"}
    assert "line 2: 'Q9' is not in the graph" in caplog.text
    demo = open_graph("demo", ReadOptions(labels=write("aunt\tTante")))
    assert demo.labels == {"aunt": "Tante"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("7\ta\n7\tb\n", "line 2: '7' has two types, 'a' and 'b'"),
        ("7\ta\nQ2\tb\tc\n", "line 2: expected 2 columns"),
        ("7\ta\nQ2\n", "line 2: expected 2 columns"),
        ("person\t7\n", "--types: no row has a name of the graph, such as '7'"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        open_graph(FACTS, ReadOptions(types=write(text)))


@pytest.mark.parametrize(
    "text",
    [
        "id\tname\tkind\n7\tSeven\tA\nQ2\tTwo\tB\n",
        "category\tid\tname\txref\nA\t7\tSeven\t\nB\tQ2\tTwo\t7\n",
        "code:ID,name,:LABEL\n7,Seven,A\nQ2,Two,B\n",
        "Our nodes,,\n_id,_labels,name\n7,:A,Seven\nQ2,:B,Two\n",
        '"id"\t"label"\t"type"\n"7"\t"Seven"\t"A"\n"Q2"\t"Two"\t"B"\n',
    ],
)
def test_a_table_of_nodes_gives_both(write, text):
    graph = open_graph(FACTS, ReadOptions(labels=write(text), types=write(text)))
    assert graph.labels == {"7": "Seven", "Q2": "Two"}
    assert graph.types_by_name() == {"7": "A", "Q2": "B"}


def test_of_several_categories_the_largest_counts(write):
    path = write("id\tcategory\n7\tx:Drug|x:Chemical\nQ2\tx:Chemical\n")
    assert open_graph(FACTS, ReadOptions(types=path)).type_names == ["x:Chemical"]


@pytest.mark.parametrize("value", ["label", "name", "type", "id", "Seven"])
def test_a_file_with_no_header_keeps_its_first_row(write, value):
    path = write(f"7\t{value}\nQ2\tTwo\n")
    graph = open_graph(FACTS, ReadOptions(labels=path, types=path))
    assert graph.labels == graph.types_by_name() == {"7": value, "Q2": "Two"}


def test_labels_whose_names_are_a_parquet_index(tmp_path):
    pd.DataFrame({"label": LABELS}).to_parquet(tmp_path / "labels")
    assert open_graph(FACTS, ReadOptions(labels=tmp_path / "labels")).labels == LABELS
