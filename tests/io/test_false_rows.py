import networkx as nx
import pandas as pd
import pytest

from kgreason.errors import InputError
from kgreason.io import ReadOptions, convert_graph, read_graph, read_rows, read_triples

TRUE, FALSE = ("a", "r", "b"), ("a", "r", "c")


def both(graph):
    return graph.named(graph.triples), graph.named(graph.false_triples)


@pytest.mark.parametrize(
    ("label", "yes", "no"),
    [
        ("negated", "", "True"),
        ("Negated:boolean", "FALSE", "1"),
        ("predicate_modifier", "", "Not"),
        ("qualifier", "enables", "NOT|enables"),
        ("label", "1", "-1"),
        ("Label", "1.0", "0.0"),
        ("label", "1E+00", "−1,0"),
        (None, "1", "-1"),
        (None, "+1", "0"),
    ],
)
def test_a_denied_row_is_a_known_false_fact(write, label, yes, no):
    header = f"subject\tpredicate\tobject\t{label}\n" if label else ""
    path = write(f"{header}a\tr\tc\t{no}\na\tr\tb\t{yes}\n")
    for options in (None, ReadOptions(columns="1,2,3")):
        assert both(read_graph(path, options)) == ([TRUE], [FALSE])
    assert read_triples(path) == [TRUE]


def test_in_every_kind_of_table(workbook):
    rows, header = [[*TRUE, 1], [*FALSE, 0]], ["head", "relation", "tail", "label"]
    network = nx.DiGraph([("a", "b", {"rel": "r"}), ("a", "c", {"rel": "r", "negated": True})])
    for source in (rows, pd.DataFrame(rows), pd.DataFrame(rows, columns=header), network):
        assert both(convert_graph(source)) == ([TRUE], [FALSE])
    assert both(read_graph(workbook(Facts=rows))) == ([TRUE], [FALSE])


@pytest.mark.parametrize(
    ("label", "values"),
    [
        ("negated", ["", "", "maybe"]),
        ("label", ["1", "-1", ""]),
        ("label", ["1", "1", "-l"]),
        ("label", ["1", "0", "2"]),
    ],
)
def test_an_unclear_value_is_refused(write, label, values):
    text = f"head,relation,tail,{label}\n" + "".join(f"a,r,b,{x}\n" for x in values)
    with pytest.raises(InputError, match=r"line 4: .* says neither true nor false"):
        read_graph(write(text))


def test_other_further_columns_deny_nothing(write):
    assert len(read_triples(write("head,relation,tail,label,n\na,r,b,one,0\nb,r,c,two,1\n"))) == 2
    by_day = write("".join(f"a\tr\tb{day}\t{day}\n" for day in (0, 0, 1, 2)))
    assert len(read_triples(by_day, ReadOptions(columns="1,2,3"))) == 4


def test_a_file_that_disputes_itself_denies_and_a_later_split_cannot(write, tmp_path, caplog):
    write("a r b 1\na r c 1\na r c -1\n", "train.txt")
    write("a r b -1\n", "test.txt")
    assert both(read_graph(tmp_path)) == ([TRUE], [FALSE])
    assert "1 facts are given both as true and as false" in caplog.text
    assert "1 false test facts are true in an earlier split" in caplog.text


def test_rows_come_in_order_with_their_further_columns(write):
    text = 'Sheet;;;;\nhead;Decision;relation;tail;label\nb;"two\nlines";r;c;0\n\na; Accept;r;b;1\n'
    first, second = read_rows(path := write(text))
    assert (first.fact, first.is_false, first.place) == (("b", "r", "c"), True, f"{path}, line 3")
    assert second == (TRUE, False, f"{path}, line 6", {"decision": "Accept", "label": "1"})
    assert read_rows(write("head,relation,tail\n")) == []
    assert [row.fact for row in read_rows(write("r(a,b). r(a,b)."))] == [TRUE, TRUE]


def test_a_rejected_row_is_false_in_our_own_sheets_alone(write):
    rows = ",Decision\na,r,b,\na,r,c,Rejected\n"
    assert both(read_graph(write("Head,Relation,Tail" + rows))) == ([TRUE], [FALSE])
    assert both(read_graph(write("subject,predicate,object" + rows))) == ([TRUE, FALSE], [])
