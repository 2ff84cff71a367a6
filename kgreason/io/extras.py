"""The libraries that only some forms of input need."""

import importlib
from types import ModuleType

from kgreason.errors import InputError


def import_extra(module: str, extra: str, source: str) -> ModuleType:
    """Imports `module`, or says how to install the `extra` that has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{source}: reading this file needs {module.partition('.')[0]}; "
            f'install it with: pip install "kgreason[{extra}]"'
        ) from error
