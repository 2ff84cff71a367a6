"""The report's charts, each an SVG image inside its address."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kgreason.discovery.reliability import Reliability
from kgreason.training import Epoch

_INK, _MOST_DOTS = "#2b62b8", 40
# The user's own matplotlib settings do not apply, and the same figures give the same bytes.
_STYLE: list[str | dict[str, Any]] = [
    "default",
    {
        "figure.figsize": (4.2, 2.8),
        "figure.constrained_layout.use": True,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "grid.color": "#dde2ea",
        "svg.hashsalt": "kgreason",
    },
]


def training_charts(history: Sequence[Epoch]) -> dict[str, str]:
    """The loss and the validation MRR by epoch, where there are any. The best epoch has a ring."""
    loss, mrr = np.ma.masked_invalid(np.array([[e.loss, e.valid_mrr] for e in history], float)).T
    best, epochs = len(mrr) - 1 - mrr[::-1].argmax(), np.arange(1, len(mrr) + 1)
    charts = {}
    for title, values in {"Loss": loss, "Validation MRR": mrr}.items():
        if values.count():
            with style.context(_STYLE):
                axes = (figure := Figure()).add_subplot(xlabel="Epoch", ylabel=title)
                axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
                axes.plot(epochs, values, color=_INK, marker="." * (len(epochs) <= _MOST_DOTS))
                axes.plot(epochs[[best]], values[[best]], "o", color=_INK, fillstyle="none", ms=11)
                charts[f"{title} by epoch"] = _address(figure)
    return charts


def reliability_chart(reliability: Reliability) -> str:
    """Each bin as a dot whose area grows with its answers, against the diagonal."""
    stated, right, size = np.array(reliability.bins).T
    with style.context(_STYLE):
        axes = (figure := Figure()).add_subplot(xlabel="Stated", ylabel="Right")
        axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
        axes.scatter(stated, right, 12 + 200 * size / size.max(), _INK, alpha=0.75, zorder=3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        return _address(figure)


def _address(figure: Figure) -> str:
    figure.savefig(image := BytesIO(), format="svg", transparent=True, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
