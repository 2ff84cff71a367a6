"""The relations of the generated family graph, and the rules that they obey."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from kgreason.logic import Atom, Rule, Variable

# Each kind of tie, and the relation for a woman and for a man: r(a,b) is "a is the r of b".
RELATIONS = {
    "parent": ("mother", "father"),
    "child": ("daughter", "son"),
    "spouse": ("wife", "husband"),
    "sibling": ("sister", "brother"),
    "parents_sibling": ("aunt", "uncle"),
    "siblings_child": ("niece", "nephew"),
    "grandparent": ("grandmother", "grandfather"),
}
_INVERSE = {
    "parent": "child",
    "child": "parent",
    "spouse": "spouse",
    "sibling": "sibling",
    "parents_sibling": "siblings_child",
    "siblings_child": "parents_sibling",
    "grandparent": "grandchild",
}
# What X is to Y, given what X is to A and A to Y, wherever three different people leave no doubt.
# It holds because people marry once, and only couples have children.
_COMPOSITION = {
    ("spouse", "parent"): "parent",
    ("parent", "sibling"): "parent",
    ("child", "spouse"): "child",
    ("sibling", "child"): "child",
    ("parent", "child"): "spouse",
    ("child", "parent"): "sibling",
    ("sibling", "sibling"): "sibling",
    ("sibling", "parent"): "parents_sibling",
    ("parents_sibling", "sibling"): "parents_sibling",
    ("child", "sibling"): "siblings_child",
    ("sibling", "siblings_child"): "siblings_child",
    ("parent", "parent"): "grandparent",
    ("spouse", "grandparent"): "grandparent",
    ("grandparent", "sibling"): "grandparent",
    ("parent", "parents_sibling"): "grandparent",
}
X, A, Y = map(Variable, "XAY")


class _Step(NamedTuple):
    """A body atom, the tie from its first person to its second, and whom it shows to be male."""

    atom: Atom
    kind: str
    sexes: frozenset[tuple[Variable, bool]]


def planted_rules() -> list[Rule]:
    """Every chain rule of one or two atoms that holds in all generated families, and can fire."""
    chains = [(step.kind, [step]) for step in _steps(X, Y)]
    for first, second in product(_steps(X, A), _steps(A, Y)):
        chains.append((_COMPOSITION.get((first.kind, second.kind), ""), [first, second]))

    rules = []
    for kind, steps in chains:
        sexes = {known for step in steps for known in step.sexes}
        if kind == "spouse":
            sexes |= {(X, not male) for person, male in sexes if person == Y}
        is_male = dict(sexes)
        contradictory = len(is_male) < len(sexes)
        if kind in RELATIONS and X in is_male and not contradictory:
            head = Atom(X, RELATIONS[kind][is_male[X]], Y)
            body = tuple(step.atom for step in steps)
            if body != (head,):
                rules.append(Rule(head, body, weight=1.0, distinct=True))
    return sorted(rules, key=str)


def _steps(start: Variable, end: Variable) -> Iterator[_Step]:
    for (kind, names), male in product(RELATIONS.items(), (False, True)):
        for head, tail, tie in ((start, end, kind), (end, start, _INVERSE[kind])):
            sexes = {(head, male), (tail, not male)} if kind == "spouse" else {(head, male)}
            yield _Step(Atom(head, names[male], tail), tie, frozenset(sexes))
