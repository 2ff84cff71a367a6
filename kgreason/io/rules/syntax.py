"""What the forms of rule files have in common."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from kgreason.errors import InputError
from kgreason.io.limits import MAX_RULE_LINE, check_lines
from kgreason.io.text import error_at, excerpt, filled_lines
from kgreason.logic import MAX_BODY_ATOMS, Atom, Rule, Term, Variable

_NUMBER = r"[-+]?(?:(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|infinity|inf))"
_PROLOG_VARIABLE = re.compile(r"[A-Z]\w*|_\w+", re.ASCII)


def number(text: str) -> float:
    """`text` as a number, with a decimal point or a decimal comma."""
    if not re.fullmatch(_NUMBER, text.strip()):
        raise InputError(f"expected a number, found {excerpt(text)}")
    return float(text.replace(",", "."))


def record(rule: Rule) -> tuple[int, int] | None:
    """In how many cases `rule` is right, and of how many, if its measures tell."""
    if rule.measures and rule.measures.support and rule.measures.std_confidence:
        return rule.measures.support, round(rule.measures.support / rule.measures.std_confidence)
    return None


def check_length(rule: Rule) -> Rule:
    if len(rule.body) > MAX_BODY_ATOMS:
        raise InputError(f"the body has {len(rule.body)} atoms, and the limit is {MAX_BODY_ATOMS}")
    return rule


def parse_lines(text: str, source: str, parse: Callable[[str], Rule | None]) -> Iterator[Rule]:
    """Applies `parse` to each line that is no comment, and adds the place to its errors."""
    check_lines(text, source, MAX_RULE_LINE)
    for line_number, line in filled_lines(text):
        if line.lstrip().startswith(("#", "%")):
            continue
        try:
            if rule := parse(line.strip()):
                yield check_length(with_prolog_variables(rule))
        except InputError as error:
            raise error_at(source, line_number, str(error)) from None


def split_atoms(text: str) -> list[str]:
    """Splits `r(a,b), s(b,c)` between its atoms. Names may hold commas and brackets."""
    atoms: list[list[str]] = []
    depth, closed = 0, True
    for piece in text.split(",") if text.strip() else ():
        if not atoms or (closed and "(" in piece):
            atoms.append([])
            depth = 0
        atoms[-1].append(piece)
        depth += piece.count("(") - piece.count(")")
        closed = depth <= 0 and len(atoms[-1]) > 1 and piece.rstrip().endswith(")")
    return [",".join(pieces).strip() for pieces in atoms]


def with_prolog_variables(rule: Rule) -> Rule:
    """Renames each variable that would not print as one: `x` becomes `X`, if that is free."""
    variables = [term for term in rule.terms if isinstance(term, Variable)]
    taken = {variable.name for variable in variables}
    renamed: dict[Term, Term] = {}
    for variable in variables:
        if _PROLOG_VARIABLE.fullmatch(variable.name):
            continue
        name = variable.name.capitalize()
        name = name if _PROLOG_VARIABLE.fullmatch(name) else "V"
        while name in taken:
            name += "_"
        taken.add(name)
        renamed[variable] = Variable(name)
    if not renamed:
        return rule
    head, *body = (
        Atom(renamed.get(h, h), relation, renamed.get(t, t))
        for h, relation, t in (rule.head, *rule.body)
    )
    return replace(rule, head=head, body=tuple(body))
