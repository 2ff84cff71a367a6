from kgreason.cli.proofs import reason_lines
from kgreason.logic import Atom, Proof
from kgreason.pipeline.answers import Answer
from kgreason.pipeline.reasons import Reason, Record


def test_a_pattern_that_never_holds_is_not_given_as_a_cause():
    premise = Proof(Atom("ann", "sister", "bob"), "fact", 1.0)
    proof = Proof(Atom("ann", "father", "bob"), "path", 0.5, children=(premise,))

    def first_line(record):
        answer = Answer("bob", 0.5, 0.001, [proof], reasons=[Reason(proof, record, None)])
        return reason_lines(answer)[0]

    assert first_line(Record(0, 29, False)) == "at best ann ─sister→ bob"
    for record in (Record(1, 29, False), Record(0, 0, False), None):
        assert first_line(record) == "because ann ─sister→ bob"
