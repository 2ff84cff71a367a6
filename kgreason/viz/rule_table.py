"""A model's rules as a table, packed so that one page can hold and search 100,000 of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kgreason.io.rules.syntax import record
from kgreason.logic import Rule, Term, Variable
from kgreason.viz.markup import displayed, visible

PAGE_SIZE = 20
_MOST_ROWS = 100_000


class Column(NamedTuple):
    title: str
    meaning: str
    digits: int = 3
    unit: str = ""


_WEIGHT = Column("Weight", "The trust in the rule before training, from 0 to 1.")
_HOLDS = Column(
    "Holds",
    "Of the cases that met the rule's conditions, the share whose conclusion was a known fact. "
    "Missing facts count against the rule.",
    digits=1,
    unit="%",
)
_MEANINGS = {
    "bonus": "The points that the rule adds where no other is more reliable.",
    "for tails": "The rule's weight when the second name of its conclusion is asked for. "
    "Below 0, it is evidence against.",
    "for heads": "The same when the first name is asked for.",
    "points": "What the rule adds to an answer's score.",
    "attention": "How much of the model's attention goes to this chain of relations.",
    "gate": "How far the model learned to rely on the rule, from 0 to 1.",
    "base gate": "The trust in the rule, from 0 to 1, which the model adjusts to each case.",
}


class RuleTable:
    """`Reasoner.rules`, in its order. Columns with no figure in them are left out.

    Attributes:
        rows: each rule, with its record, and a figure or None for each of `columns`.
    """

    def __init__(
        self, rules: Sequence[tuple[Rule, dict[str, float]]], labels: Mapping[str, str]
    ) -> None:
        self.labels, self.left_out = labels, max(len(rules) - _MOST_ROWS, 0)
        rules = rules[:_MOST_ROWS]
        measures = [rule.measures for rule, _ in rules]
        found: dict[Column, list[float | None]] = {
            _HOLDS: [100 * own.std_confidence if own else None for own in measures],
            _WEIGHT: [] if all(measures) else [rule.weight for rule, _ in rules],
        }
        for name in rules[0][1] if rules else ():
            meaning = _MEANINGS.get(name, "A figure that the model learned.")
            found[Column(name.capitalize(), meaning)] = [learned[name] for _, learned in rules]
        self.sampled = any(own and own.sampled for own in measures)
        self.columns = [c for c, values in found.items() if any(x is not None for x in values)]
        figures = ([_rounded(x, column.digits) for x in found[column]] for column in self.columns)
        self.rows = [
            (rule, record(rule), own) for (rule, _), *own in zip(rules, *figures, strict=True)
        ]

    def to_json(self) -> dict[str, Any]:
        """What the page's script reads.

        `terms` has each name once: what to show, what to search, and the name itself; a variable
        has only the first. A row of `rules` is its figures, its record, and then a term's
        position for each head, relation and tail.
        """
        ids: dict[Term, int] = {}
        rows = [
            [*figures, counts]
            + [ids.setdefault(t, len(ids)) for atom in (rule.head, *rule.body) for t in atom]
            for rule, counts, figures in self.rows
        ]
        return {
            "columns": [[column.title, column.digits, column.unit] for column in self.columns],
            "page": PAGE_SIZE,
            "terms": [self._describe(term) for term in ids],
            "rules": rows,
        }

    def _describe(self, term: Term) -> list[str]:
        if isinstance(term, Variable):
            return [displayed(term.name)]
        label = self.labels.get(term, term)
        return [displayed(label), visible(label), visible(term)]


def _rounded(value: float | None, digits: int) -> float | None:
    """Adding 0 turns −0 into 0."""
    return round(value, digits) + 0.0 if value is not None and math.isfinite(value) else None
