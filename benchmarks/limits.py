"""Whether each model keeps to `--memory` and `--time`. On Linux: python -m benchmarks.limits

Each is fitted, saved, tested and asked while the operating system refuses it any memory beyond
the budget, the graph, the rules and the weights. One that needs more makes the command fail.
"""

import argparse
import ctypes
import gc
import logging
import multiprocessing
import re
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import kgreason
from kgreason.datasets import generate_family
from kgreason.mining import chains, constants
from kgreason.models.registry import MODELS
from kgreason.pipeline import run
from kgreason.pipeline.sources import open_graph

MIB = 2**20
# What docs/scale.md allows beside the budget.
BYTES_OF_A_FACT, BYTES_OF_AN_ENTITY, BYTES_OF_A_RULE, COPIES_OF_THE_WEIGHTS = 600, 400, 300, 12
FAMILIES = ["paths", "nbfnet", "additive", "g-rcbm", "r-cbm", "sce", "complex", "expressive"]


def status(field):
    """In bytes."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@contextmanager
def limited(allowed):
    """Lets the process take `allowed` more bytes, and those for the rules and weights it makes.

    At the end, the dictionary has the bytes that were `allowed`, and the most that it `took`.
    """
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    resident, reserved, memory = status("VmRSS"), status("VmData"), {"allowed": 0}
    limits, train = resource.getrlimit(resource.RLIMIT_DATA), run.train

    def allow(more):
        memory["allowed"] += more
        resource.setrlimit(resource.RLIMIT_DATA, (reserved + memory["allowed"], limits[1]))

    def train_with_room(model, *arguments, **keywords):
        own = (x for name, x in model.state_dict().items() if not name.startswith("teacher."))
        allow(COPIES_OF_THE_WEIGHTS * sum(weight.nbytes for weight in own))
        return train(model, *arguments, **keywords)

    def with_room(mine):
        def mine_with_room(*arguments):
            allow(BYTES_OF_A_RULE * (rules := mine(*arguments)).size)
            return rules

        return mine_with_room

    allow(allowed)
    try:
        with (
            mock.patch.object(run, "train", train_with_room),
            mock.patch.object(chains.ChainMiner, "mine", with_room(chains.ChainMiner.mine)),
            mock.patch.object(constants, "_rules", with_room(constants._rules)),
        ):
            yield memory
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        memory["took"] = status("VmHWM") - resident


def use(graph, model, seconds, tested):
    """Returns the seconds of the fit."""
    with tempfile.TemporaryDirectory() as out:
        start = time.monotonic()
        reasoner = kgreason.fit(graph, model=model, time=seconds, out=out, progress=False)
        seconds = time.monotonic() - start
    reasoner.evaluate(graph.named(graph.test_triples[:tested]))
    list(reasoner.ask_all([(h, r, None) for h, r, _ in graph.named(graph.test_triples[:8])]))
    return seconds


def check(model, args):
    logging.disable(logging.WARNING)
    # Not before the fork, which torch's threads would not survive.
    graph = open_graph(args.graph)
    use(generate_family(40).graph, model, 1e-3, 1)  # Imports, compiles and starts the threads.
    for_graph = BYTES_OF_A_FACT * graph.num_edges + BYTES_OF_AN_ENTITY * graph.num_entities
    with limited(int(args.memory * 2**30) + for_graph) as memory:
        seconds = use(graph, model, args.time, args.tested)
    print(f"{model:12} {seconds:8.1f} {memory['took'] / MIB:9.0f} {memory['allowed'] / MIB:8.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--graph", default="fb15k-237", help="it needs a test split")
    parser.add_argument("--models", nargs="+", default=FAMILIES, choices=MODELS)
    parser.add_argument("--memory", type=float, default=0.125, help="in GiB")
    parser.add_argument("--time", type=float, default=30)
    parser.add_argument("--tested", type=int, default=256, help="how many facts")
    args = parser.parse_args()
    failed = []
    kgreason.set_memory_budget(args.memory)
    print(f"{'model':12} {'fit, s':>8} {'peak MiB':>9} {'allowed':>8}", flush=True)
    for model in args.models:
        process = multiprocessing.get_context("fork").Process(target=check, args=(model, args))
        process.start()
        process.join()
        failed += [model] * (process.exitcode != 0)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
