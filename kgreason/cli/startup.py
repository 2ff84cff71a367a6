"""Most of a short command's time goes into imports. This leaves out what no command needs."""

import builtins
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

# PyG imports these but does not use them as it loads, and they take as long as torch itself.
_UNUSED = ("torch._dynamo", "torch_geometric.datasets")


def import_library() -> None:
    """Imports what every command needs. Call it once the arguments have been checked."""
    if "torch_geometric" in sys.modules:
        return
    # Imports make a million lasting objects. The collector would go through them again and again,
    # and once more at the exit.
    gc.disable()
    try:
        import_module("torch")
        with _skipping_unused():
            pyg = import_module("torch_geometric")
        # Both still load at their first use: torch sees to `_dynamo`, and this is PyG's own way.
        lazy = pyg.LazyLoader("datasets", vars(pyg), "torch_geometric.datasets")
        vars(pyg).setdefault("datasets", lazy)
        import_module("kgreason.pipeline.reasoner")
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _skipping_unused() -> Iterator[None]:
    """Makes PyG's own `import torch._dynamo` mean `import torch`, and likewise for its datasets.

    A stand-in in `sys.modules` would reach other importers too, and `importlib.util.LazyLoader`
    does not help, since an import statement wakes a lazy module.
    """
    plain = builtins.__import__

    def skipping(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        importer = (globals or {}).get("__package__")
        if name in _UNUSED and not fromlist and importer == "torch_geometric":
            name = name.partition(".")[0]
        return plain(name, globals, locals, fromlist, level)

    builtins.__import__ = skipping
    try:
        yield
    finally:
        builtins.__import__ = plain
