"""The additive student on hubs, unrelated facts and other miners' files, as `fit` trains it."""

import pytest
import torch

import kgreason
from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.io.rules import read_rules, write_rules
from kgreason.logic import FactSet, check_proof
from tests.oracles import rules_of

ANYBURL = """\
9 8 0.88 resident(X,Y) <= lives(X,A), within(A,Y)
9 8 0.88 resident(X,land0) <= lives(X,city0)
9 8 0.88 resident(X,land1) <= lives(X,A), within(A,land1)
9 8 0.88 resident(X,land2) <= lives(X,A)
9 8 0.88 lives(p0_0,Y) <= within(Y,A), resident(B,A)
9 8 0.88 knows(X,me_myself_i) <= lives(X,city3)
9 8 0.88 knows(me_myself_i,Y) <= lives(Y,A)
9 8 0.88 lives(X,city3) <= knows(X,me_myself_i)
9 8 0.88 resident(X,land4) <=
9 8 0.88 resident(X,Y) <= lives(X,A), within(A,Y), knows(X,B)
"""


def towns():
    people = [(f"p{i}_{j}", i) for i in range(30) for j in range(5)]
    facts = [(f"city{i}", "within", f"land{i}") for i in range(30)]
    facts += [(p, "lives", f"city{i}") for p, i in people]
    facts += [(p, "knows", p) for p, i in people if i == 3]
    residents = [(p, "resident", f"land{i}") for p, i in people]
    del residents[::5]
    return KnowledgeGraph.from_triples(facts + residents[8:], residents[:8])


def fit(graph, **arguments):
    options = {"batch_size": 32} | arguments.pop("options", {})
    return kgreason.fit(graph, model="additive", teacher="none", options=options, **arguments)


def checked(reasoner, *query, **arguments):
    answers = reasoner.ask(*query, proofs=9, **arguments)
    facts = FactSet(reasoner.evidence.named(reasoner.evidence.triples))
    for proof in (proof for answer in answers for proof in answer.proofs):
        check_proof(proof, facts)
    return answers


@pytest.mark.parametrize("cities", [1, 3])
def test_a_hub_gives_answers_from_a_sample_and_a_note(cities, caplog):
    reasoner = fit(towns(), options={"limit": 200})
    assert not checked(reasoner, tail="land0", relation="resident")[0].proofs[0].tally.sampled
    assert "sample" not in caplog.text
    newcomers = [(f"new{i}", "lives", f"metro{i % cities}") for i in range(450)]
    reasoner.add(newcomers + [(f"metro{i}", "within", "land7") for i in range(cities)])
    answers = checked(reasoner, tail="land7", relation="resident", top=500)
    assert 100 < len(answers) < 250
    assert all(answer.proofs[0].to_json()["tally"]["sampled"] for answer in answers)
    assert caplog.text.count("answers come from a fixed sample") == 1
    assert answers == reasoner.ask(tail="land7", relation="resident", top=500, proofs=9)
    assert checked(reasoner, "new1", "resident")[0].entity == "land7"


@pytest.mark.parametrize("rules", [None, rules_of(ANYBURL)[:4]])
def test_a_crowd_with_no_known_answers_does_not_sink_a_sure_chain(rules, tmp_path):
    graph, crowd = towns(), [(f"new{i}", "lives", "metro") for i in range(4000)]
    facts = [*graph.named(graph.triples), *crowd, ("metro", "within", "land7")]
    reasoner = fit(
        KnowledgeGraph.from_triples(facts, graph.named(graph.valid_triples)), rules=rules
    )
    first, *others = checked(reasoner, "new1", "resident", top=3)
    assert first.entity == "land7"
    assert first.proofs[0].rule.measures.std_confidence < 0.05
    assert all(first.score > other.score + 1 for other in others)
    reasoner.save(tmp_path / "saved")
    assert kgreason.load(tmp_path / "saved").ask("new1", "resident")[0].score == first.score


def test_it_counts_what_anyburl_writes_and_reports_the_rest(tmp_path, caplog):
    (path := tmp_path / "rules.txt").write_text(ANYBURL)
    reasoner = fit(towns(), rules=path)
    listed = {str(rule): rule for rule, _ in reasoner.rules()}
    assert len(listed) == 8
    assert listed["resident(X,land1) :- lives(X,A), within(A,land1)."].measures.support == 0
    chain = listed["resident(X,Y) :- lives(X,A), within(A,Y)."].measures
    assert (chain.support, chain.std_confidence) == (112, 112 / 150)
    assert "1 of 10 rules for an empty body" in caplog.text
    assert "1 of 9 rules, whose bodies are no path" in caplog.text
    first = checked(reasoner, "p5_0", "resident")[0]
    assert (first.entity, first.proofs[0].rule.measures) == ("land5", chain)
    assert kgreason.fit(towns(), rules=path, teacher="none").name == "additive"
    with pytest.raises(InputError, match="none of the 1 rules"):
        fit(towns(), rules=read_rules(path)[-1:])


def test_listed_rules_of_every_shape_fit_again(tmp_path, caplog):
    longest = "resident(X,Y) :- knows(X,A), knows(B,A), knows(B,C), lives(C,D), within(D,Y)."
    dangling = "lives(X,city0) :- knows(X,A), knows(A,B), knows(B,C), knows(C,D), lives(D,E)."
    given = rules_of(ANYBURL)[:8] + rules_of(f":- distinct_variables(true). {longest} {dangling}")
    first = [rule for rule, _ in fit(towns(), rules=given).rules()]
    write_rules(first, tmp_path / "rules.pl")
    again = [rule for rule, _ in fit(towns(), rules=tmp_path / "rules.pl").rules()]
    assert set(again) == set(first)
    assert {longest, dangling} <= set(map(str, again))
    assert "left out" not in caplog.text


def test_unique_tags_change_nothing_that_it_learns():
    graph = towns()
    tags = [(f"item{i}", "tag", f"tag{i}") for i in range(5000)]
    tagged = KnowledgeGraph.from_triples(
        graph.named(graph.triples) + tags, graph.named(graph.valid_triples)
    )
    plain, crowded = (dict(fit(own).rules()) for own in (graph, tagged))
    assert plain.keys() == crowded.keys() != set()
    for rule, figures in plain.items():
        assert crowded[rule] == pytest.approx(figures, abs=1e-3)


def test_a_struck_rule_proves_nothing():
    rules = rules_of(ANYBURL)[:2]
    model = fit(towns(), rules=rules).model
    ids = model.graph.entity_ids()["p5_0"], model.graph.relation_ids()["resident"]
    query, struck = torch.tensor(ids)[:, None], model.without_rules(rules[:1])
    assert [str(rule) for rule, _ in struck.learned()] == [str(rules[1])]
    assert [len(own.predict(*query).values()) for own in (model, struck)] == [1, 0]
