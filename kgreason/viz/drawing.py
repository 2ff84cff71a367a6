"""A proof as a tree of boxes, with the conclusion on top."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from textwrap import wrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from kgreason.errors import InputError
from kgreason.io.atomic import write_result
from kgreason.io.text import StrPath
from kgreason.logic import Proof
from kgreason.viz.fonts import font_families, in_reading_order
from kgreason.viz.markup import shortened

FORMATS = (".png", ".svg", ".pdf")

# In inches.
_LINE, _GAP = 0.17, 0.4
_LONGEST_LINE = 100
_MOST_PIXELS = 20_000
_STYLES = {
    "fact": {"facecolor": "#dff0d8", "edgecolor": "#3c763d"},
    "rule": {"facecolor": "#dbe9f9", "edgecolor": "#2a5d9f"},
    "path": {"facecolor": "#dbe9f9", "edgecolor": "#2a5d9f"},
    "assumed": {"facecolor": "#fdf0d0", "edgecolor": "#a66a00", "linestyle": "--"},
}


@dataclass
class _Subtree:
    """One step with its labels, and the room that it needs with all that is below it."""

    kind: str
    atom: list[str]
    reason: list[str]
    children: list["_Subtree"]

    def __post_init__(self) -> None:
        self.children_width: float = sum(child.width for child in self.children)
        own = max(map(_width, self.atom + self.reason)) + _GAP
        self.width: float = max(own, self.children_width)
        self.own_height: float = _LINE * len(self.atom + self.reason) + _GAP * (
            1 + bool(self.reason)
        )
        self.height: float = self.own_height + max((c.height for c in self.children), default=0)


def draw_proof(proof: Proof, path: StrPath | None = None, *, force: bool = False) -> Figure:
    """Draws `proof`, and saves it if `path` is given: a `.png`, `.svg` or `.pdf` file.

    Facts are green, proved atoms blue, and assumed atoms amber with a dashed edge. It replaces
    only an unchanged file that kgreason wrote, unless `force` is set.
    """
    names = {part for step in proof.walk() for part in step.atom if isinstance(part, str)}
    tree = _measure(proof.labelled({name: shortened(name) for name in names}))
    figure = Figure((tree.width, tree.height), dpi=min(150, _MOST_PIXELS / tree.width))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, tree.width), ylim=(tree.height, 0))
    axes.set_axis_off()
    _place(axes, tree, tree.width / 2, _GAP / 2)
    return save_figure(figure, path, force)


def save_figure(figure: Figure, path: StrPath | None, force: bool) -> Figure:
    if path is not None:
        figure.savefig(image := BytesIO(), format=drawing_format(path))
        # Readers of PNG and PDF ignore what follows the end of the image.
        comment = "<!-- {} -->" if drawing_format(path) == "svg" else "% {}"
        write_result(path, image.getvalue(), comment=comment, force=force)
    return figure


def drawing_format(path: StrPath) -> str:
    """The format that the name `path` asks for."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"{path}: a drawing's name must end in one of {', '.join(FORMATS)}")
    return suffix[1:]


def _measure(proof: Proof) -> _Subtree:
    score = f"{proof.score:z.3f}"
    note = {"fact": "fact", "assumed": f"ASSUMED {score}"}.get(proof.kind, score)
    reason = _lines(proof.reason)
    if proof.formula is not None:
        reason += _lines(f"learned: {proof.formula}")
    atom = [*_lines(str(proof.atom)), note]
    return _Subtree(proof.kind, atom, reason, [_measure(child) for child in proof.children])


def _lines(text: str) -> list[str]:
    return list(map(in_reading_order, wrap(text, _LONGEST_LINE, break_on_hyphens=False)))


def _font(text: str) -> FontProperties:
    return FontProperties(family=font_families(text, "monospace"), size=9)


def _width(line: str) -> float:
    """In inches."""
    return text_to_path.get_text_width_height_descent(line, _font(line), ismath=False)[0] / 72


def _place(axes: Axes, tree: _Subtree, x: float, y: float) -> Text:
    """Draws `tree` with the middle of its top edge at `x`, `y`; returns its atom's box."""

    def box(lines: list[str], y: float, style: dict[str, str]) -> Text:
        frame = {"boxstyle": "round,pad=0.45"} | style
        text = "\n".join(lines)
        return axes.text(
            x, y, text, font=_font(text), ha="center", va="top", bbox=frame, parse_math=False
        )

    def arrow(start: Text, end: Text) -> None:
        style = {"arrowstyle": "-|>", "color": "#555555", "shrinkA": 0, "shrinkB": 1}
        ends: dict[str, Any] = {
            "xycoords": end.get_bbox_patch(),
            "textcoords": start.get_bbox_patch(),
        }
        axes.annotate("", (0.5, 0), (0.5, 1), arrowprops=style, **ends)

    atom = box(tree.atom, y, _STYLES[tree.kind])
    if tree.reason:
        plain = {"facecolor": "white", "edgecolor": "#999999"}
        rule = box(tree.reason, y + _LINE * len(tree.atom) + _GAP, plain)
        arrow(rule, atom)
        left = x - tree.children_width / 2
        for child in tree.children:
            arrow(_place(axes, child, left + child.width / 2, y + tree.own_height), rule)
            left += child.width
    return atom
