"""What a rule adds to an additive score, and a slow, plain count of it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kgreason.logic.atom import Atom, Term
from kgreason.logic.chain import Step, body_path
from kgreason.logic.rule import Rule

CHAIN_STRENGTH = 30


class Tally(NamedTuple):
    """A rule's points for one answer are `weight · log(1 + strength) + bonus`.

    Attributes:
        strength: the sum over the `groundings`. Each starts with `CHAIN_STRENGTH` in a chain, and
            else with `1 / √n`, if `X` has `n` facts of the first relation. Each entity on the way
            that is in `n` facts multiplies it by `passage / n`. Those of a body that ends in a
            dangling variable add up to 1.
        bonus: 0 unless this is the answer's most reliable chain.
        sampled: there were too many groundings, so only a sample of them is counted.
    """

    weight: float
    groundings: int
    strength: float
    passage: float
    bonus: float
    sampled: bool = False

    @property
    def points(self) -> float:
        return self.weight * math.log1p(self.strength) + self.bonus

    def __str__(self) -> str:
        ways = "1 grounding" if self.groundings == 1 else f"best of {self.groundings} groundings"
        bonus = f" {self.bonus:+.3f} as the most reliable rule" if self.bonus else ""
        sample = " in a sample" * self.sampled
        return f"{self.weight:.3f} × log(1 + {self.strength:.3g}){bonus}; {ways}{sample}"

    def to_json(self) -> dict[str, Any]:
        return {key: x for key, x in self._asdict().items() if key != "sampled" or x}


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
        own, steps = body_path(rule)
        bound = dict(zip(rule.head.terms, atom.terms, strict=True))
        bound |= {name: name for name in rule.constants}
        start, end, path = bound[own], bound.get(steps[-1].to), [step[:2] for step in steps]
        walks = self._extend(start, path) if end is None else list(self._walks(start, end, steps))
        if rule.distinct:
            others = [name for term, name in bound.items() if term not in (own, steps[-1].to)]
            size = len({own, *(step.to for step in steps), *bound})
            walks = [walk for walk in walks if len({*walk, *others}) == size]
        if end is None or not walks:
            return len(walks), float(bool(walks))
        is_chain = not rule.constants and len(bound) == 2
        first = CHAIN_STRENGTH if is_chain else len(self._next[start, *path[0]]) ** -0.5
        shares = (math.prod(passage / self._degree[e] for e in walk[1:-1]) for walk in walks)
        return len(walks), first * math.fsum(shares)

    def _walks(self, start: Term, end: Term, steps: list[Step]) -> Iterator[tuple[Term, ...]]:
        """The entities of each walk. Searching from both ends keeps hubs affordable."""
        half = (len(steps) + 1) // 2
        ahead = self._extend(start, [step[:2] for step in steps[:half]])
        behind = defaultdict(list)
        for walk in self._extend(end, [(r, not back) for r, back, _ in reversed(steps[half:])]):
            behind[walk[-1]].append(walk[-2::-1])
        return (first + rest for first in ahead for rest in behind[first[-1]])

    def _extend(self, start: Term, steps: list[tuple[str, bool]]) -> list[tuple[Term, ...]]:
        walks: list[tuple[Term, ...]] = [(start,)]
        for step in steps:
            walks = [(*walk, to) for walk in walks for to in self._next.get((walk[-1], *step), ())]
        return walks
