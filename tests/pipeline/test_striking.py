import copy
from dataclasses import replace

import pytest

import kgreason
from kgreason import InputError
from kgreason.io.rules.reader import parse_rules
from kgreason.logic import Atom, Variable
from kgreason.logic.forms import rule_form


def respelled(rule):
    def atom(own):
        head, tail = (Variable(f"_{t}") if isinstance(t, Variable) else t for t in own.terms)
        return Atom(head, own.relation, tail)

    body = tuple(map(atom, rule.body[::-1]))
    return replace(rule, head=atom(rule.head), body=body, weight=None, distinct=False)


@pytest.fixture(scope="module", params=["reasoner", "gated", "paths"])
def trained(request, family):
    if request.param == "paths":
        return kgreason.fit(family, model="paths", options={"epochs": 1, "epoch_size": 1024})
    return request.getfixturevalue(request.param)


def test_a_struck_rule_leaves_scores_proofs_and_the_list(trained, family, tmp_path):
    (head, relation, _), *_ = family.named(family.test_triples)
    answer = trained.ask(head, relation, top=1)[0]
    fact, rule = answer.fact, answer.proofs[0].rule
    own = copy.copy(trained)
    assert own.strike([respelled(rule)]) == 1
    assert own.strike([rule]) == 0
    own.add([("baby", "friend", "chum")])
    own.save(tmp_path)
    own = kgreason.load(tmp_path)
    answers = own.ask(*fact, proofs=999) + own.ask(None, *fact[1:], proofs=999)
    used = [proof.rule for x in answers for proof in x.proofs] + [r for r, _ in own.rules(relation)]
    assert rule_form(rule) not in set(map(rule_form, used))
    struck = [x.score for x in own.ask(*fact)]
    assert own.strike([rule], undo=True) == 1
    (restored,) = own.ask(*fact)
    assert rule_form(restored.proofs[0].rule) == rule_form(rule)
    assert all(score < restored.score for score in struck)


def test_a_misspelled_rule_and_a_model_without_rules_are_refused(reasoner, family, quick):
    with pytest.raises(InputError, match="unknown relation 'ant'; nearest: 'aunt'"):
        copy.copy(reasoner).strike(parse_rules("ant(X,Y) :- friend(X,Y).", "a test"))
    with pytest.raises(InputError, match="has no rules"):
        kgreason.fit(family, model="distmult", config=quick).strike([reasoner.rules()[0][0]])


def test_only_rules_that_say_the_same_have_one_form():
    text = """
        r(X,Y) :- s(X,A), s(A,Y).   r(X,Y) :- s(A,X), s(A,Y).   r(X,Y) :- s(Y,A), s(A,X).
        r(X,Y) :- s(X,a), s(a,Y).   r(X,a) :- s(X,A).   r(X,X) :- s(X,A).   r(X,a) :- s(X,'V1').
    """
    rules = parse_rules(text.replace(".   ", ".\n"), "a test")
    assert len(set(map(rule_form, rules))) == len(rules) == 7
    assert [rule_form(respelled(rule)) for rule in rules] == list(map(rule_form, rules))
