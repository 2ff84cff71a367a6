"""Predicts the missing facts of a knowledge graph and proves each answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgreason.display import Displayed
from kgreason.errors import InputError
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


def __getattr__(name: str) -> Any:
    # torch takes seconds to import, and `kgreason --help` does not need it.
    if name not in __all__:
        raise AttributeError(f"module 'kgreason' has no attribute {name!r}")
    package = "data" if name == "KnowledgeGraph" else "pipeline"
    return getattr(import_module(f"kgreason.{package}"), name)
