"""The geometry of the report's charts. A template draws it as SVG, in the page's own styles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from kgreason.discovery import Reliability
from kgreason.training import Epoch

# The plotting area, in a picture of 360 by 240.
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 340, 14, 196
_MOST_DOTS = 40


class Axis(NamedTuple):
    """From `low` to `high` in the data's terms, and from `start` to `end` in the picture's."""

    title: str
    low: float
    high: float
    start: float
    end: float
    ticks: dict[float, str]

    def place(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


class Dot(NamedTuple):
    x: float
    y: float
    radius: float
    hint: str
    marked: bool = False


@dataclass(frozen=True)
class Chart:
    """`line` and `dots` are in the picture's terms."""

    x: Axis
    y: Axis
    line: list[tuple[float, float]]
    dots: list[Dot]


def training_charts(history: Sequence[Epoch]) -> list[Chart]:
    """The loss and the validation MRR by epoch, where there are any. The kept epoch is marked."""
    losses, figures = (
        {n: x for n, x in enumerate(column, start=1) if x is not None and math.isfinite(x)}
        for column in ([epoch.loss for epoch in history], [epoch.valid_mrr for epoch in history])
    )
    kept = max(figures, key=lambda epoch: (figures[epoch], epoch), default=len(history))
    curves = {"Loss": losses, "Validation MRR": figures}
    return [_curve(title, values, kept) for title, values in curves.items() if values]


def reliability_chart(reliability: Reliability) -> Chart:
    """Each bin as a dot whose area grows with its answers, against the diagonal."""
    ticks = {step / 4: f"{step / 4:.0%}" for step in range(5)}
    x = Axis("Stated probability", 0, 1, _LEFT, _RIGHT, ticks)
    y = Axis("Found to be right", 0, 1, _BOTTOM, _TOP, ticks)
    most = max(size for *_, size in reliability.bins)
    dots = [
        Dot(x.place(stated), y.place(right), 2.5 + 7 * math.sqrt(size / most), f"{size:,} answers")
        for stated, right, size in reliability.bins
    ]
    return Chart(x, y, [(_LEFT, _BOTTOM), (_RIGHT, _TOP)], dots)


def _curve(title: str, values: dict[int, float], kept: int) -> Chart:
    def ticks(low: float, high: float, spell: Callable[[float], str], whole: bool) -> dict:
        locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole)
        return {float(tick): spell(tick) for tick in locator.tick_values(low, high)}

    last = max(*values, 2)
    epochs = ticks(1, last, "{:.0f}".format, whole=True)
    x = Axis("Epoch", 1, last, _LEFT, _RIGHT, {n: s for n, s in epochs.items() if 1 <= n <= last})
    low, high = min(values.values()), max(values.values())
    room = 0.02 * max(abs(low), abs(high)) or 1
    if high - low < room:  # Else a flat curve would show its noise as a change.
        low, high = max(low - room, min(low, 0)), high + room * (high != 1)
    levels = ticks(low, high, "{:.3g}".format, whole=False)
    y = Axis(title, min(levels), max(levels), _BOTTOM, _TOP, levels)
    points = {epoch: (x.place(epoch), y.place(value)) for epoch, value in values.items()}
    dots = [
        Dot(*point, 5 if n == kept else 2.5, f"epoch {n}: {values[n]:.4g}", n == kept)
        for n, point in points.items()
        if n == kept or len(points) <= _MOST_DOTS
    ]
    return Chart(x, y, list(points.values()), dots)
