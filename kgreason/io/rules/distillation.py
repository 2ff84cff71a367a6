"""The distillation paper's form: `r0:0.75:brother(a,h), mother(b,h) -> son(a,b)`."""

import re
from collections.abc import Iterator

from kgreason.errors import InputError
from kgreason.io.rules.syntax import number, parse_lines, split_atoms
from kgreason.io.text import clean_name, excerpt
from kgreason.logic import Atom, Rule, Variable

SIGNATURE = re.compile(r"""^ *[^\s:'"%(]+ *:[^:'"(\n]+:.*->""", re.MULTILINE)

_RULE = re.compile(r"[^:]+:([^:]+):(.*?)->(.+?)\.?")
_ATOM = re.compile(r"([^()]+)\(\s*(\w+)\s*,\s*(\w+)\s*\)")


def parse(text: str, source: str) -> Iterator[Rule]:
    return parse_lines(text, source, _rule)


def _rule(line: str) -> Rule:
    if not (found := _RULE.fullmatch(line)):
        raise InputError(f"expected 'name:weight:body -> head', found {excerpt(line)}")
    weight, body, head = found.groups()
    return Rule(_atom(head.strip()), tuple(map(_atom, split_atoms(body))), number(weight))


def _atom(text: str) -> Atom:
    if not (found := _ATOM.fullmatch(text)):
        raise InputError(f"expected an atom such as 'relation(x,y)', found {excerpt(text)}")
    relation, head, tail = found.groups()
    return Atom(Variable(head), clean_name(relation), Variable(tail))
