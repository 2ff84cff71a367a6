"""Horn rules over binary atoms."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from kgreason.logic.atom import Atom, Term

MAX_BODY_ATOMS = 12


@dataclass(frozen=True)
class Measures:
    """AMIE's measures of a rule. They count pairs of entities, not groundings.

    Attributes:
        support: pairs for which both the body and the head hold.
        head_coverage: support, over the facts of the head's relation.
        std_confidence: support, over the pairs for which the body holds.
        pca_confidence: the same, counting only pairs whose entity on the relation's more
            functional side has some fact of that relation; None if it was not counted.
        sampled: the figures are estimates from a sample.
    """

    support: int
    head_coverage: float
    std_confidence: float
    pca_confidence: float | None
    sampled: bool = False


@dataclass(frozen=True)
class Rule:
    """`head :- body`.

    Attributes:
        weight: the trust in the rule before any training, if there is a figure for it.
        distinct: different variables bind different entities, and none a constant of the rule.
        measures: what the miner counted.
    """

    head: Atom
    body: tuple[Atom, ...]
    weight: float | None = None
    distinct: bool = False
    measures: Measures | None = None

    @property
    def terms(self) -> list[Term]:
        """Each term once, in order of appearance."""
        return list(dict.fromkeys(t for atom in (self.head, *self.body) for t in atom.terms))

    @property
    def constants(self) -> list[str]:
        ends = (end for head, _, tail in (self.head, *self.body) for end in (head, tail))
        return list({end: None for end in ends if isinstance(end, str)})

    @property
    def looks_mined(self) -> bool:
        """Miners weigh their rules and keep variables distinct; people seldom do both."""
        return self.distinct and self.weight is not None

    def __str__(self) -> str:
        if not self.body:
            return f"{self.head}."
        return f"{self.head} :- {', '.join(map(str, self.body))}."

    def labelled(self, labels: Mapping[str, str]) -> Self:
        """The rule for display: each name that has one of `labels` gives way to it."""
        body = tuple(atom.labelled(labels) for atom in self.body)
        return replace(self, head=self.head.labelled(labels), body=body)

    def to_pattern(self) -> dict[str, Any]:
        """The head and the body as JSON."""
        return {"head": self.head.to_pattern(), "body": [atom.to_pattern() for atom in self.body]}

    def to_json(self) -> dict[str, Any]:
        measures = self.measures and asdict(self.measures)
        return self.to_pattern() | {
            "weight": self.weight,
            "distinct": self.distinct,
            "measures": measures,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            head=Atom.from_pattern(data["head"]),
            body=tuple(map(Atom.from_pattern, data["body"])),
            weight=data["weight"],
            distinct=data["distinct"],
            measures=data["measures"] and Measures(**data["measures"]),
        )
