"""Round trips with arbitrary names, and parsers fed with arbitrary text."""

import contextlib
import csv
import gzip
import io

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


CELLS = ["a", "a", "b", "007", "7", "NA", "1e3", " a", "é", "e\u0301", '"a"', '"a,;""b"']
ODD_CELLS = ["", "", " ", '"', '"a"b', ' "a"', '""', '"a\nb"', "a\rb", "\ufeffa", "relation"]


@st.composite
def tables(draw):
    delimiter, newline = draw(st.sampled_from("\t,; ")), draw(st.sampled_from(["\n", "\r\n"]))
    header = draw(st.sampled_from([HEADER, ("id", "tail", "head", "relation", "note")]))
    width = len(header)
    cell = st.sampled_from(CELLS * 8 + ODD_CELLS)
    regular = st.lists(cell, min_size=width, max_size=width)
    row = st.one_of(regular, regular.map(tuple), st.just([""] * width), st.lists(cell, max_size=6))
    rows = [header, *draw(st.lists(row, min_size=1, max_size=4))]
    end = draw(st.sampled_from(["", newline]))
    return newline.join(map(delimiter.join, rows)) + end, delimiter


def by_the_csv_module(text, delimiter):
    """The facts under a header, or None if a row is faulty."""
    lines = (line.strip(" ") + "\n" for line in io.StringIO(text, newline=None).read().split("\n"))
    quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    lines = (line.removeprefix("\ufeff") for line in lines)
    try:
        rows = csv.reader(
            lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )
        header, *rows = ([clean_name(cell) for cell in row] for row in rows)
    except csv.Error:
        return None
    rows = [row for row in rows if any(row)]
    if any(len(row) < len(header) or any(row[len(header) :]) for row in rows):
        return None
    facts = [tuple(row[header.index(role)] for role in HEADER) for row in rows]
    return facts if all(map(all, facts)) else None


@settings(seeded, max_examples=150)
@given(tables())
def test_cells_are_split_as_the_csv_module_splits_them(write, table):
    text, delimiter = table
    if expected := by_the_csv_module(text, delimiter):
        assert read_triples(write(text), ReadOptions(delimiter=delimiter)) == expected
    else:
        with pytest.raises(InputError):
            read_triples(write(text), ReadOptions(delimiter=delimiter))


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
