"""Running compiled loops, which release the GIL, on as many threads as torch uses."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_TASKS_AHEAD = 16


def in_threads(work: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> Iterator[_Result]:
    """The results in order. Only a few for each thread wait in memory."""
    threads = torch.get_num_threads()
    run = _pool(threads, os.getpid()).map if min(threads, len(tasks)) > 1 else map
    for start in range(0, len(tasks), _TASKS_AHEAD * threads):
        yield from run(work, tasks[start : start + _TASKS_AHEAD * threads])


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Lasting threads keep their scratch. A forked `process` has none of its parent's."""
    return ThreadPoolExecutor(threads)
