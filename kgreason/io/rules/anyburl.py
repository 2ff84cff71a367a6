"""AnyBURL's form: `predictions⇥correct⇥confidence⇥q(X,Y) <= r(X,A), s(A,Y)`."""

import re
from collections.abc import Iterator

from kgreason.errors import InputError
from kgreason.io.rules.syntax import number, parse_lines, split_atoms
from kgreason.io.text import clean_name, excerpt
from kgreason.logic import Atom, Rule, Term, Variable

SIGNATURE = re.compile(r"^ *\d+[ \t]+\d+[ \t].*<=", re.MULTILINE)

# AnyBURL stores a loop r(a,a) as r(a,me_myself_i) and r(me_myself_i,a).
_SELF = "me_myself_i"
_RULE = re.compile(r"\d+\s+\d+\s+(\S+)\s+([^\t]+?\))\s*<=(.*)")
# Constants are not quoted and may hold commas, so a variable shows where to split, if it can.
_ATOMS = [
    re.compile(rf"(.+?)\(\s*({head})\s*,\s*({tail})\s*\)")
    for head, tail in ((f"[A-Z]|{_SELF}", r"\S.*"), (r"\S.*", f"[A-Z]|{_SELF}"), (r"[^,\s]+",) * 2)
]


def parse(text: str, source: str) -> Iterator[Rule]:
    return parse_lines(text, source, _rule)


def _rule(line: str) -> Rule:
    if not (found := _RULE.fullmatch(line)):
        raise InputError(f"expected two counts, a confidence and a rule, found {excerpt(line)}")
    confidence, head, body = found.groups()
    atoms = tuple(map(_atom, split_atoms(body)))
    return Rule(_atom(head), atoms, number(confidence), distinct=True)


def _atom(text: str) -> Atom:
    # With no closing bracket, the patterns would try every split before they fail.
    matches = (pattern.fullmatch(text) for pattern in _ATOMS if text.endswith(")"))
    found = next(filter(None, matches), None)
    # An atom inside a name is a sign of a lost comma or bracket.
    if not found or re.search(r"\([A-Z],|,[A-Z]\)", "\n".join(found.groups())):
        raise InputError(f"expected an atom such as 'relation(X,Y)', found {excerpt(text)}")
    relation, head, tail = map(clean_name, found.groups())
    if _SELF in (head, tail):
        head = tail = tail if head == _SELF else head
    return Atom(_term(head), relation, _term(tail))


def _term(name: str) -> Term:
    return Variable(name) if re.fullmatch("[A-Z]", name) else name
