import pytest

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.io.rules import in_names_of, read_rules
from kgreason.logic import MAX_BODY_ATOMS, Atom, Measures, Rule, Variable

X, Y = Variable("X"), Variable("Y")


def summary(rules):
    return [(str(rule), rule.weight, rule.distinct) for rule in rules]


def test_own_form(write):
    text = """% r0:1:a(x,y) -> b(x,y)
    :- dynamic aunt/2.
    0.94 :: aunt(X,Y) :- sister(X,A),  % ?a r ?b => ?a q ?b
                         parent(A,Y).
    :- distinct_variables(true).
    0,5::'lives in'(X,'New York') :- _near(X,007), "it's"(X,'Y').
    :- distinct_variables(false).
    q(X,X) :- r(X,_), r(_,X). q(X,bob).
    """
    rules = read_rules(write(text))
    assert summary(rules) == [
        ("aunt(X,Y) :- sister(X,A), parent(A,Y).", 0.94, False),
        ("'lives in'(X,'New York') :- '_near'(X,007), 'it\\'s'(X,'Y').", 0.5, True),
        ("q(X,X) :- r(X,V), r(V_,X).", None, False),
        ("q(X,bob).", None, False),
    ]
    assert rules[1].constants == ["New York", "007", "Y"]


def test_in_the_papers_form_every_argument_is_a_variable(write):
    text = "r0:0,75:brother(a,h), mother(b,h) -> son(a,b)\r\nr1:1:/a/b.c(x,X),n:s(X,y) -> q(x,y)"
    rules = read_rules(write(text))
    assert summary(rules) == [
        ("son(A,B) :- brother(A,H), mother(B,H).", 0.75, False),
        ("q(X_,Y) :- '/a/b.c'(X_,X), 'n:s'(X,Y).", 1.0, False),
    ]
    assert not any(rule.constants for rule in rules)


@pytest.mark.parametrize("weight", ["23498.5", "-0.1", "nan"])
def test_weights_that_are_no_probabilities_are_all_dropped(write, caplog, weight):
    rules = read_rules(write(f"r0:{weight}:r(y,x) -> r(x,y)\nr1:0.3:s(x,y) -> r(x,y)\n"))
    assert [rule.weight for rule in rules] == [None, None]
    assert "not all between 0 and 1" in caplog.text


def test_anyburl(write):
    text = (
        "100\t80\t0.8\tq(X,Y) <= r(X,A), s(Y,A)\n"
        "10\t5\t0,5\tq(X,Washington,_D.C.) <= r(Up_(film),X)\n"
        "10\t1\t1.0E-1\tq(bob,Y) <= r(Y,A)\n"
        "12\t3\t0.25\tq(X,bob) <= \n"
        "10\t9\t0.9\tq(X,me_myself_i) <= r(X,A)\n"
        "10\t9\t0.9\tq(me_myself_i,Y) <= r(Y,bob)\n"
        "10\t9\t0.9\tq(X,bob) <= r(X,A), s(A,me_myself_i)\n"
    )
    assert summary(read_rules(write(text))) == [
        ("q(X,Y) :- r(X,A), s(Y,A).", 0.8, True),
        ("q(X,'Washington,_D.C.') :- r('Up_(film)',X).", 0.5, True),
        ("q(bob,Y) :- r(Y,A).", 0.1, True),
        ("q(X,bob).", 0.25, True),
        ("q(X,X) :- r(X,A).", 0.9, True),
        ("q(Y,Y) :- r(Y,bob).", 0.9, True),
        ("q(X,bob) :- r(X,A), s(A,A).", 0.9, True),
    ]


@pytest.mark.parametrize(
    "header",
    [
        "Rule\tHead Coverage\tStd Confidence\tPCA Confidence\tPositive Examples\tBody size\n",
        "Rule\tHead Coverage\tStandard Confidence\tPca Confidence\tSupport\tBody Size\n",
        "",
    ],
)
def test_amie(write, header):
    text = (
        f"Loading files... \n  Starting kb.tsv\nUsing HeadCoverage as pruning metric\n{header}"
        "?f  s  ?b  ?a  r  ?f   => ?a  q  ?b\t0,25\t0,5\t0,75\t12\t24\n"
        "?a  lives in  New York   => ?a  <q>  bob\t0.1\t-1\t0.8\t4\t10\n"
        "bob r ?a => ?a q bob\t0.1\t0.4\tNaN\t4\t10\n"
        "Mining done in 0.1 s\n3 rules mined.\n"
    )
    rules = read_rules(write(text))
    assert summary(rules) == [
        ("q(A,B) :- s(F,B), r(A,F).", 0.75, False),
        ("'<q>'(A,bob) :- 'lives in'(A,'New York').", 0.8, False),
        ("q(A,bob) :- r(bob,A).", 0.4, False),
    ]
    assert [rule.measures for rule in rules] == [Measures(12, 0.25, 0.5, 0.75), None, None]


@pytest.mark.parametrize(
    "name", ["a_(b", "a_:-)", "a),b", "Vitamin_(A,B)", "Who?s", "Up (film), 2"]
)
def test_anyburl_constants_are_not_quoted(write, name):
    lines = f"9\t3\t0.3\tq({name},Y) <= r(Y,A), s(A,{name})\n9\t3\t0.3\tq(X,{name}) <= s({name},X)"
    assert [(r.constants, len(r.body)) for r in read_rules(write(lines))] == [
        ([name], 2),
        ([name], 1),
    ]


@pytest.mark.parametrize(
    "header", ["", "Rule\tHead Coverage\tStandard Confidence\tPca Confidence\n"]
)
@pytest.mark.parametrize(
    "rule",
    [
        "?a!=?b ?a  r  Up_(a,_b)  ?b  s  ?a   => ?a  q  ?b",
        "?a  r  Up_(a,_b)  ?a!=?b ?b  s  ?a   => ?a  q  ?b",
        "r(?a,Up_(a,_b)) ?a!=?b s(?b,?a)  => q(?a,?b)",
        "q(?a,?b) <= r(?a,Up_(a,_b)), differentFrom(?a,?b), s(?b,?a)",
    ],
)
def test_amie_in_each_notation_with_an_inequality(write, header, rule):
    assert summary(read_rules(write(f"{header}{rule}\t0.1\t0.2\t0.3\n"))) == [
        ("q(A,B) :- r(A,'Up_(a,_b)'), s(B,A).", 0.3, True)
    ]


def test_the_prefixes_that_amie_lists_are_expanded(write):
    text = (
        "?a  p0:r  p1:b   => ?a  p0:q  p2:c\np0:http://x.org/ns#\n@prefix p1: <http://y.org/> .\n"
    )
    assert str(read_rules(write(text))[0]) == (
        "'http://x.org/ns#q'(A,'p2:c') :- 'http://x.org/ns#r'(A,'http://y.org/b')."
    )


def matched(write, text, *fact):
    graph = KnowledgeGraph.from_triples([(fact[0], name, fact[0]) for name in fact[1:]])
    (rule,) = in_names_of(read_rules(write(text)), graph)
    return rule.constants[0], rule.head.relation, rule.body[0].relation


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("?a <r> <c> => ?a <q> <c>", ("c", "q", "r")),
        ("?a <r> <c> => ?a <q> <c>", ("<c>", "<q>", "<r>")),
        ("?a <x://o/r> y:c => ?a <x://o/q> y:c", ("x://e#c", "x://o/q", "x://o/r")),
        ("?a p0:r p1:c => ?a p0:q p1:c", ("x://e/c", "x://o/q", "x://o/r")),
        ("9\t3\t0.3\trq(X,e7) <= rr(X,A)", ("7", "q", "r")),
    ],
)
def test_names_are_matched_to_the_graphs(write, text, names):
    assert matched(write, text, *names, "x://other/r") == names


def test_a_prefix_that_fits_two_namespaces_is_not_guessed(write, caplog):
    names = "cc", "x://a/q", "x://b/q"
    assert matched(write, "?a p:q ?b => ?a p:q cc", *names) == ("cc", "p:q", "p:q")
    assert "'p:' could be 'x://a/' or 'x://b/'" in caplog.text


@pytest.mark.parametrize("delimiter", "\t;,")
@pytest.mark.parametrize(
    "table",
    [
        '9|3|"0,5"|"q(X,Y) <= r(Y,X)"',
        '"9"|"3"|"0.5"|"q(X,Y) <= r(Y,X)"',
        'Rule|PCA Confidence\n"r(?y,?x)  => q(?x,?y)"|0.5',
    ],
)
def test_a_table_that_a_spreadsheet_saved(write, table, delimiter):
    (rule,) = read_rules(write(table.replace("|", delimiter)))
    assert (str(rule), rule.weight) == ("q(X,Y) :- r(Y,X).", 0.5)


def test_amie_columns_are_found_by_name(write):
    text = "Rule\tPCA Confidence\tHead Coverage\n?y  r  ?x   => ?x  r  ?y\t0.9\t0.1\n"
    assert read_rules(write(text)) == [Rule(Atom(X, "r", Y), (Atom(Y, "r", X),), 0.9)]


OWN, PAPER = "q(X,Y) :- r(X,Y).\n", "r0:1:r(x,y) -> q(x,y)\n"
ANYBURL, AMIE = "2\t1\t0.5\tq(X,Y) <= r(X,Y)\n", "?a  r  ?b   => ?a  q  ?b\t1\t1\t1\t1\n"
TOO_LONG = ", ".join(["r(X,Y)"] * (MAX_BODY_ATOMS + 1))


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        (OWN, "q(X,Y) :- r(X,Y)", r"expected '\.'"),
        (OWN, "q(X,Y) :- r(X,Y); s(X,Y).", r"expected '\.'"),
        (OWN, "q(X,Y) :- r(X,Y), \\+ s(X,Y).", "expected a name"),
        (OWN, "q(X,Y) :- r(X,Y), X \\= Y.", r"expected '\('"),
        (OWN, "q(X,Y) :- male(X).", "expected ','"),
        (OWN, "high :: q(X,Y) :- r(X,Y).", "expected a number, found 'high'"),
        (OWN, ":- distinct_variables(yes).", "distinct_variables"),
        (OWN, f"q(X,Y) :- {TOO_LONG}.", "the body has 13 atoms"),
        (PAPER, "r1:high:r(x,y) -> q(x,y)", "expected a number"),
        (PAPER, "r1:1:r(x,y) s(y,z) -> q(x,z)", "expected an atom"),
        (PAPER, "r1:1:r(x,y), s(y,z)", "expected 'name:weight:body -> head'"),
        (PAPER, f"r1:1:{TOO_LONG} -> q(X,Y)", "the body has 13 atoms"),
        (ANYBURL, "2\t1\t0.5\tq(X,Y) <= r(X,A) s(A,Y)", "expected an atom"),
        (ANYBURL, "2\t1\t0.5\tq(X,Y) <= r(X,A, s(A,Y)", "expected an atom"),
        (ANYBURL, "2\t1\t0.5\tq(X,Y) <= r(X,A), s(A", "expected an atom"),
        (ANYBURL, "2\t1\tq(X,Y) <= r(X,Y)", "expected two counts"),
        (AMIE, "r(a,b)\t0.1\t0.2\t0.3\t4", "expected 'body => head'"),
        (AMIE, "?a  r  ?b   => ?a  q  ?b;0.1;0.2", "three terms each"),
        (AMIE, "?a  r  ?b   => ?a  q  ?b\t1\t1\t1\t1,200", "plain digits, found '1,200'"),
        (AMIE, "?a!=bob ?a  r  ?b   => ?a  q  ?b", "'bob' is compared"),
        (AMIE, "r(?a,?f)s(?f,?b) => q(?a,?b)", "three terms each"),
        (AMIE, "?a  r  ?f  ?f  s", "expected 'body => head'"),
        (AMIE, "?a  r  ?f  ?f  s   => ?a  q  ?b", "three terms each"),
        (AMIE, "?a  r  ?b   => ?a  q  ?b\tmany", "expected a number"),
    ],
)
def test_a_syntax_error_names_its_file_and_line(write, good, bad, cause):
    with pytest.raises(InputError, match=rf"rules\.txt, line 3: .*{cause}"):
        read_rules(write(f"{good}\n{bad}\n{good}", "rules.txt"))


def test_a_file_of_something_else_is_refused(write):
    with pytest.raises(InputError, match="line 1"):
        read_rules(write("ann\taunt\tbob\n"))
    with pytest.raises(InputError, match="empty"):
        read_rules(write(""))


@pytest.mark.parametrize(
    "text",
    [
        "?a  r  ?b  => ?a  s  ?b\nq(X,Y) :- r(X,Y).\n",
        "10\t5\t0.5\tq(X,Y) <= r(X,Y)\n2 001\t900\t0.4\tq(X,Y) <= s(X,Y)\n",
    ],
)
def test_a_rule_that_does_not_fit_the_form_is_refused(tmp_path, text):
    (path := tmp_path / "rules.txt").write_text(text)
    with pytest.raises(InputError, match="line 2"):
        read_rules(path)
