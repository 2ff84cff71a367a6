"""Packages whose names load at their first use, so that a light module needs no torch."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str, *modules: str) -> tuple[Callable[[str], Any], Callable[[], Any]]:
    """The `__getattr__` and `__dir__` of `package`, whose `__all__` has names from `modules`."""
    own = vars(sys.modules[package])

    def find(name: str) -> Any:
        if name in own["__all__"]:
            for module in (import_module(f"{package}.{part}") for part in modules):
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: {*own, *own["__all__"]}
