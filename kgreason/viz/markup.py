"""Names, atoms and rules as HTML. Every name in it is text, whatever it holds."""

import re
from collections.abc import Mapping
from html import escape

from kgreason.logic import Atom, Rule, Term, Variable

# Control codes, marks that reorder text, and surrogates. Joiners stay: Persian and emoji need them.
_INVISIBLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
_LONGEST_NAME = 120


def visible(text: str) -> str:
    """`text` with its control codes spelled out."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str) -> str:
    """`text` at a length that fits a drawing. It keeps the end, where IRIs differ."""
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 41]}…{text[-40:]}"


def displayed(name: str) -> str:
    return visible(shortened(name))


def name_html(term: Term, labels: Mapping[str, str]) -> str:
    """A name's label, isolated so that right-to-left text cannot reorder its neighbours."""
    if isinstance(term, Variable):
        return f"<var>{escape(displayed(term.name))}</var>"
    shown, name = displayed(labels.get(term, term)), visible(term)
    hint = "" if shown == name else f' title="{escape(name)}"'
    return f"<bdi{hint}>{escape(shown)}</bdi>"


def atom_html(atom: Atom, labels: Mapping[str, str]) -> str:
    """An atom in the order of a file's columns: head, relation, tail."""
    head, relation, tail = (name_html(part, labels) for part in atom)
    return f'{head} <span class="kg-relation">{relation}</span> {tail}'


def rule_html(rule: Rule, labels: Mapping[str, str]) -> str:
    """A rule as a sentence: `X aunt Y if X sister A and A father Y`."""
    clauses = [atom_html(rule.head, labels)] + [
        f'<span class="kg-word">{"and" if position else "if"}</span> {atom_html(atom, labels)}'
        for position, atom in enumerate(rule.body)
    ]
    return " ".join(f'<span class="kg-clause">{clause}</span>' for clause in clauses)


def span(kind: str, text: str) -> str:
    return f'<span class="{kind}">{escape(text)}</span>' if text else ""
