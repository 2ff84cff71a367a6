"""Checks proofs with none of a model's code: only its facts and the weights that it lists."""

import math
from collections.abc import Callable

from kgreason.logic import FactSet, InvalidProof, Proof, Rule, check_proof
from kgreason.models import LinkPredictor
from kgreason.models.additive import AdditiveStudent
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
        self.model = model
        self.listed: dict[str, dict[Rule, dict[str, float]]] = {}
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
            return self._uses_listed_weights(proof) and _passes(proof, self.counted)
        return self.holds(proof) and _close(self._score(proof), proof.score)

    def _uses_listed_weights(self, proof: Proof) -> bool:
        model, tally = self.model, proof.tally
        if not isinstance(model, AdditiveStudent) or tally is None or proof.rule is None:
            return False
        if (relation := proof.atom.relation) not in self.listed:
            self.listed[relation] = dict(model.learned(model.graph.relation_ids()[relation]))
        own = self.listed[relation].get(proof.rule)
        return own is not None and (
            tally.passage == model.options.passage
            and any(_close(tally.weight, own[side]) for side in ("for tails", "for heads"))
            and any(_close(tally.bonus, bonus) for bonus in (0, own["bonus"]))
        )

    def _score(self, proof: Proof) -> float:
        if proof.kind == "fact":
            return 1.0
        if proof.rule not in self.gates:
            return math.nan
        return self.gates[proof.rule] * self.tnorm([self._score(c) for c in proof.children])


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-3)


def _passes(proof: Proof, facts: FactSet | set) -> bool:
    try:
        check_proof(proof, facts)
    except InvalidProof:
        return False
    return True
