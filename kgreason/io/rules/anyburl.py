"""AnyBURL's form: `predictions⇥correct⇥confidence⇥q(X,Y) <= r(X,A), s(A,Y)`."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kgreason.errors import InputError
from kgreason.io.limits import MAX_RULE_LINE
from kgreason.io.rules.syntax import number, parse_lines, record, split_atoms
from kgreason.io.text import clean_name, excerpt
from kgreason.logic import Atom, Rule, Term, Variable, chain_between

SIGNATURE = re.compile(r"^ *\d+[ \t]+\d+[ \t].*<=", re.MULTILINE)

# AnyBURL stores a loop r(a,a) as r(a,me_myself_i) and r(me_myself_i,a).
_SELF = "me_myself_i"
_RULE = re.compile(r"\d+\s+\d+\s+(\S+)\s+([^\t]+?\))\s*<=(.*)")
_RELATION = r"[^(]+(?:\([^(),]*\)[^(),]*)*"
# Constants are not quoted and may hold commas, so a variable shows where to split, if it can.
_ATOMS = [
    re.compile(rf"({_RELATION})\(\s*({head})\s*,\s*({tail})\s*\)")
    for head, tail in ((f"[A-Z]|{_SELF}", r"\S.*"), (r"\S.*", f"[A-Z]|{_SELF}"), (r"[^,\s]+",) * 2)
]
_INNER_ATOM = re.compile(r"^[A-Z][,)]\s*\S*\(|,[A-Z]\)[\s;]|, \S+\([A-Z],")

# PyClause takes any part of this text for a variable.
_VARIABLES = "XABCDEFGHIJKLMNOPQRSTUVWY"
_SEPARATOR = re.compile(rf", |,$|<=|{_SELF}")
_NOMINAL_CASES = 1_000


class Unwritable(ValueError):
    """Why AnyBURL's form cannot hold a rule."""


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
    if not found or any(map(_INNER_ATOM.search, found.groups())):
        raise InputError(f"expected an atom such as 'relation(X,Y)', found {excerpt(text)}")
    relation, head, tail = map(clean_name, found.groups())
    if _SELF in (head, tail):
        head = tail = tail if head == _SELF else head
    return Atom(_term(head), relation, _term(tail))


def _term(name: str) -> Term:
    return Variable(name) if re.fullmatch("[A-Z]", name) else name


def format_rule(rule: Rule) -> str:
    """The line that AnyBURL would write for `rule`, or else raises `Unwritable`."""
    head, *body = atoms = _as_path(rule)
    # PyClause takes a rule's confidence from its counts alone.
    weight = 1 if rule.weight is None else rule.weight
    right, cases = record(rule) or (round(weight * _NOMINAL_CASES), _NOMINAL_CASES)
    first, *rest = ("{1}({0},{2})".format(*atom) for atom in atoms)
    line = f"{cases}\t{right}\t{right / cases}\t{first} <= {', '.join(rest)}"
    if len(line) <= MAX_RULE_LINE and all(_is_plain(atom, head) for atom in atoms):
        with suppress(InputError):
            if (read := _rule(line)).head == head and read.body == tuple(body):
                return line
    raise Unwritable("a name that it has no way to quote")


def _as_path(rule: Rule) -> list[Atom]:
    """The head, then the body as a path from the head's variable, with AnyBURL's letters."""
    head, relation, tail = rule.head
    start, other = (head, tail) if isinstance(head, Variable) else (tail, head)
    letters: dict[Term, Term] = {other: Variable("Y")} if isinstance(other, Variable) else {}
    letters[start] = Variable("X" if start == head else "Y")
    is_closed, is_loop = len(letters) == 2, head == tail
    if isinstance(start, Variable) and not (is_loop and len(rule.body) != 1):
        if not rule.body and not is_closed:
            return [Atom(letters.get(head, head), relation, letters.get(tail, tail))]
        for end in [other] if is_closed else rule.terms:
            steps = chain_between(start, end, rule.body) or []
            stops = [start, *(step.to for step in steps)]
            if steps and len(set(stops)) == len(stops) and not set(stops[:-1]) & {*rule.constants}:
                free = [s for s in stops if isinstance(s, Variable) and s not in letters]
                letters |= zip(free, map(Variable, _VARIABLES[1:]), strict=False)
                path = [
                    Atom(to, own, here) if inverted else Atom(here, own, to)
                    for here, (own, inverted, to) in zip(stops, steps, strict=False)
                ]
                return [
                    Atom(letters.get(h, h), r, letters.get(t, t)) for h, r, t in (rule.head, *path)
                ]
    raise Unwritable("a body that is no path from the head")


def _is_plain(atom: Atom, head: Atom) -> bool:
    """Whether PyClause's parser, which knows no quotes, gets the names of `atom` back."""
    constants = [term for term in atom.terms if isinstance(term, str)]
    return not (
        "(" in atom.relation
        or any(_SEPARATOR.search(n) or not n.isprintable() for n in (atom.relation, *constants))
        or any(len(name) < 2 or name in _VARIABLES for name in constants)
        # It tells a variable by its length beside a comma, and in a loop rule by its first letter.
        or (isinstance(atom.tail, str) and atom.tail[-2] == ",")
        or (isinstance(atom.head, str) and atom.head[0] == "X" and head.head == head.tail)
    )
