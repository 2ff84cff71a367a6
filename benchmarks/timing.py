"""How the benchmarks take a time."""

import statistics
import time


def medians(repeats, *jobs, warm_up=2, clock=time.perf_counter):
    """The seconds that each job takes. They run in turn, so that all meet the same noise."""
    times = [[] for _ in jobs]
    for _ in range(repeats + warm_up):
        for job, own in zip(jobs, times, strict=True):
            start = clock()
            job()
            own.append(clock() - start)
    return [statistics.median(own[warm_up:]) for own in times]
