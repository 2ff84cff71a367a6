"""Runs the entrants of one contest in turn, each in a process of its own."""

import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import torch

from benchmarks.timing import peak_gib
from kgreason.ops import seeded_hash

# A peer that can stop early does so at this many times our time.
PATIENCE = 20


class Entrant:
    """One way to do a job. Only `run` is timed.

    Attributes:
        warms_up: the first turn is not counted, since it loads code and fills caches.
        gave_up: the last turn ended at its time limit, with the job not done.
    """

    name = "kgreason"
    warms_up = True
    gave_up = False

    def turn(self, limit):
        """The seconds of one run."""
        start = time.perf_counter()
        self.run()
        return time.perf_counter() - start

    def run(self):
        raise NotImplementedError

    def quality(self):
        """What the last run reached, as text."""
        raise NotImplementedError


class Contest(NamedTuple):
    """The first of `entrants` is ours. With `exact`, all must reach the same quality."""

    work: str
    entrants: list[Callable[[], Entrant]]
    exact: bool = False


class Result(NamedTuple):
    name: str
    seconds: float
    gave_up: bool
    peak_gib: float
    quality: str


def hold(contest, repeats, threads):
    """Each entrant's median time. One that gives up gets no further turn."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["kgreason.pipeline"])
    with ExitStack() as stack:
        times = {}
        for make in contest.entrants:
            process = stack.enter_context(ProcessPoolExecutor(1, context))
            process.submit(_enter, make, threads).result()
            times[process] = []
        ours = next(iter(times.values()))
        running = list(times)
        for _ in range(repeats):
            for process in list(running):
                limit = math.inf if times[process] is ours else PATIENCE * statistics.median(ours)
                seconds, gave_up = process.submit(_turn, limit).result()
                times[process].append(seconds)
                if gave_up:
                    running.remove(process)
        return [p.submit(_result, statistics.median(own)).result() for p, own in times.items()]


def digest(noun, *columns):
    """The number of rows of the integer `columns`, each `[n]`, and a sum in any order."""
    columns = [torch.as_tensor(column).long() for column in columns]
    return f"{len(columns[0]):,} {noun}, sum {int(seeded_hash(0, *columns).sum()) % 16**8:08x}"


def _enter(make, threads):
    global _entrant
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    _entrant = make()
    if _entrant.warms_up:
        _entrant.turn(math.inf)


def _turn(limit):
    time.sleep(0.1)  # The threads of the process before this one spin for a moment.
    return _entrant.turn(limit), _entrant.gave_up


def _result(seconds):
    return Result(_entrant.name, seconds, _entrant.gave_up, peak_gib(), _entrant.quality())
