"""How the benchmarks take a peak of memory."""

import resource
import sys


def peak_gib():
    """The most memory that this process, or one that it has waited for, has held."""
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    peak = max(resource.getrusage(who).ru_maxrss for who in whose)
    return peak / (2**30 if sys.platform == "darwin" else 2**20)
