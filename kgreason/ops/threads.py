"""Running compiled loops, which release the GIL, on as many threads as torch uses."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import torch

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_TASKS_AHEAD = 16
_reserved: ContextVar[int] = ContextVar("threads reserved for loops", default=0)


def in_threads(work: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> Iterator[_Result]:
    """The results in order. Only a few for each thread wait in memory."""
    threads = _reserved.get() or torch.get_num_threads()
    run = _pool(threads, os.getpid()).map if min(threads, len(tasks)) > 1 else map
    for start in range(0, len(tasks), _TASKS_AHEAD * threads):
        yield from run(work, tasks[start : start + _TASKS_AHEAD * threads])


@contextmanager
def threads_for_loops() -> Iterator[None]:
    """Gives torch one thread, and its former number to `in_threads`.

    Torch's threads spin for a while after each operation. Where short loops and small operations
    take turns, that would cost the loops up to half of their speed.
    """
    threads = torch.get_num_threads()
    token = _reserved.set(_reserved.get() or threads)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        _reserved.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Lasting threads keep their scratch. A forked `process` has none of its parent's."""
    return ThreadPoolExecutor(threads)
