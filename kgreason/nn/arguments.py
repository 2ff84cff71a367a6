"""The arguments that a layer's methods may ask for."""

from collections.abc import Set
from inspect import signature

from torch_geometric.nn import MessagePassing

from kgreason.errors import unknown_name

STEPS = "message", "aggregate", "update"


def check_arguments(layer: MessagePassing, known: Set[str]) -> None:
    """Names a wrong argument. PyG would pass a placeholder, which fails far from the cause."""
    for method in STEPS:
        parameters = signature(getattr(layer, method)).parameters
        for name in set(layer.inspector.get_param_names(method)) - known:
            if parameters[name].default is parameters[name].empty:
                what = f"argument of {type(layer).__name__}.{method}"
                raise unknown_name(what, name, sorted(known))
