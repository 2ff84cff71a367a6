import pytest

from kgreason.errors import InputError
from kgreason.io import read_queries


def test_one_query_for_each_row_in_order(write):
    text = "ann\taunt\t?\r\n\r\n ? \taunt\tNA\r\nann\taunt\t?\r\nwho?\taunt\tbob"
    assert read_queries(write(text.encode("utf-16"))) == [
        ("ann", "aunt", None),
        (None, "aunt", "NA"),
        ("ann", "aunt", None),
        ("who?", "aunt", "bob"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tr\t?\n?\tr\t?\n", "line 2: the head and the tail are both '\\?'"),
        ("a\t?\tb\n", "line 1: the relation must be given"),
        ("a\tr\t?\na\tr\n", "line 2: expected 3 columns"),
        ("a\tr\t\n", "line 1: the tail is empty"),
        ("head\trelation\ttail\n", "no queries"),
    ],
)
def test_a_faulty_query_names_its_line(write, text, message):
    with pytest.raises(InputError, match=message):
        read_queries(write(text))


def test_a_query_is_never_taken_for_a_header(tmp_path):
    (path := tmp_path / "queries.tsv").write_text("ann\trelationship\t?\nbob\taunt\t?\n")
    assert read_queries(path) == [("ann", "relationship", None), ("bob", "aunt", None)]
