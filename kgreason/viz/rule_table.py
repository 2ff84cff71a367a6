"""A student's rules as a table, packed so that one page can hold and search 100,000 of them."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kgreason.logic import Rule, Term, Variable
from kgreason.viz.markup import displayed, visible

PAGE_SIZE = 20
_MOST_ROWS = 100_000


class Column(NamedTuple):
    title: str
    meaning: str
    digits: int
    unit: str = ""


_WEIGHT = Column("Weight", "The trust in the rule before training, from 0 to 1.", 3)
_HOLDS = Column(
    "Holds",
    "Of all cases that meet the rule's conditions, the share whose conclusion was in the graph "
    "too. Missing facts count against the rule.",
    digits=1,
    unit="%",
)
_EXAMPLES = Column("Examples", "How many of the facts used for training follow from the rule.", 0)
_LEARNED = {
    "bonus": Column("Bonus", "The points that the rule adds where no other is more reliable.", 2),
    "for tails": Column(
        "Forward",
        "The rule's weight when the second name of its conclusion is asked for. "
        "Below 0, it is evidence against.",
        3,
    ),
    "for heads": Column("Backward", "The same when the first name is asked for.", 3),
    "gate": Column("Trust", "How far the model learned to rely on the rule, from 0 to 1.", 3),
    "base gate": Column(
        "Base trust", "The trust in the rule, from 0 to 1, which the model adjusts to each case.", 3
    ),
}


class RuleTable:
    """`Reasoner.rules`, most trusted first. Columns with no figure in them are left out.

    Attributes:
        rows: each rule, with a figure or None for each of `columns`.
    """

    def __init__(
        self, rules: Sequence[tuple[Rule, dict[str, float]]], labels: Mapping[str, str]
    ) -> None:
        self.labels, self.left_out = labels, max(len(rules) - _MOST_ROWS, 0)
        if self.left_out:
            rules = heapq.nlargest(_MOST_ROWS, rules, key=lambda entry: sum(entry[1].values()))
        found: dict[Column, list[float | None]] = {}
        for name in rules[0][1] if rules else ():
            column = _LEARNED.get(name, Column(name, "A figure that the model learned.", 3))
            found[column] = [learned[name] for _, learned in rules]
        measures = [rule.measures for rule, _ in rules]
        if not found or not any(measures):
            found[_WEIGHT] = [rule.weight for rule, _ in rules]
        found[_HOLDS] = [own and 100 * own.std_confidence for own in measures]  # type: ignore[misc]
        found[_EXAMPLES] = [own and own.support for own in measures]  # type: ignore[misc]
        self.sampled = any(own and own.sampled for own in measures)
        self.columns = [c for c, values in found.items() if any(x is not None for x in values)]
        figures = ([_rounded(x, column.digits) for x in found[column]] for column in self.columns)
        self.rows = [(rule, own) for (rule, _), *own in zip(rules, *figures, strict=True)]
        self.rows.sort(
            key=lambda row: [-math.inf if x is None else x for x in row[1]], reverse=True
        )

    def to_json(self) -> dict[str, Any]:
        """What the page's script reads.

        `terms` has each name once: what to show, what to search, and the name itself; a variable
        has only the first. A row of `rules` is its figures, then a term's position for each head,
        relation and tail.
        """
        ids: dict[Term, int] = {}
        rows = [
            figures
            + [ids.setdefault(t, len(ids)) for atom in (rule.head, *rule.body) for t in atom]
            for rule, figures in self.rows
        ]
        return {
            "columns": [[column.digits, column.unit] for column in self.columns],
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
    return round(value, digits) if value is not None and math.isfinite(value) else None
