"""WD15K's ratings of reasoning paths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from kgreason.data import NamedTriple
from kgreason.io.text import clean_name, error_at, excerpt, filled_lines


@dataclass(frozen=True)
class PathScores:
    """How well a path explains a fact. Names are spelled as in the file, inverses included.

    Attributes:
        rules: the score of each relation with a sequence of relations that leads to it.
        paths: the score of each fact with a sequence of steps from its head to its tail.
    """

    rules: dict[tuple[str, tuple[str, ...]], float]
    paths: dict[tuple[NamedTriple, tuple[NamedTriple, ...]], float]

    @classmethod
    def parse(cls, text: str, source: str) -> Self:
        """Reads rule rows `score⇥r⇥r1⇥r2…` and path rows `score⇥(h,r,t)⇥(h,r1,e1)…`."""
        scores = cls({}, {})
        for number, line in filled_lines(text):
            try:
                score, goal, *steps = map(clean_name, line.strip().split("\t"))
                if goal.startswith("("):
                    scores.paths[_triple(goal), tuple(map(_triple, steps))] = float(score)
                else:
                    scores.rules[goal, tuple(steps)] = float(score)
            except ValueError:
                cause = f"expected a score, then relations or triples, found {excerpt(line)}"
                raise error_at(source, number, cause) from None
        return scores

    def score(self, fact: NamedTriple, steps: Sequence[NamedTriple]) -> float:
        """The score of `steps` as a reason for `fact`, or 0 if that path is not listed."""
        return self.paths.get((fact, tuple(steps)), 0.0)

    def unlisted_share(self, paths: Iterable[tuple[NamedTriple, Sequence[NamedTriple]]]) -> float:
        """The share of `paths`, each a fact and its steps, that score 0 for want of a rating."""
        unlisted = [(fact, tuple(steps)) not in self.paths for fact, steps in paths]
        return sum(unlisted) / max(len(unlisted), 1)


def _triple(cell: str) -> NamedTriple:
    head, relation, tail = map(clean_name, cell.removeprefix("(").removesuffix(")").split(","))
    return head, relation, tail
