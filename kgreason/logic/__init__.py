"""Atoms, rules and proofs, by name and in plain Python."""

from kgreason.logic.atom import Atom, Term, Variable, quote
from kgreason.logic.chain import Step, chain_between, walk_from
from kgreason.logic.checker import InvalidProof, check_proof
from kgreason.logic.proof import Consistency, Proof
from kgreason.logic.rule import MAX_BODY_ATOMS, Measures, Rule
from kgreason.logic.tally import CHAIN_STRENGTH, FactSet, Tally

__all__ = [
    "CHAIN_STRENGTH",
    "MAX_BODY_ATOMS",
    "Atom",
    "Consistency",
    "FactSet",
    "InvalidProof",
    "Measures",
    "Proof",
    "Rule",
    "Step",
    "Tally",
    "Term",
    "Variable",
    "chain_between",
    "check_proof",
    "quote",
    "walk_from",
]
