"""Checks proofs with none of a model's code: only its facts and the weights that it lists."""

import math
from collections.abc import Callable

from kgreason.logic import FactSet, InvalidProof, Proof, Rule, check_proof
from kgreason.models import LinkPredictor
from kgreason.models.students import Student
from kgreason.nn import GatedConv

_TNORMS: dict[str, Callable[[list[float]], float]] = {
    "godel": min,
    "product": math.prod,
    "lukasiewicz": lambda truths: max(sum(truths) - len(truths) + 1, 0),
}


class Replay:
    """Replays proofs against the evidence of `model`."""

    def __init__(self, model: LinkPredictor) -> None:
        facts = model.graph.named(model.graph.triples)
        self.facts, self.counted = set(facts), FactSet(facts)
        self.gates: dict[Rule, float] = {}
        if isinstance(model, Student) and type(model.layer) is GatedConv:
            self.gates = dict(zip(model.rules, model.layer.learned()["gate"].tolist(), strict=True))
            self.tnorm = _TNORMS[model.options.tnorm]

    def holds(self, proof: Proof) -> bool:
        """Whether each leaf is a fact and each step follows."""
        return _passes(proof, self.facts)

    def scores_alike(self, proof: Proof) -> bool:
        """Whether the proof's score can be worked out again. One from embeddings cannot."""
        if proof.tally is not None:
            return _passes(proof, self.counted)
        return self.holds(proof) and math.isclose(self._score(proof), proof.score, rel_tol=1e-3)

    def _score(self, proof: Proof) -> float:
        if proof.kind == "fact":
            return 1.0
        if proof.rule not in self.gates:
            return math.nan
        return self.gates[proof.rule] * self.tnorm([self._score(c) for c in proof.children])


def _passes(proof: Proof, facts: FactSet | set) -> bool:
    try:
        check_proof(proof, facts)
    except InvalidProof:
        return False
    return True
