import pytest

import kgreason
from kgreason import InputError, KnowledgeGraph
from kgreason.data import EditedGraph
from kgreason.io import ReadOptions


@pytest.fixture
def own(reasoner, tmp_path):
    reasoner.save(tmp_path)
    return kgreason.load(tmp_path)


def graph_of(*facts, **more):
    return KnowledgeGraph.from_triples(facts, **more)


def test_a_new_entity_is_used_at_once_and_after_loading(own, family, tmp_path):
    mother, _, child = next(f for f in family.named(family.triples) if f[1] == "mother")
    new = [(mother, "mother", "baby"), ("baby", "son", mother)]
    assert own.add(graph_of(*new, (mother, "mother", child))) == 2
    answers = own.ask("baby", "brother")
    assert child in [answer.entity for answer in answers]
    anew = kgreason.load(tmp_path).with_graph(graph_of(*family.named(family.triples), *new))
    assert {a.entity: a.score for a in answers} == {
        a.entity: pytest.approx(a.score) for a in anew.ask("baby", "brother")
    }
    own.save(tmp_path)
    again = kgreason.load(tmp_path)
    assert again.ask("baby", "brother") == answers
    assert any("baby" in one.fact for one in again.suggest("brother", top=100))
    assert again.evaluate().queries == 2 * len(family.test_triples)


@pytest.mark.parametrize("model", ["reasoner", "gated"])
def test_a_new_entity_leaves_the_guesses_about_the_others(model, request, family, tmp_path):
    request.getfixturevalue(model).save(tmp_path)
    reasoner, query = kgreason.load(tmp_path), family.named(family.test_triples)[0][:2]

    def guesses():
        answers = reasoner.ask(*query, top=30, fallback=True)
        return [(answer.entity, answer.score) for answer in answers if answer.fallback]

    before = guesses()
    reasoner.add([("new", "friend", "newer")])
    assert guesses() == before != []
    assert not any(answer.fallback for answer in reasoner.ask("new", "aunt", fallback=True))


def test_an_added_test_fact_is_neither_scored_nor_answered(own, family):
    head, relation, tail = fact = family.named(family.test_triples)[0]
    assert tail in [answer.entity for answer in own.ask(head, relation)]
    own.add(graph_of(fact))
    assert tail not in [answer.entity for answer in own.ask(head, relation)]
    assert own.evaluate().queries == 2 * len(family.test_triples) - 2


@pytest.mark.parametrize("model", ["c-rcbm", "complex", "minerva"])
def test_a_model_with_embeddings_takes_new_facts_but_no_new_entity(model, family, quick):
    reasoner = kgreason.fit(family, model=model, config=quick)
    fact = family.named(family.test_triples)[0]
    with pytest.raises(InputError, match="no embedding for 1 new entities, such as 'baby'"):
        reasoner.add(graph_of(fact, ("baby", "son", fact[0])))
    assert reasoner.add(graph_of(fact)) == 1
    assert reasoner.ask(*fact)[0].proofs[0].kind == "fact"


def test_a_new_relation_is_refused(own):
    with pytest.raises(InputError, match="unknown relation 'mohter'; nearest: 'mother'"):
        own.add(graph_of(("a", "mohter", "b")))


def test_growing_keeps_every_name_fact_and_type():
    valid, test = [("u", "r", "a"), ("a", "q", "w")], [("v", "r", "w")]
    graph = KnowledgeGraph.from_triples([("a", "r", "b")], valid, test, types={"a": "t", "b": "t"})
    grown = EditedGraph.of(graph).with_true([("v", "r", "w"), ("n", "r", "a")]).graph
    grown.check()
    assert grown.entity_names[:2] == ["a", "b"]
    assert set(grown.named(grown.triples)) == {("a", "r", "b"), ("v", "r", "w"), ("n", "r", "a")}
    assert (set(grown.named(grown.valid_triples)), len(grown.test_triples)) == (set(valid), 0)
    assert grown.types_by_name() == {"a": "t", "b": "t"}


def test_labels_are_shown_saved_and_asked_by(family, quick, tmp_path):
    head, relation, _ = family.named(family.test_triples)[0]
    twins = [name for name in family.entity_names if name != head][:2]
    labels = {head: "Zoë", relation: "is kin to"} | dict.fromkeys(twins, "Sam")
    kgreason.fit(family.replace(labels=labels), model="g-rcbm", config=quick, out=tmp_path)
    reasoner = kgreason.load(tmp_path)
    answers = reasoner.ask("Zoë", "is kin to")
    assert answers == reasoner.ask(head, relation)
    assert str(answers[0].proofs[0].labelled(reasoner.labels)).startswith("'is kin to'('Zoë',")
    with pytest.raises(InputError, match=rf"'Sam' could be 'Sam \({twins[0]}\)' or"):
        reasoner.ask("Sam", relation)
    assert reasoner.ask(f"Sam ({twins[1]})", relation) == reasoner.ask(twins[1], relation)
    fact = ("Zoë", "is kin to", answers[0].entity)
    assert reasoner.evaluate([fact]).mrr == 1
    assert reasoner.add([fact]) == 1
    assert reasoner.evidence.entity_names == family.entity_names
    assert reasoner.ask(head, relation, fact[2])[0].proofs[0].kind == "fact"


def test_given_labels_and_types_win_and_lookalikes_are_reported(own, family, tmp_path, caplog):
    name = family.entity_names[0]
    own.add(graph_of((name, "son", "x"), labels={name: "Old"}))
    own.add(graph_of((name, "son", "y"), labels={name: "Made up"}))
    assert own.labels[name] == "Old"
    for kind, value in (("labels", "New"), ("types", "person")):
        (tmp_path / kind).write_text(f"{name}\t{value}\n")
    reading = ReadOptions(labels=tmp_path / "labels", types=tmp_path / "types")
    own.add([(name, "son", "X")], reading)
    assert (own.labels[name], own.evidence.types_by_name()) == ("New", {name: "person"})
    assert "letter case are kept apart: 'x' and 'X'" in caplog.text


def test_a_fact_that_is_added_as_false_leaves_the_evidence(own, family, tmp_path):
    wrong, other = family.named(family.triples)[:2]
    assert own.add(graph_of(other, false=[wrong])) == 1
    own.save(tmp_path)
    evidence = kgreason.load(tmp_path).evidence
    assert evidence.named(evidence.false_triples) == [wrong]
    assert wrong not in evidence.named(evidence.triples)
    assert not any(answer.known for answer in kgreason.load(tmp_path).ask(*wrong))
