"""AMIE's form: a table with rows such as `?a  r  ?f  ?f  s  ?b   => ?a  q  ?b⇥0.2⇥0.7⇥0.9`.

Its Datalog outputs have `r(?a,?f) s(?f,?b)  => q(?a,?b)` or `q(?a,?b) <= r(?a,?f), s(?f,?b)`.
"""

import math
import re
from collections.abc import Iterator

from kgreason.errors import InputError
from kgreason.io.limits import MAX_RULE_LINE, check_lines
from kgreason.io.rules.syntax import number, parse_lines
from kgreason.io.text import clean_name, excerpt
from kgreason.logic import Atom, Measures, Rule, Term, Variable

_HEADER = re.compile(r"^ *Rule *\t.*", re.MULTILINE | re.IGNORECASE)
_TRIPLES, _DATALOG = r"""[^%'"(\n]*?\?\w+ """, r"""[^%'"\t\n]*?[(,]\?\w+[,)]"""
SIGNATURE = re.compile(
    rf"(?i:{_HEADER.pattern})|^(?>{_TRIPLES}).*=>|^(?>{_DATALOG})[^%\n]*(?:=>|<=)", re.MULTILINE
)

_ROW = re.compile(r"^\?|\?.*(=>|<=)|(=>|<=).*\?|\t[\d.,]+\t[\d.,]+\t")
# After mining a Turtle file, AMIE lists the prefixes that it made up: `p0:http://x.org/`.
_PREFIX = re.compile(r"^ *(?:@prefix +)?([\w.-]+:) *<?(\w+:\S*[#/])>? *\.? *$", re.MULTILINE)
_UNEQUAL = re.compile(r"(?<!\S)(\?\w+) *!= *(\S+)\s*")
_DIFFERENT = "differentFrom"
# In Datalog, a constant may hold commas and brackets, but the other argument is a variable.
_CALL = re.compile(r"\s*([^\s(][^(]*)\((?:(\?\w+),\s*(\S.*?)|(\S.*?),\s*(\?\w+))\)")
_BETWEEN_CALLS = re.compile(r"(?<=\)),?\s+(?=[^\s(][^()]*\((?:\?\w+,|[^?]*,\s*\?\w+\)))")
# A variable, or a name with no variable stuck to it.
_TERM = re.compile(r"\?\w+|(?!\?|.*\W\?\w).+")
_FIELD_OF_LABEL = {
    "headcoverage": "head_coverage",
    "stdconfidence": "std_confidence",
    "standardconfidence": "std_confidence",
    "pcaconfidence": "pca_confidence",
    "positiveexamples": "support",
    "support": "support",
}
_USUAL_HEADER = "Rule\tHead Coverage\tStd Confidence\tPCA Confidence\tPositive Examples"


def parse(text: str, source: str) -> Iterator[Rule]:
    check_lines(text, source, MAX_RULE_LINE)
    header = found[0] if (found := _HEADER.search(text)) else _USUAL_HEADER
    labels = (re.sub("[^a-z]", "", label.lower()) for label in header.split("\t"))
    fields = [_FIELD_OF_LABEL.get(label) for label in labels]
    prefixes = dict(_PREFIX.findall(text))
    return parse_lines(text, source, lambda line: _rule(line, fields, prefixes))


def _rule(line: str, fields: list[str | None], prefixes: dict[str, str]) -> Rule | None:
    cells = line.split("\t")
    if not _ROW.search(line):
        if re.search(r"\)\s*(:-|<=|->)", line):
            raise InputError(f"the file has AMIE's form, but {excerpt(line)} has another")
        return None  # The header, or a line of AMIE's log.
    body, arrow, head = cells[0].partition("=>")
    if not arrow:
        head, arrow, body = cells[0].partition("<=")
    if not arrow or len(heads := _atoms(head)) != 1:
        raise InputError(f"expected 'body => head' with one head atom, found {excerpt(cells[0])}")
    atoms = [Atom(_term(a), _DIFFERENT, _term(b)) for a, b in _UNEQUAL.findall(body)]
    atoms += _atoms(_UNEQUAL.sub("", body))

    named = {field: cell for field, cell in zip(fields, cells, strict=False) if field}
    if not re.fullmatch(r"\d+([.,]0)?", support := named.get("support", "0").strip()):
        raise InputError(f"expected the support in plain digits, found {excerpt(support)}")
    figures = {field: number(cell) for field, cell in named.items()}
    # AMIE prints a negative number or NaN for a measure that it did not compute.
    figures = {field: value for field, value in figures.items() if 0 <= value < math.inf}
    measures = None
    if figures.keys() == set(_FIELD_OF_LABEL.values()):
        measures = Measures(
            int(figures["support"]),
            figures["head_coverage"],
            figures["std_confidence"],
            figures["pca_confidence"],
        )
    weight = figures.get("pca_confidence", figures.get("std_confidence"))
    conditions = tuple(atom for atom in atoms if atom.relation != _DIFFERENT)
    unequal = [term for atom in atoms if atom.relation == _DIFFERENT for term in atom.terms]
    rule = Rule(heads[0], conditions, weight, bool(unequal), measures)
    if loose := [term for term in unequal if term not in rule.terms]:
        raise InputError(f"{excerpt(str(loose[0]))} is compared by '!=', but is in no atom")
    names = (*rule.constants, *(atom.relation for atom in (rule.head, *rule.body)))
    parts = {name: name.strip("<>").partition(":") for name in names if prefixes}
    return rule.labelled(
        {name: prefixes[p + c] + end for name, (p, c, end) in parts.items() if p + c in prefixes}
    )


def _atoms(text: str) -> tuple[Atom, ...]:
    calls = [_CALL.fullmatch(call) for call in _BETWEEN_CALLS.split(text.strip())]
    if all(calls):
        terms = [name for call in calls if call for name in call.groups() if name]
        if all(map(_TERM.fullmatch, terms)):
            terms[::3], terms[1::3] = terms[1::3], terms[::3]
            return _grouped(terms)
    # AMIE puts two spaces between terms, so a name may hold single ones. People type one.
    for terms in (re.split(r"\s{2,}", text.strip()), text.split()):
        if len(terms) % 3 == 0 and all(map(_TERM.fullmatch, terms)):
            return _grouped(terms)
    raise InputError(f"expected atoms of three terms each, found {excerpt(text.strip())}")


def _grouped(terms: list[str]) -> tuple[Atom, ...]:
    names = [clean_name(term) for term in terms]
    rows = zip(names[::3], names[1::3], names[2::3], strict=True)
    return tuple(Atom(_term(head), relation, _term(tail)) for head, relation, tail in rows)


def _term(name: str) -> Term:
    return Variable(name[1:]) if name.startswith("?") else name
