"""Fits a model on benchmarks without their test splits, and then asks it the test queries.

    python -m benchmarks.accuracy umls family wn18rr-v1 --seeds 0 1 2

A graph of GraIL's is tested on its companion of new entities.
"""

import argparse
import json
import resource
import statistics
import time

import kgreason
from kgreason.datasets import BENCHMARKS
from kgreason.pipeline import open_graph


def measure(name, seed, args):
    graph = open_graph(name)
    test = graph.named(graph.test_triples)
    start, cpu = time.perf_counter(), time.process_time()
    reasoner = kgreason.fit(
        graph.replace(test_triples=graph.test_triples[:0]),
        model=args.model,
        teacher=args.teacher,
        options=args.options,
        time=args.time,
        seed=seed,
        device=args.device,
        progress=False,
    )
    figures = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu}
    figures["gib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    if args.out:
        reasoner.save(f"{args.out}/{name}-{seed}", force=True)
    if f"{name}-ind" in BENCHMARKS:
        asked = reasoner.with_graph(f"{name}-ind")
    else:  # The test facts join only now, to be asked or to be filtered out.
        wider, triples = reasoner.graph.encode(test)
        asked = kgreason.Reasoner(wider.replace(test_triples=triples), reasoner.model)
    figures |= asked.evaluate(split=args.split).figures()
    if args.faithfulness:
        found = asked.faithfulness(split=args.split).figures()
        figures |= {"sample mrr" if key == "mrr" else key: x for key, x in found.items()}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--options", type=json.loads, help="the model's settings, as JSON")
    parser.add_argument("--time", type=float)
    parser.add_argument("--faithfulness", action="store_true")
    for flag in ("--model", "--teacher", "--device", "--out"):
        parser.add_argument(flag)
    args = parser.parse_args()
    for name in args.graphs:
        runs = []
        for seed in args.seeds:
            runs.append(measure(name, seed, args))
            listed = ", ".join(f"{key} {value:.4g}" for key, value in runs[-1].items())
            print(f"{name}, seed {seed}: {listed}", flush=True)
        if len(mrrs := [run["mrr"] for run in runs]) > 1:
            print(f"{name}: MRR {statistics.mean(mrrs):.4f} ± {statistics.stdev(mrrs):.4f}")


if __name__ == "__main__":
    main()
