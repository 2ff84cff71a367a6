"""What a rule adds to an additive score, and a slow, plain count of it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kgreason.logic.atom import Atom, Term, Variable
from kgreason.logic.chain import Step, chain_between
from kgreason.logic.rule import Rule

CHAIN_STRENGTH = 30


class Tally(NamedTuple):
    """A rule's points for one answer are `weight · log(1 + strength) + bonus`.

    Attributes:
        strength: the sum over the `groundings`. That of a chain is `CHAIN_STRENGTH`, times
            `passage / n` for each entity on the way that is in `n` facts. That of `r(X,d)` is
            `1 / √n` if `X` has `n` facts `r(X,·)`, and those of a dangling atom add up to 1.
        bonus: 0 unless this is the answer's most reliable chain.
    """

    weight: float
    groundings: int
    strength: float
    passage: float
    bonus: float

    @property
    def points(self) -> float:
        return self.weight * math.log1p(self.strength) + self.bonus

    def __str__(self) -> str:
        ways = "1 grounding" if self.groundings == 1 else f"best of {self.groundings} groundings"
        bonus = f" {self.bonus:+.3f} as the most reliable rule" if self.bonus else ""
        return f"{self.weight:.3f} × log(1 + {self.strength:.3g}){bonus}; {ways}"


class FactSet:
    """Facts by name, in plain dictionaries, for checks that share no code with a model."""

    def __init__(self, facts: Iterable[tuple[Term, str, Term]]) -> None:
        self._next: dict[tuple[Term, str, bool], set[Term]] = defaultdict(set)
        self._degree: Counter[Term] = Counter()
        for head, relation, tail in set(facts):
            self._next[head, relation, False].add(tail)
            self._next[tail, relation, True].add(head)
            self._degree.update((head, tail))

    def __contains__(self, fact: object) -> bool:
        return isinstance(fact, tuple) and fact[2] in self._next.get((fact[0], fact[1], False), ())

    def strength_of(self, rule: Rule, atom: Atom, passage: float) -> tuple[int, float]:
        """The number and the summed strength of the groundings by which `rule` proves `atom`."""
        if rule.distinct:
            steps = chain_between(*rule.head.terms, rule.body) or []
            strengths = [
                CHAIN_STRENGTH * math.prod(passage / self._degree[entity] for entity in inner)
                for inner in self._walks(atom.head, atom.tail, steps)
            ]
            return len(strengths), math.fsum(strengths)
        (premise,), first = rule.body, rule.head.head
        position = isinstance(first, str) or first not in premise.terms
        inverted = premise.head != rule.head.terms[position]
        ends = self._next.get((atom.terms[position], premise.relation, inverted), set())
        if isinstance(end := premise.terms[not inverted], Variable):
            return len(ends), float(bool(ends))
        return (1, len(ends) ** -0.5) if end in ends else (0, 0.0)

    def _walks(self, start: Term, end: Term, steps: list[Step]) -> Iterator[tuple[Term, ...]]:
        """The inner entities of each walk. Searching from both ends keeps hubs affordable."""
        half = (len(steps) + 1) // 2
        ahead = self._extend(start, [step[:2] for step in steps[:half]])
        behind = defaultdict(list)
        for walk in self._extend(end, [(r, not back) for r, back, _ in reversed(steps[half:])]):
            behind[walk[-1]].append(walk[-2::-1])
        for first in ahead:
            for rest in behind[first[-1]]:
                if len(set(walk := first + rest)) == len(walk):
                    yield walk[1:-1]

    def _extend(self, start: Term, steps: list[tuple[str, bool]]) -> list[tuple[Term, ...]]:
        walks: list[tuple[Term, ...]] = [(start,)]
        for step in steps:
            walks = [(*walk, to) for walk in walks for to in self._next.get((walk[-1], *step), ())]
        return walks
