"""What a search of the whole graph finds, by name and with proofs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kgreason.data import NamedTriple, Queries
from kgreason.discovery import Doubts, Suggested
from kgreason.display import Displayed
from kgreason.logic import Proof
from kgreason.pipeline.answers import Answerer, Results


@dataclass(frozen=True)
class Finding(Displayed):
    """A fact, with what the rest of the graph says for it.

    Attributes:
        probability: that it is true; None if the model had no validation facts.
        labels: what to display for the names in it.
    """

    fact: NamedTriple
    probability: float | None
    proofs: list[Proof]
    labels: Mapping[str, str] = field(repr=False, compare=False)

    @property
    def shown(self) -> NamedTriple:
        """The fact, with labels in place of names."""
        head, relation, tail = (self.labels.get(name, name) for name in self.fact)
        return head, relation, tail

    def to_json(self) -> dict[str, Any]:
        labels = {"labels": list(self.shown)} if self.shown != self.fact else {}
        proofs = [proof.to_json() for proof in self.proofs]
        return (
            {"fact": list(self.fact)} | labels | {"probability": self.probability, "proofs": proofs}
        )


@dataclass(frozen=True)
class Suggestion(Finding):
    """A fact that the evidence lacks, with the model's `score`."""

    score: float

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"score": self.score}


@dataclass(frozen=True)
class Suspect(Finding):
    """A fact of the evidence, judged while it was hidden.

    Attributes:
        doubt: from 0 to 1; it orders the facts, and is no probability.
        rival: a likelier fact that could take its place.
    """

    doubt: float
    rival: Finding | None

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "doubt": self.doubt,
            "rival": self.rival and self.rival.to_json(),
        }


def suggestions(answerer: Answerer, found: Suggested, proofs: int) -> list[Suggestion]:
    graph, size = answerer.model.graph, len(found.triples)
    queries = Queries.from_triples(found.triples, graph.num_relations).select(slice(size))
    columns = (
        graph.named(found.triples),
        [None] * size if found.probability is None else found.probability.tolist(),
        answerer.explain(queries, proofs),
        [answerer.labels] * size,
        found.score.tolist(),
    )
    return Results(Suggestion(*row) for row in zip(*columns, strict=True))


def suspects(answerer: Answerer, found: Doubts, proofs: int) -> list[Suspect]:
    def findings(queries: Queries, support: list[float]) -> list[tuple[Any, ...]]:
        facts = answerer.model.graph.named(answerer.index.as_stored(*queries[:3]))
        chances = support if answerer.calibration else [None] * len(support)
        trees = answerer.explain(queries, proofs)
        return [(*row, answerer.labels) for row in zip(facts, chances, trees, strict=True)]

    contested = found.rival.tail >= 0
    rivals = iter(findings(found.rival.select(contested), found.rival_support[contested].tolist()))
    columns = findings(found.fact, found.support.tolist()), found.doubt.tolist(), contested.tolist()
    return Results(
        Suspect(*own, doubt, Finding(*next(rivals)) if has_rival else None)  # type: ignore[call-arg]
        for own, doubt, has_rival in zip(*columns, strict=True)
    )
