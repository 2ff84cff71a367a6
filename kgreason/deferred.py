"""Libraries that are slow to import, and that a query does not need. Each loads at its first use.

An annotation is a use too, unless it is in quotes.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any


class _Deferred(ModuleType):
    """PyG's `LazyLoader` would import torch, which `logic` must not."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    import pooch
else:
    nx, pd, pooch = map(_Deferred, ("networkx", "pandas", "pooch"))

__all__ = ["nx", "pd", "pooch"]
