"""Checks a proof against the facts, knowing nothing of the model that made it."""

import math
from collections.abc import Container

from kgreason.logic.atom import Term, Variable
from kgreason.logic.chain import walk_from
from kgreason.logic.proof import Proof
from kgreason.logic.tally import FactSet


class InvalidProof(ValueError):
    """A step of a proof does not hold."""


def check_proof(
    proof: Proof, facts: Container[tuple[Term, str, Term]], *, allow_assumed: bool = False
) -> None:
    """Raises `InvalidProof` unless each leaf is in `facts` and each step follows.

    If `facts` is a `FactSet`, the points of an additive proof are counted again from it too.
    """
    if proof.context is not None:
        check_proof(proof.context, facts)
    for step in proof.walk():
        if step.kind == "rule":
            _check_rule_step(step)
            if isinstance(facts, FactSet):
                _check_points(step, facts)
        elif step.kind == "path":
            _check_path(step)
        elif step.children:
            raise InvalidProof(f"{step.atom} is a leaf, but has children")
        elif step.kind == "fact" and step.atom not in facts:
            raise InvalidProof(f"{step.atom} is not a fact")
        elif step.kind == "assumed" and not allow_assumed:
            raise InvalidProof(f"{step.atom} is only assumed")


def _check_rule_step(step: Proof) -> None:
    rule = step.rule
    if rule is None or not step.children or len(step.children) != len(rule.body):
        raise InvalidProof(f"{step.atom} needs a rule, and one child for each of its body atoms")
    if any(below.atom == step.atom for child in step.children for below in child.walk()):
        raise InvalidProof(f"{step.atom} is used in its own proof")
    binding: dict[Term, Term] = {name: name for name in rule.constants}
    atoms = (step.atom, *(child.atom for child in step.children))
    for pattern, atom in zip((rule.head, *rule.body), atoms, strict=True):
        if pattern.relation != atom.relation or any(
            isinstance(entity, Variable) or binding.setdefault(term, entity) != entity
            for term, entity in zip(pattern.terms, atom.terms, strict=True)
        ):
            raise InvalidProof(f"{atom} does not match {pattern} in {rule}")
    if rule.distinct and len(set(binding.values())) < len(binding):
        raise InvalidProof(f"{step.atom} binds one entity to two terms of {rule}")


def _check_points(step: Proof, facts: FactSet) -> None:
    if step.rule is None or step.tally is None:
        return
    count, strength = facts.strength_of(step.rule, step.atom, step.tally.passage)
    if step.tally.sampled:  # A sample has no more than the whole.
        count, strength = min(count, step.tally.groundings), min(strength, step.tally.strength)
    points = step.tally._replace(strength=strength).points
    if count != step.tally.groundings or not math.isclose(points, step.score, rel_tol=1e-3):
        raise InvalidProof(f"{step.rule} gives {step.atom} {points:.4f} points in {count} ways")


def _check_path(step: Proof) -> None:
    if not step.children or any(child.kind != "fact" for child in step.children):
        raise InvalidProof(f"the path of {step.atom} must consist of facts")
    facts = [child.atom for child in step.children]
    for start, goal in (step.atom.terms, step.atom.terms[::-1]):
        if (walk := walk_from(start, facts)) and walk[-1].to == goal:
            return
    raise InvalidProof(f"the path of {step.atom} does not join its two entities")
