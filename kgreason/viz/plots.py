"""The plots of the SCE paper. Each returns its figure, and saves it if it is given a `path`."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kgreason.errors import InputError
from kgreason.evaluation import Interpretability
from kgreason.io.text import StrPath
from kgreason.logic import Proof, quote
from kgreason.models import LinkPredictor
from kgreason.models.walker import Paths, SemanticConsistency, paths_of
from kgreason.training import Epoch
from kgreason.viz.drawing import save_figure
from kgreason.viz.fonts import font_families, in_reading_order

_TERMS = {
    "lrs": "Local relation similarity",
    "grc": "Global relation closeness",
    "les": "Local entity similarity",
    "gec": "Global entity closeness",
    "sc": "Semantic consistency",
}
_LEVELS = {0.0: "tab:orange", 0.5: "tab:green", 1.0: "tab:blue"}


def plot_curves(
    histories: Mapping[str, Sequence[Epoch]], path: StrPath | None = None, *, force: bool = False
) -> Figure:
    """The validation MRR after each epoch, for each named `Reasoner.history`."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Epoch", ylabel="Validation MRR")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for history in histories.values():
        mrr = np.array([epoch.valid_mrr for epoch in history], dtype=float)
        axes.plot(range(1, len(history) + 1), mrr, marker=".")
    _legend(axes, list(histories))
    return save_figure(figure, path, force)


@torch.no_grad()
def plot_consistency(
    walker: LinkPredictor,
    judged: Interpretability,
    path: StrPath | None = None,
    *,
    force: bool = False,
) -> Figure:
    """Histograms of each term over the paths of `judged`, by their score: nearest 0, ½ or 1.

    A dashed line is the mean of its level.
    """
    consistency, paths = _read(walker, judged.proofs)
    terms, level = consistency(paths), np.round(2 * np.array(judged.scores)) / 2
    figure = Figure((3 * len(_TERMS), 3.2), layout="constrained")
    for column, (name, title) in enumerate(_TERMS.items(), start=1):
        axes = figure.add_subplot(1, len(_TERMS), column, title=title, xlim=(0, 1))
        values = getattr(terms, name).nanmean(dim=1).clamp(0, 1).cpu().numpy()
        for score, color in _LEVELS.items():
            if len(chosen := values[(level == score) & ~np.isnan(values)]):
                style = {"color": color, "label": f"score {score:g} ({len(chosen)} paths)"}
                share = np.full(len(chosen), 1 / len(chosen))
                axes.hist(chosen, bins=20, range=(0, 1), weights=share, alpha=0.5, **style)  # type: ignore
                axes.axvline(chosen.mean(), color=style["color"], linestyle="--")
    figure.axes[0].set_ylabel("Share of the level's paths")
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return save_figure(figure, path, force)


def plot_relations(
    walker: LinkPredictor,
    proofs: Sequence[Proof],
    path: StrPath | None = None,
    *,
    force: bool = False,
) -> Figure:
    """For each path, its relations in order and its query's, on their two principal components."""
    consistency, paths = _read(walker, proofs)
    names = list(map(quote, walker.graph.relation_names))
    names = [*names, *(f"{name}⁻¹" for name in names)]
    figure = Figure((4.5 * len(proofs), 4), layout="constrained")
    for column, (proof, rel, steps) in enumerate(
        zip(proofs, paths.rel.tolist(), paths.relations.tolist(), strict=True), start=1
    ):
        ids = [*steps[: len(proof.children)], rel]
        vectors = consistency.relation[ids].cpu().numpy()
        left, spread, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
        points = np.pad(left * spread, ((0, 0), (0, 1)))[:, :2]
        axes = figure.add_subplot(1, len(proofs), column, xlabel="PC 1", ylabel="PC 2")
        title = in_reading_order(f"{fill(str(proof.atom), 60)}\nby {proof.reason}")
        axes.set_title(title, fontsize="small", **_as_text(title))
        axes.plot(*points[:-1].T, marker="o")
        axes.plot(*points[-1], marker="*", markersize=14)
        axes.margins(0.3)
        axes.set_aspect("equal", adjustable="datalim")
        for number, (point, relation) in enumerate(zip(points, ids, strict=True), start=1):
            label = f"{'query' if number == len(ids) else number}: {names[relation]}"
            lift = 9 + 13 * ids[: number - 1].count(relation)
            # A label leans towards the middle, and so stays inside its frame.
            side = "left" if point[0] < 0 else "right"
            backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
            note = axes.annotate(label, point, (0, lift), textcoords="offset points", ha=side)
            note.set(bbox=backing, **_as_text(label))
    return save_figure(figure, path, force)


def _read(walker: LinkPredictor, proofs: Sequence[Proof]) -> tuple[SemanticConsistency, Paths]:
    if (consistency := getattr(walker, "consistency", None)) is None:
        raise InputError("only an sce walker has semantic consistency")
    if not proofs:
        raise InputError("there are no paths to plot")
    return consistency, paths_of(walker.graph, proofs, max(len(proof.children) for proof in proofs))


def _legend(axes: Axes, labels: list[str]) -> None:
    for text in axes.legend(axes.lines, labels).get_texts():
        text.set(**_as_text(text.get_text()))


def _as_text(text: str) -> dict[str, Any]:
    return {"family": font_families(text, "sans-serif"), "parse_math": False}
