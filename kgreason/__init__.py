"""Predicts the missing facts of a knowledge graph and proves each answer."""

from typing import TYPE_CHECKING, Any

from kgreason.display import Displayed
from kgreason.errors import InputError
from kgreason.exports import on_first_use
from kgreason.memory import set_memory_budget

if TYPE_CHECKING:
    from kgreason.data import KnowledgeGraph
    from kgreason.pipeline import Answer, Reasoner, compare, editing, fit, load

__all__ = [
    "Answer",
    "InputError",
    "KnowledgeGraph",
    "Reasoner",
    "compare",
    "editing",
    "fit",
    "load",
    "set_memory_budget",
]


def _draw(result: Any) -> str:
    from kgreason.viz.cards import notebook_html

    return notebook_html(result)


Displayed.draw = _draw
__getattr__, __dir__ = on_first_use(__name__, "data", "pipeline")
