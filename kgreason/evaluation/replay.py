"""Whether the proofs of an answer hold, and account for the score by which it is ranked."""

import math
from bisect import bisect_left

from kgreason.logic import FactSet, InvalidProof, Proof, check_proof
from kgreason.models import LinkPredictor

# Just above the thousandth of a score by which a student breaks ties.
_TOLERANCE = 1.1e-3


class Replay:
    """Checks proofs against the evidence of `model`, in plain Python."""

    def __init__(self, model: LinkPredictor) -> None:
        facts = model.graph.named(model.graph.triples)
        self.model, self.facts, self.counted = model, set(facts), FactSet(facts)

    def holds(self, proof: Proof) -> bool:
        """Whether each leaf is a fact and each step follows."""
        return _passes(proof, self.facts)

    def reproduces(self, proofs: list[Proof], rel: int, score: float, recount: int) -> bool:
        """Whether an answer's `score` follows from its `proofs` and the model's listed weights.

        Args:
            rel: the relation of the query.
            recount: so many of the first proofs are checked against the facts too.
        """
        return (
            all(_close(self.model.replay(proof, rel), proof.score) for proof in proofs)
            and all(_passes(proof, self.counted) for proof in proofs[:recount])
            and self._account_for(proofs, score)
        )

    def size(self, proofs: list[Proof], score: float) -> int | None:
        """How many of an answer's `proofs` give 90% of what all those in its favour give.

        None if they do not account for its `score`.
        """
        if not self._account_for(proofs, score):
            return None
        points = sorted((max(proof.score, 0) for proof in proofs), reverse=True)
        total = self.model.score_of_proofs
        enough = 0.9 * total(points)
        return 1 + bisect_left(range(len(points)), enough, key=lambda n: total(points[: n + 1]))

    def _account_for(self, proofs: list[Proof], score: float) -> bool:
        context = sum(proof.context.score for proof in proofs if proof.context)
        return _close(self.model.score_of_proofs([p.score for p in proofs]) + context, score)


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_TOLERANCE)


def _passes(proof: Proof, facts: FactSet | set) -> bool:
    try:
        check_proof(proof, facts)
    except InvalidProof:
        return False
    return True
