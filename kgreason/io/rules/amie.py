"""AMIE's form: a table with rows such as `?a  r  ?f  ?f  s  ?b   => ?a  q  ?b⇥0.2⇥0.7⇥0.9`."""

import math
import re
from collections.abc import Iterator

from kgreason.errors import InputError
from kgreason.io.rules.syntax import number, parse_lines
from kgreason.io.text import clean_name, excerpt
from kgreason.logic import Atom, Measures, Rule, Term, Variable

_HEADER = re.compile(r"^ *Rule *\t.*", re.MULTILINE | re.IGNORECASE)
SIGNATURE = re.compile(rf"""(?i:{_HEADER.pattern})|^[^%'"(\n]*\?\w+ .*=>""", re.MULTILINE)

_ROW = re.compile(r"^\?|\?.*=>|=>.*\?|\t[\d.,]+\t[\d.,]+\t")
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
    header = found[0] if (found := _HEADER.search(text)) else _USUAL_HEADER
    labels = (re.sub("[^a-z]", "", label.lower()) for label in header.split("\t"))
    fields = [_FIELD_OF_LABEL.get(label) for label in labels]
    return parse_lines(text, source, lambda line: _rule(line, fields))


def _rule(line: str, fields: list[str | None]) -> Rule | None:
    cells = line.split("\t")
    if not _ROW.search(line):
        if re.search(r"\)\s*(:-|<=|->)", line):
            raise InputError(f"the file has AMIE's form, but {excerpt(line)} has another")
        return None  # The header, or a line of AMIE's log.
    body, arrow, head = cells[0].partition("=>")
    if not arrow or len(heads := _atoms(head)) != 1:
        raise InputError(f"expected 'body => head' with one head atom, found {excerpt(cells[0])}")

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
    return Rule(heads[0], _atoms(body), weight, measures=measures)


def _atoms(text: str) -> tuple[Atom, ...]:
    # AMIE puts two spaces between terms, so a name may hold single ones. People type one.
    for terms in (re.split(r"\s{2,}", text.strip()), text.split()):
        if len(terms) % 3 == 0 and all(map(_TERM.fullmatch, terms)):
            names = [clean_name(term) for term in terms]
            rows = zip(names[::3], names[1::3], names[2::3], strict=True)
            return tuple(Atom(_term(head), relation, _term(tail)) for head, relation, tail in rows)
    raise InputError(f"expected atoms of three terms each, found {excerpt(text.strip())}")


def _term(name: str) -> Term:
    return Variable(name[1:]) if name.startswith("?") else name
