"""Our own form: `0.94 :: aunt(X,Y) :- sister(X,A), parent(A,Y).`"""

import re
from collections.abc import Iterator
from itertools import count

from kgreason.errors import InputError
from kgreason.io.prolog import Scanner
from kgreason.io.rules.syntax import check_length, number, with_prolog_variables
from kgreason.logic import MAX_BODY_ATOMS, Atom, Rule, Term, Variable

_WEIGHT = re.compile(r"""([^\s:()'"%]*)\s*::""")
_DIRECTIVE = re.compile(r"distinct_variables\s*\(\s*(true|false)\s*\)\s*\.")


def parse(text: str, source: str) -> Iterator[Rule]:
    scanner = Scanner(text, source)
    distinct = False
    while not scanner.at_end:
        if not scanner.accept(":-"):
            yield _rule(scanner, distinct)
        elif directive := scanner.match(_DIRECTIVE):
            distinct = directive[1] == "true"
        else:
            raise scanner.error("expected ':- distinct_variables(true).' or the same with false")


def _rule(scanner: Scanner, distinct: bool) -> Rule:
    anonymous = count()

    def term(name: str) -> Term:
        if name == "_":  # No file can hold this name, so it clashes with none until it is renamed.
            return Variable(f" {next(anonymous)}")
        return Variable(name) if name[0].isupper() or name[0] == "_" else name

    weight = scanner.match(_WEIGHT)
    head = scanner.atom(term)
    body: list[Atom] = []
    while scanner.accept("," if body else ":-"):
        if len(body) > MAX_BODY_ATOMS:
            raise scanner.error(
                f"the body has over {len(body)} atoms; the limit is {MAX_BODY_ATOMS}"
            )
        body.append(scanner.atom(term))
    scanner.expect(".", "at the end of the rule")
    try:
        rule = Rule(head, tuple(body), number(weight[1]) if weight else None, distinct)
        return check_length(with_prolog_variables(rule))
    except InputError as error:
        raise scanner.error(str(error)) from None
