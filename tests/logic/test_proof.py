from dataclasses import replace

import pytest

from kgreason.logic import Atom, InvalidProof, Proof, Rule, Variable, check_proof
from tests.oracles import rules_of

(RULE,) = rules_of("aunt(X,Y) :- sister(X,A), parent(A,Y).")
SISTER = Proof(Atom("ann", "sister", "cy"), "fact", 1.0)
PARENT = Proof(Atom("cy", "parent", "bob"), "fact", 1.0)
PROOF = Proof(Atom("ann", "aunt", "bob"), "rule", 0.94, RULE, (SISTER, PARENT))
FACTS = {("ann", "sister", "cy"), ("cy", "parent", "bob"), ("cy", "parent", "ann")}


def test_json():
    assert PROOF.to_json() == {
        "atom": ["ann", "aunt", "bob"],
        "kind": "rule",
        "score": 0.94,
        "rule": {
            "head": ["?X", "aunt", "?Y"],
            "body": [["?X", "sister", "?A"], ["?A", "parent", "?Y"]],
        },
        "children": [
            {"atom": ["ann", "sister", "cy"], "kind": "fact", "score": 1.0, "children": []},
            {"atom": ["cy", "parent", "bob"], "kind": "fact", "score": 1.0, "children": []},
        ],
    }


def test_text_marks_what_is_assumed():
    guess = replace(PARENT, kind="assumed", score=0.5)
    assert str(replace(PROOF, children=(SISTER, guess))).splitlines() == [
        "aunt(ann,bob)  0.940  by aunt(X,Y) :- sister(X,A), parent(A,Y).",
        "├── sister(ann,cy)  fact",
        "└── parent(cy,bob)  0.500  ASSUMED: only the teacher believes it",
    ]


def test_networkx():
    tree = PROOF.to_networkx()
    assert list(tree.edges(data="position")) == [(1, 0, 0), (2, 0, 1)]
    assert tree.nodes[0]["rule"] == str(RULE)
    assert tree.nodes[2] == {"atom": "parent(cy,bob)", "kind": "fact", "score": 1.0}


def test_a_name_that_looks_like_a_variable_stays_a_name():
    rule = Rule(Atom(Variable("X"), "r", "?X"), (Atom(Variable("X"), "s", "\\X"),))
    assert Rule.from_json(rule.to_json()) == rule


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"atom": Atom("ann", "aunt", "cy")}, "does not match"),
        ({"atom": Atom("ann", "uncle", "bob")}, "does not match"),
        ({"children": (PARENT, SISTER)}, "does not match"),
        ({"children": (SISTER,)}, "one child for each"),
        ({"kind": "fact", "children": ()}, "not a fact"),
        ({"kind": "fact"}, "has children"),
        ({"children": (SISTER, replace(PARENT, kind="assumed"))}, "only assumed"),
        (
            {
                "atom": Atom("ann", "aunt", "ann"),
                "rule": replace(RULE, distinct=True),
                "children": (SISTER, Proof(Atom("cy", "parent", "ann"), "fact", 1.0)),
            },
            "two terms",
        ),
    ],
)
def test_the_checker_refuses_a_flawed_proof(changes, message):
    check_proof(PROOF, FACTS)
    with pytest.raises(InvalidProof, match=message):
        check_proof(replace(PROOF, **changes), FACTS)
