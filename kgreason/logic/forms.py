"""One spelling for rules that say the same."""

from kgreason.logic.atom import Atom, Term, Variable
from kgreason.logic.rule import Rule


def rule_form(rule: Rule) -> Rule:
    """`rule` with standard variables, its body in a standard order, and no figures.

    Two rules whose bodies are paths have the same form if they differ only in those.
    """
    names: dict[Term, Term] = {}

    def renamed(atom: Atom) -> Atom:
        head, tail = (
            names.setdefault(t, Variable(f"V{len(names)}")) if isinstance(t, Variable) else t
            for t in atom.terms
        )
        return Atom(head, atom.relation, tail)

    def order(atom: Atom) -> tuple[object, ...]:
        known = [repr(names.get(t, "") if isinstance(t, Variable) else [t]) for t in atom.terms]
        return not names.keys() & set(atom.terms), atom.relation, known

    head, left, body = renamed(rule.head), list(rule.body), []
    while left:
        left.remove(atom := min(left, key=order))
        body.append(renamed(atom))
    return Rule(head, tuple(body))
