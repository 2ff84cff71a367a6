import pytest

import kgreason
from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.logic import check_proof
from tests.oracles import facts_of, rules_of


@pytest.fixture(scope="module")
def held_out(family):
    return family.named(family.test_triples)


@pytest.mark.parametrize("model", ["reasoner", "gated"])
def test_answers_are_new_sorted_and_proved_in_both_directions(model, request, family, held_out):
    reasoner = request.getfixturevalue(model)
    facts, count = set(family.named(family.triples)), 0
    for head, relation, tail in held_out[:8]:
        for query in ((head, relation, None), (None, relation, tail)):
            answers = reasoner.ask(*query, proofs=2)
            assert answers == sorted(answers, key=lambda answer: -answer.score)
            bare = reasoner.ask(*query, proofs=0)
            assert [(a.entity, a.score, []) for a in answers] == [
                (a.entity, a.score, a.proofs) for a in bare
            ]
            for answer in answers:
                atom = tuple(answer.entity if name is None else name for name in query)
                assert atom not in facts
                assert {proof.atom for proof in answer.proofs} == {atom}
                check_proof(answer.proofs[0], facts)
                # One triple is asked for its tail, and additive scores differ by direction.
                if model == "gated" or query[2] is None:
                    assert reasoner.ask(*atom)[0].score == pytest.approx(answer.score)
                count += 1
    assert count >= 16


def test_fallbacks_come_last_and_are_marked(reasoner, held_out):
    proved = reasoner.ask(*held_out[0][:2], top=40)
    filled = reasoner.ask(*held_out[0][:2], top=40, fallback=True)
    assert filled[: len(proved)] == proved
    assert len({answer.entity for answer in filled}) == 40 > len(proved)
    assert all(answer.fallback and not answer.proofs for answer in filled[len(proved) :])
    assert filled == sorted(filled, key=lambda answer: -answer.score)


def test_each_query_has_one_result(reasoner, held_out):
    good = (*held_out[0][:2], None)
    results = list(reasoner.ask_all([good, ("nobody", "aunt", None), good] * 30))
    assert results[0] == results[2] == results[89] == reasoner.ask(*good)
    assert [isinstance(result, InputError) for result in results] == [False, True, False] * 30


def test_given_facts_score_as_the_same_split(reasoner, family, held_out, caplog):
    given = reasoner.evaluate([*held_out, *held_out[:3], family.named(family.triples)[0]])
    assert given.figures() == pytest.approx(reasoner.evaluate().figures())
    assert "1 of these facts are in the evidence" in caplog.text
    assert reasoner.evaluate([*held_out, ("new", "aunt", "newer")]).queries == given.queries + 2
    assert "1 of these facts have a name that is not in the evidence" in caplog.text


def test_gates_alone_work_on_new_entities_but_embeddings_do_not(reasoner, family, quick, held_out):
    def renamed(triples):
        return [(f"{h}2", r, f"{t}2") for h, r, t in family.named(triples)]

    splits = family.triples, family.valid_triples, family.test_triples
    other = KnowledgeGraph.from_triples(*map(renamed, splits))
    # The additive student loses its rules with constants.
    for own, loss in ((reasoner, 0.03), (kgreason.fit(family, model="g-rcbm", config=quick), 1e-9)):
        assert own.with_graph(other).evaluate().mrr == pytest.approx(own.evaluate().mrr, abs=loss)
    with pytest.raises(InputError, match="no embedding for 48 new entities"):
        kgreason.fit(family, model="complex", config=quick).with_graph(other)


def test_training_facts_are_not_scored_on_another_graph(reasoner, family, held_out, caplog):
    facts = family.named(family.triples)
    moved = reasoner.with_graph(KnowledgeGraph.from_triples(facts[5:], test=facts[:5] + held_out))
    assert moved.evaluate().queries == 2 * len(held_out)
    assert moved.evaluate(facts[:5] + held_out[:1]).queries == 2
    assert "trained on 5 of these facts" in caplog.text


def test_a_relation_keeps_its_types_on_another_graph(quick):
    facts = facts_of("a in b, b in c, x of c")
    graph = KnowledgeGraph.from_triples(facts, types={"a": "town", "x": "town", "c": "land"})
    reasoner = kgreason.fit(graph, rules=rules_of("of(X,Y) :- in(X,A), in(A,Y)."), config=quick)
    moved = reasoner.with_graph(KnowledgeGraph.from_triples(facts[:2]))
    assert [answer.entity for answer in moved.ask("a", "of")] == ["c"]


def test_a_known_fact_is_marked_and_no_new_answer_outscores_it(reasoner, gated, family):
    scores = []
    for fact in family.named(family.triples)[::40]:
        (answer,) = reasoner.ask(*fact)
        assert (answer.known, answer.to_json()["known"]) == (True, True)
        assert answer.probability == reasoner.check([fact])[0].probability
        assert all(answer.score >= new.score and not new.known for new in reasoner.ask(*fact[:2]))
        assert gated.ask(*fact)[0].score == 1
        scores.append(answer.score)
    assert sorted(scores)[len(scores) // 2] > 3
