"""A clock that stands still while Numba compiles."""

from time import monotonic

from numba.core import event

_compiling = event.TimingListener()
event.register("numba:compile", _compiling)


def seconds_compiling() -> float:
    """So far in this process. Loading a loop that was compiled earlier does not count."""
    return _compiling.duration if _compiling.done else 0.0


def working_time() -> float:
    return monotonic() - seconds_compiling()
