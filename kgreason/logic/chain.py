"""Facts or body atoms, read as one walk between two terms."""

from collections.abc import Sequence
from typing import NamedTuple

from kgreason.logic.atom import Atom, Term, Variable
from kgreason.logic.rule import Rule


class Step(NamedTuple):
    """Reaches `to` by `relation`, from its tail to its head if it is `inverted`."""

    relation: str
    inverted: bool
    to: Term


def walk_from(start: Term, atoms: Sequence[Atom]) -> list[Step] | None:
    """The steps of `atoms` in their order, if each begins where the last one ended."""
    steps: list[Step] = []
    for head, relation, tail in atoms:
        if start not in (head, tail):
            return None
        steps.append(Step(relation, start != head, start := tail if start == head else head))
    return steps


def chain_between(start: Term, end: Term, atoms: Sequence[Atom]) -> list[Step] | None:
    """A walk from `start` to `end` over all of `atoms`, in any order, if there is one."""
    for order in (atoms, atoms[::-1]):
        if (steps := walk_from(start, order)) and steps[-1].to == end:
            return steps
    # Out of order, only a walk with no choice in it is recognised.
    left, ordered, here = list(atoms), [], start
    while len(onward := [atom for atom in left if here in atom.terms]) == 1:
        left.remove(atom := onward[0])
        ordered.append(atom)
        here = atom.tail if here == atom.head else atom.head
    return walk_from(start, ordered) if ordered and not left and here == end else None


def body_path(rule: Rule) -> tuple[Term, list[Step]]:
    """A variable of the head, and the body as a walk from it; no steps if the body is no walk."""
    terms = [term for atom in rule.body for term in atom.terms]
    start = next((t for t in rule.head.terms if isinstance(t, Variable) and t in terms), "")
    walks = (chain_between(start, end, rule.body) for end in (rule.head.tail, *terms[::-1]))
    return start, next(filter(None, walks), [])
