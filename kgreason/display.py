"""What results need in order to be shown, without knowing how they are drawn."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar


class Displayed:
    """A result that a notebook displays as a drawing."""

    draw: ClassVar[Callable[[Any], str]]  # Set by the package's root, which may import viz.

    def to_html(self) -> str:
        """The drawing, with its styles."""
        return Displayed.draw(self)

    def _repr_html_(self) -> str:
        return self.to_html()


def percent(probability: float | None) -> str:
    """An estimate never reads as impossible or as certain."""
    if probability is None:
        return ""
    if probability == 1 or 0.005 <= probability < 0.995:
        return f"{probability:.0%}"
    return "<1%" if probability < 0.5 else ">99%"


def counted(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 fact" or "2 facts"."""
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def fact_text(fact: Sequence[Any], labels: Mapping[str, str]) -> str:
    """A head, a relation and a tail as an arrow, which stays clear when names have spaces."""
    return "{} ─{}→ {}".format(*(labels.get(name, name) for name in fact))
