"""Round trips with arbitrary names, and parsers fed with arbitrary text."""

import contextlib
import gzip

import pandas as pd
import pyoxigraph
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from kgreason.errors import InputError
from kgreason.io import (
    ReadOptions,
    clean_name,
    format_csv,
    format_ntriples,
    read_graph,
    read_queries,
    read_rules,
    read_triples,
)
from kgreason.io.columnar import read_columns
from kgreason.io.table import Table
from kgreason.io.text import decode
from kgreason.logic import Atom

seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)


def pieces(*parts, most=6):
    return st.lists(st.sampled_from(parts), max_size=most).map("".join)


AWKWARD = pieces(
    *"'\",;\t\n\r\0 =-@#%\\<>()./a7é\ufeff",
    *["NA", "_x000D", "_", "_:", "http://", "x:", "%41", "urn:kgreason:name:", "e\u0301"],
)
names = (st.text(max_size=5) | AWKWARD).map(lambda text: clean_name(text) or "null")
graphs = st.lists(st.tuples(names, names, names), min_size=1, max_size=4)
HEADER = ("head", "relation", "tail")


@seeded
@given(graphs)
def test_csv_round_trip(write, facts):
    text = format_csv([*HEADER, "score", "proof"], [(*fact, -0.5, fact[0]) for fact in facts])
    assert read_triples(write(text)) == facts


@seeded
@given(graphs)
def test_ntriples_round_trip_and_are_valid(write, facts):
    text = format_ntriples(facts)
    assert read_triples(write(text)) == facts
    assert len(list(pyoxigraph.parse(text, pyoxigraph.RdfFormat.N_TRIPLES))) == len(facts)


@seeded
@given(graphs)
def test_prolog_round_trip(write, facts):
    text = "".join(f"{Atom(*fact)}.\n" for fact in facts)
    assert read_triples(write(gzip.compress(text.encode("utf-16")))) == facts


@settings(seeded, max_examples=25)
@given(graphs)
def test_parquet_round_trip(tmp_path, facts):
    pd.DataFrame(facts, columns=HEADER).to_parquet(tmp_path / "facts")
    assert read_triples(tmp_path / "facts") == facts


@seeded
@given(graphs)
def test_tsv_round_trip(write, facts):
    breaks = str.maketrans("\t\n\r\0", "____")
    facts = [tuple(name.translate(breaks) for name in fact) for fact in facts]
    assert read_triples(write("\n".join(map("\t".join, [HEADER, *facts])))) == facts


CELLS = ["a", "a", "b", "007", "7", "NA", "1e3", " a", "é", "e\u0301", '"a"', '"a,;""b"', "'=a"]
ODD_CELLS = ["", "", " ", '"', '"a"b', ' "a"', '""', '"a\nb"', "a\rb", "\ufeffa", "relation"]


@st.composite
def tables(draw):
    delimiter, newline = draw(st.sampled_from("\t,; ")), draw(st.sampled_from(["\n", "\r\n"]))
    header = draw(st.sampled_from([(), HEADER, ("id", "tail", "head", "relation", "note")]))
    width = len(header) or 3
    cell = st.sampled_from(CELLS * 8 + ODD_CELLS)
    regular = st.lists(cell, min_size=width, max_size=width)
    row = st.one_of(regular, regular.map(tuple), st.just([""] * width), st.lists(cell, max_size=6))
    rows = [header, *draw(st.lists(row, min_size=1, max_size=4))]
    return newline.join(map(delimiter.join, rows)) + draw(st.sampled_from(["", newline]))


def test_the_columnar_path_agrees_with_the_rows_or_declines():
    agreed = []

    @settings(seeded, max_examples=250)
    @given(tables())
    def check(text):
        try:
            table = Table(decode(text.encode(), "file"), "file", ReadOptions())
        except InputError:
            return
        if (facts := read_columns(table)) is not None:
            assert list(facts) == [triple for _, triple in table.rows()]
            agreed.append(text)

    check()
    assert len(agreed) > 40


@pytest.mark.parametrize(
    ("top", "row", "encoding"),
    [
        ("", "{:03}\t{}\t{}\n", "utf-8"),
        ("Title;;;\r\nhead;relation;tail;note\r\n", '"é;{}";r{}; {} ;\r\n;;;\r\n', "cp1252"),
    ],
)
def test_both_paths_give_one_graph(write, monkeypatch, top, row, encoding):
    text = top + "".join(row.format(i % 150, i % 7, i % 31) for i in range(500))
    path = write(text.encode(encoding))
    by_rows = read_graph(path)
    monkeypatch.setattr("kgreason.io.triples._COLUMNAR_FROM", 0)
    monkeypatch.setattr("kgreason.io.columnar._BLOCK", 1000)
    with monkeypatch.context() as patch:
        patch.delattr(Table, "rows")
        by_columns = read_graph(path)
    assert by_columns.entity_names == by_rows.entity_names
    assert by_columns.named(by_columns.triples) == by_rows.named(by_rows.triples)
    last = text.count("\n") + 1
    with pytest.raises(InputError, match=f"line {last}: expected"):
        read_graph(write((text + "a").encode(encoding)))


NOISE = pieces(
    *"\t\t\n\n\r ,,;|'\"()[]<>.%#\\?aX1²-_\x1b\xa0\u200b",
    *["/*", "*/", ":-", "::", "=>", "<=", "->", "\\x", "\\ud800", "?a ", "0.5", "sep=", "nan"],
    *["r(a,b)", "q(X,Y)", "head", "relation", "tail", "Rule\t", "1\t1\t1\t", "r0:1:", "2\n"],
    most=14,
)
VALID = [
    "",
    "head,relation,tail\na,r,b\n",
    "a\tr\tb\nb\tr\t?\n",
    "r(a,'b').\n",
    "1\n0 0 0\n",
    "<x:a> <x:r> _:b .\n",
    "0.5 :: q(X,Y) :- r(X,A), s(A,Y).\n",
    "r0:0.75:r(a,h), s(b,h) -> q(a,b)\n",
    "9\t8\t0.8\tq(X,Y) <= r(X,A), s(A,Y)\n",
    "?a  r  ?f  ?f  s  ?b   => ?a  q  ?b\t0.2\t0.5\t0.7\t12\n",
]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(VALID))
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(NOISE) + text[start + draw(st.integers(0, 3)) :]


@settings(seeded, max_examples=200)
@given(damaged() | st.binary(max_size=20), st.none() | NOISE | st.sampled_from(["2,1,4", "htr"]))
@example("q(\u200b,Y).", None)
def test_only_an_input_error_escapes_a_parser(write, content, columns):
    path, facts = write(content), write("a\tr\tb", "facts")
    for kind in ("entity", "relation"):
        write("a\t0", f"{kind}2id.txt")
    for read in (read_queries, read_rules, lambda x: read_graph(facts, ReadOptions(labels=x))):
        with contextlib.suppress(InputError):
            read(path)
    for options in (ReadOptions(), ReadOptions(columns=columns), ReadOptions(delimiter=columns)):
        with contextlib.suppress(InputError):
            triples = read_triples(path, options)
            assert all(name and name == clean_name(name) for fact in triples for name in fact)
