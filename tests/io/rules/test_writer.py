import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgreason.errors import InputError
from kgreason.io.rules import export_rules, format_rules, parse_rules, read_rules, write_rules
from kgreason.logic import Atom, Measures, Rule, Variable

X, A, Y = map(Variable, "XAY")
AUNT = Rule(Atom(X, "aunt", Y), (Atom(X, "sister", A), Atom(A, "parent", Y)))

SYNTAX = ["'", '"', "\\", "%", "/*", "::", ":", ":-", "->", " => ", "<=", "?a ", "\n", ").", "X"]
names = st.text(max_size=6) | st.lists(st.sampled_from([*SYNTAX, "e\u0301", "1", " "])).map("".join)
terms = names | st.sampled_from([X, A, Y, Variable("_B"), Variable("Long_1")])
atoms = st.builds(Atom, terms, names, terms)
rules = st.builds(
    Rule, atoms, st.lists(atoms, max_size=3).map(tuple), st.none() | st.floats(0, 1), st.booleans()
)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(rules, max_size=3))
def test_any_rules_survive_the_round_trip(tmp_path_factory, rules):
    path = tmp_path_factory.getbasetemp() / "round_trip.pl"
    write_rules(rules, path)
    assert read_rules(path) == rules


def test_the_text():
    mined = Rule(AUNT.head, AUNT.body, 0.94, True, Measures(12, 0.25, 0.5, 0.75, sampled=True))
    assert format_rules([mined, Rule(Atom(X, "lives in", "Rome"), ())]) == (
        ":- distinct_variables(true).\n"
        "0.94 :: aunt(X,Y) :- sister(X,A), parent(A,Y).  % support 12, head coverage 0.250, "
        "confidence 0.500, PCA confidence 0.750, sampled\n"
        ":- distinct_variables(false).\n"
        "'lives in'(X,'Rome').\n"
    )


def test_a_rule_with_the_longest_names_reads_back(tmp_path):
    rule = Rule(Atom(X, "r" * 100_000, "\x1b" * 100_000), AUNT.body, 0.5)
    export_rules([rule], tmp_path / "rules.pl", {"sister": "?a => " * 10_000})
    assert read_rules(tmp_path / "rules.pl") == [rule]


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        ("q(P,Q) :- t(Q,N), r(P,M), s(N,M).", "q(X,Y) <= r(X,A), s(B,A), t(Y,B)"),
        ("q(Y,X) :- r(X,Y).", "q(X,Y) <= r(Y,X)"),
        ("q(cc,X) :- s(cc,Z), r(X,Z).", "q(cc,Y) <= r(Y,A), s(cc,A)"),
        ("q(X,'Up_(a,_b)') :- 'lives in'(Y,X).", "q(X,Up_(a,_b)) <= lives in(A,X)"),
        ("q(Y,Y) :- r(Y,dd).", "q(X,X) <= r(X,dd)"),
        ("q(cc,X).", "q(cc,Y) <= "),
    ],
)
def test_anyburls_form_has_the_body_as_a_path_with_its_letters(tmp_path, rule, line):
    write_rules(parse_rules(f"0.25 :: {rule}", ""), tmp_path / "rules", form="anyburl")
    assert (tmp_path / "rules").read_text() == f"1000\t250\t0.25\t{line}\n"


@pytest.mark.parametrize(
    "rule",
    [
        *(f"q(X,'{name}') :- r(X,A)." for name in ("A", "7", "DE", "a, b", "ab,c", "a\\tb", " ab")),
        "q('A,bc',Y) :- r(Y,A).",
        "'q(s)'(X,Y) :- r(X,Y).",
        "q(X,X) :- r('Xi',X).",
        "q(X,Y) :- r(X,Y), s(X,Y).",
        "q(X,Y) :- r(X,cc), s(cc,Y).",
        "q(X,Y) :- r(X,A).",
        "q(X,X) :- r(X,A), s(A,B).",
        "q(cc,dd) :- r(cc,dd).",
    ],
)
def test_what_anyburls_form_cannot_hold_is_reported(tmp_path, caplog, rule):
    mined = Rule(AUNT.head, AUNT.body, 0.4, True, Measures(12, 0.25, 0.5, 0.75))
    assert write_rules([mined, *parse_rules(rule, "")], tmp_path / "rules", form="anyburl") == 1
    assert (
        tmp_path / "rules"
    ).read_text() == "24\t12\t0.5\taunt(X,Y) <= sister(X,A), parent(A,Y)\n"
    assert "cannot hold 1 of 2 rules" in caplog.text


def test_a_variable_is_never_written_as_a_constant():
    x, blank = Variable("x"), Variable("_")
    rule = Rule(Atom(x, "q", X), (Atom(x, "r", blank), Atom(blank, "r", X)))
    assert format_rules([rule]) == "q(X_,X) :- r(X_,V), r(V,X).\n"


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "rules.pl"
    write_rules([AUNT], path)

    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(InputError, match=r"rules\.pl: cannot be written: No space"):
        write_rules([], path)
    assert read_rules(path) == [AUNT]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", [".", "file/rules.pl"])
def test_an_impossible_path_is_an_input_error(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        write_rules([AUNT], tmp_path / name)
