"""Facts or body atoms, read as one walk between two terms."""

from collections.abc import Sequence
from typing import NamedTuple

from kgreason.logic.atom import Atom, Term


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
