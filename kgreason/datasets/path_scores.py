"""WD15K's ratings of reasoning paths."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from kgreason.data import NamedTriple
from kgreason.io.text import clean_name, error_at, excerpt, filled_lines

_Path = tuple[NamedTriple, Sequence[NamedTriple]]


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
        """The score of `steps` as a reason for `fact`: the path's, or else its rule's, or 0."""
        return self._rating(fact, steps)[1]

    def shares(self, paths: Iterable[_Path]) -> dict[str, float]:
        """The shares of `paths` that are scored as a "path", by their "rule", or are "unlisted"."""
        counts = Counter(self._rating(*path)[0] for path in paths)
        return {x: counts[x] / max(counts.total(), 1) for x in ("path", "rule", "unlisted")}

    def unlisted_share(self, paths: Iterable[_Path]) -> float:
        """The share of `paths`, each a fact and its steps, that score 0 for want of a rating."""
        return self.shares(paths)["unlisted"]

    def _rating(self, fact: NamedTriple, steps: Sequence[NamedTriple]) -> tuple[str, float]:
        if (score := self.paths.get((fact, tuple(steps)))) is not None:
            return "path", score
        if (score := self.rules.get((fact[1], tuple(step[1] for step in steps)))) is not None:
            return "rule", score
        return "unlisted", 0.0


def _triple(cell: str) -> NamedTriple:
    head, relation, tail = map(clean_name, cell.removeprefix("(").removesuffix(")").split(","))
    return head, relation, tail
