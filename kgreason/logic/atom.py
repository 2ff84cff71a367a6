"""Terms and binary atoms."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self


class Variable(NamedTuple):
    """Stands for any entity. A plain `str` in its place is the name of one entity."""

    name: str

    def __str__(self) -> str:
        return self.name


Term = str | Variable

_PLAIN_NAME = re.compile(r"[a-z0-9][A-Za-z0-9_]*")


def quote(name: str) -> str:
    """`name` as a Prolog constant: quoted unless it is plain, with control codes escaped."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    escaped = name.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + "".join(c if c.isprintable() else f"\\x{ord(c):x}\\" for c in escaped) + "'"


class Atom(NamedTuple):
    """`relation(head, tail)`, in the direction in which the graph stores it."""

    head: Term
    relation: str
    tail: Term

    @property
    def terms(self) -> tuple[Term, Term]:
        return self.head, self.tail

    def __str__(self) -> str:
        head, tail = (t.name if isinstance(t, Variable) else quote(t) for t in self.terms)
        return f"{quote(self.relation)}({head},{tail})"

    def labelled(self, labels: Mapping[str, str]) -> "Atom":
        """The atom for display: each name that has one of `labels` gives way to it."""
        head, tail = (labels.get(t, t) if isinstance(t, str) else t for t in self.terms)
        return Atom(head, labels.get(self.relation, self.relation), tail)

    def to_pattern(self) -> list[str]:
        """The JSON of an atom in a rule: `?X` is a variable, and `\\?X` the entity named `?X`."""
        head, tail = (
            f"?{t}" if isinstance(t, Variable) else "\\" + t if t.startswith(("?", "\\")) else t
            for t in self.terms
        )
        return [head, self.relation, tail]

    @classmethod
    def from_pattern(cls, pattern: Sequence[str]) -> Self:
        def term(text: str) -> Term:
            return Variable(text[1:]) if text.startswith("?") else text.removeprefix("\\")

        head, relation, tail = pattern
        return cls(term(head), relation, term(tail))
