import copy

import pandas as pd
import pytest

import kgreason
from kgreason import InputError
from kgreason.logic import FactSet, check_proof


def facts_of(reasoner, part="triples"):
    return set(reasoner.evidence.named(getattr(reasoner.evidence, part)))


def sheet(**decided):
    rows = [(*fact, decision) for decision, facts in decided.items() for fact in facts]
    return pd.DataFrame(rows, columns=["head", "relation", "tail", "decision"])


@pytest.fixture
def own(reasoner):
    return copy.copy(reasoner)


@pytest.fixture(scope="module")
def best(reasoner):
    return reasoner.suggest(top=6, progress=False)


@pytest.fixture(scope="module")
def known(family):
    return family.named(family.triples[::50])


@pytest.fixture
def curated(own, best, known, tmp_path):
    """A folder with a decision of each kind."""
    own.review(sheet(accept=[best[0].fact], reject=[best[1].fact, known[0]]), by="Ann")
    own.remove([known[1]])
    own.add([("baby", "friend", known[2][0])])
    own.strike([best[2].proofs[0].rule])
    schema = tmp_path / "schema.toml"
    schema.write_text("[relations.friend]\none_tail = true")
    own.correct_schema(schema)
    own.save(tmp_path / "model")
    return tmp_path / "model"


def test_check_and_predict_give_a_suggestion_its_own_probability(reasoner, best):
    for suggestion, claim in zip(best, reasoner.check(best), strict=True):
        head, relation, tail = suggestion.fact
        (one,) = reasoner.ask(head, relation, tail)
        backwards = {x.entity: x for x in reasoner.ask(None, relation, tail, top=99)}
        found = claim.probability, one.probability, backwards[head].probability
        assert found == pytest.approx([suggestion.probability] * 3)
        assert (claim.fact, claim.known) == (suggestion.fact, False)


def test_check_answers_every_row_in_order(reasoner, family):
    facts = family.named(family.triples)
    mother, _, child = real = next(fact for fact in facts if fact[1] == "mother")
    other = next(h for h, r, _ in facts if r == "mother" and h != mother)
    rows = [real, ("nobody", "mother", child), (other, "mother", child), real]
    true, unknown, false, again = found = reasoner.check(rows)
    assert [claim.fact for claim in found] == rows
    assert true == again
    assert [claim.known for claim in found] == [True, False, False, True]
    assert (unknown.probability, "nobody" in unknown.error) == (None, True)
    assert false.conflicts == [real]
    assert false.probability < 0.5 < true.probability
    assert reasoner.check([]) == []


def test_held_out_facts_are_not_suggested(reasoner):
    held_out = facts_of(reasoner, "valid_triples") | facts_of(reasoner, "test_triples")
    assert held_out.isdisjoint(x.fact for x in reasoner.suggest(top=200, proofs=0, progress=False))


def test_a_rejected_fact_is_never_offered_again(own, best, known):
    head, relation, tail = fact = best[0].fact
    assert own.review(sheet(reject=[fact, known[0]])) == {"rejected": 2}
    assert known[0] not in facts_of(own)
    assert {fact, known[0]}.isdisjoint(x.fact for x in own.suggest(top=200, progress=False))
    assert tail not in [x.entity for x in own.ask(head, relation, top=99, fallback=True)]
    assert [x.probability for x in own.check([fact, known[0]])] == [0, 0]
    assert own.review(sheet(reject=[fact])) == {}
    assert own.review(sheet(accept=[fact])) == {"accepted": 1}
    assert fact in facts_of(own) - facts_of(own, "false_triples")


def test_a_confirmed_fact_leaves_the_audit(own):
    first, *rest = (x.fact for x in own.audit(top=4, progress=False))
    assert own.review(sheet(accept=[first])) == {"confirmed": 1}
    assert [x.fact for x in own.audit(top=3, progress=False)] == rest
    assert [x.action for x in own.origins([first])] == ["read", "confirmed"]


def test_a_removed_fact_proves_nothing_and_is_not_false(own, best):
    premise = tuple(best[0].proofs[0].children[0].atom)
    assert own.remove([premise, best[0].fact]) == 1
    facts = FactSet(facts_of(own))
    for proof in own.check(best[:1], proofs=99)[0].proofs:
        check_proof(proof, facts)
    (claim,) = own.check([premise])
    assert not claim.known
    assert claim.probability > 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"accept": [0], "reject": [0]}, "the other way"),
        ({"accept": [0], "maybe": [1]}, "'maybe' is unclear"),
        ({"accept": [0, None]}, "unknown entity 'nobody'"),
    ],
)
def test_a_faulty_sheet_changes_nothing(own, best, reasoner, rows, message):
    stranger = ("nobody", *best[0].fact[1:])
    decided = {k: [stranger if i is None else best[i].fact for i in v] for k, v in rows.items()}
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        own.review(sheet(**decided))
    assert (facts_of(own), own.origins()) == (facts_of(reasoner), [])


def test_a_list_is_no_sheet_and_a_sheet_no_list_to_remove(own, best, known):
    with pytest.raises(InputError, match="no column called 'decision'"):
        own.review(best.to_frame())
    with pytest.raises(InputError, match="a sheet for review"):
        own.remove(sheet(accept=known))


@pytest.mark.parametrize(
    ("decisions", "taken"),
    [(["", "", ""], [0, 1, 2]), (["Reject", "", ""], [1, 2]), (["reject", "ACCEPT", ""], [1])],
)
def test_add_takes_no_rejected_row(own, reasoner, best, decisions, taken):
    assert own.add(best[:3].to_frame().assign(decision=decisions)) == len(taken)
    assert facts_of(own) - facts_of(reasoner) == {best[i].fact for i in taken}
    assert own.add(sheet(reject=[best[4].fact])) == 0


def test_results_are_plain_frames_and_go_back_into_add(own, reasoner, best):
    answers = reasoner.ask(None, *best[0].fact[1:], top=1)
    for found in (best, answers, reasoner.audit(top=3, progress=False), reasoner.check(best)):
        frame = found.to_frame()
        assert list(frame.iloc[:, :3].itertuples(index=False)) == [x.fact for x in found]
        assert frame["probability"].tolist() == [x.probability for x in found]
        assert frame.map(pd.api.types.is_scalar).all(axis=None)
    assert list(best[:0].to_frame())[:3] == ["head", "relation", "tail"]
    assert own.add(best[:2]) + own.add(best[:3].to_frame()) == 3


def test_labels_can_come_after_the_fit(own, best, tmp_path):
    head, relation, tail = best[0].fact
    assert own.label({head: "Her Majesty"}) == 1
    own.save(tmp_path)
    (claim,) = kgreason.load(tmp_path).check([("Her Majesty", relation, tail)])
    assert (claim.fact, claim.shown[0]) == (best[0].fact, "Her Majesty")
    with pytest.raises(InputError, match="'nobody' is no name"):
        own.label({"nobody": "x"})


def test_every_decision_survives_a_refit(curated, own, best, known, quick):
    kgreason.fit(curated, out=curated, config=quick)
    after = kgreason.load(curated)
    assert facts_of(after) == facts_of(own)
    assert facts_of(after, "false_triples") == {best[1].fact, known[0]}
    assert (after.origins(), after.struck) == (own.origins(), own.struck)
    assert str(own.struck[0]) not in {str(rule) for rule, _ in after.rules()}
    assert '[relations."friend"]\none_tail = true' in after.schema()
    (accepted,) = after.origins([best[0].fact])
    assert (accepted.action, accepted.by) == ("accepted", "Ann")
    assert accepted.probability == pytest.approx(best[0].probability)
    assert accepted.proof == best[0].proofs[0].to_json()


def test_no_save_undoes_a_decision(reasoner, best, known, tmp_path):
    (schema := tmp_path / "schema.toml").write_text("[relations.friend]\none_tail = true")
    decisions = {
        "1 removed or false facts": [
            lambda own: own.remove(known[:1]),
            lambda own: own.review(sheet(reject=[best[0].fact])),
        ],
        "1 struck rules": [lambda own: own.strike([best[0].proofs[0].rule])],
        "corrections to its schema": [lambda own: own.correct_schema(schema)],
    }
    for message, ways in decisions.items():
        for decide in ways:
            reasoner.save(tmp_path, force=True)
            with kgreason.editing(tmp_path) as own:
                decide(own)
            with pytest.raises(InputError, match=message):
                reasoner.save(tmp_path)


def test_a_fit_of_the_file_keeps_what_was_taken_out(own, family, best, known, quick, tmp_path):
    own.review(sheet(reject=[best[0].fact, known[0]]))
    own.remove(known[1:2])
    own.strike([best[2].proofs[0].rule])
    own.save(tmp_path)
    again = kgreason.fit(family, out=tmp_path, config=quick, teacher="none")
    for part in ("triples", "false_triples"):
        assert facts_of(again, part) == facts_of(own, part)
    assert (again.origins(), again.struck) == (own.origins(), own.struck)
    fresh = kgreason.fit(family, out=tmp_path, config=quick, teacher="none", force=True)
    assert (fresh.origins(), fresh.struck, fresh.evidence.num_edges) == ([], [], family.num_edges)


def test_a_refit_repeats_the_model_the_settings_and_the_given_rules(gated, family, quick, tmp_path):
    rules = [rule for rule, _ in gated.rules()[:3]]
    kgreason.fit(family, model="c-rcbm", rules=rules, config=quick, out=tmp_path)
    again = kgreason.fit(tmp_path, out=tmp_path)
    assert (again.name, again.model.rules, again.teacher.options.dim) == ("c-rcbm", rules, 16)
    kgreason.fit(tmp_path, out=tmp_path, model="distmult", config=quick)
    assert len(kgreason.fit(tmp_path, config=quick, teacher="none").rules()) == 3
    assert len(kgreason.fit(tmp_path, config=quick, teacher="none", rules="mined").rules()) > 3


def test_negatives_are_false_and_only_marked_rows_if_any_are(family, best, known, quick):
    false = [x.fact for x in best[:2]]
    labelled = [*((*fact, -1) for fact in false), (*known[0], 1)]
    for negatives in (false, labelled):
        fitted = kgreason.fit(family, negatives=negatives, config=quick, teacher="none")
        assert facts_of(fitted, "false_triples") == set(false)
    assert [x.action for x in fitted.origins([false[0], known[0]])] == ["denied", "read"]
    with pytest.raises(InputError, match="all of the negatives have a name that the graph lacks"):
        kgreason.fit(family, negatives=[(head, tail, relation) for head, relation, tail in false])
