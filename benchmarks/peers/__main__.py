"""Times kgreason and its peers on the same data. From the checkout: python -m benchmarks.peers

A ratio is the peer's time over ours. The peaks include about 0.4 GiB for torch and kgreason,
which every entrant's process imports.
"""

import argparse
import os
import sys
from functools import partial

import torch

from benchmarks.peers import asking, counting, grounding, hop, ranking, starting, training
from benchmarks.peers.contest import Contest, hold
from kgreason.cli.text import table


def contests(reasoner):
    def on(name, work, *entrants):
        return Contest(f"{work}, {name}", [partial(e, name) for e in entrants], exact=True)

    graphs = "wn18rr", "fb15k-237"
    return {
        "start": [Contest("kgreason --help", [starting.Help, starting.ImportTorch])],
        "score": [on(name, "Score all", ranking.Scoring, ranking.Product) for name in graphs],
        "rank": [on(name, "Rank", ranking.Ours, ranking.PyKEEN) for name in graphs],
        "ground": [
            on(name, "Ground", grounding.Ours, grounding.Clingo, grounding.DuckDB)
            for name in ("family", "wn18rr")
        ],
        "count": [on("fb15k-237", "Count two-atom rules", counting.Ours, counting.DuckDB)],
        "hop": [Contest("A RuleConv hop", [hop.Ours, hop.Bare], exact=True)],
        "ask": [Contest("One ask", [partial(asking.Ours, reasoner), asking.PyKEEN])],
        "fit": [Contest("Fit ComplEx", [training.WholeFit, training.PyKEENEpoch])],
        "train": [
            Contest(
                f"Train ComplEx to {training.GOAL}",
                [training.Ours, training.PyKEEN, training.PyKEENOneVsAll, training.PyG],
            )
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(contests(''))}; by default all")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--reasoner", default="runs/additive", help="for ask; fitted if missing")
    args = parser.parse_args()
    known = contests(args.reasoner)
    if unknown := set(args.names) - set(known):
        parser.error(f"no such contest: {min(unknown)}")
    os.environ["OMP_NUM_THREADS"] = str(args.threads)

    print(f"{args.threads} threads, the median of {args.repeats} turns")
    disagree = []
    for contest in (contest for name in args.names or known for contest in known[name]):
        results = hold(contest, args.repeats, args.threads)
        rows = [
            [
                result.name,
                "> " * result.gave_up + f"{result.seconds:.4g}",
                "> " * result.gave_up + f"{result.seconds / results[0].seconds:.2f}",
                f"{result.peak_gib:.1f}",
                result.quality,
            ]
            for result in results
        ]
        header = [contest.work, "seconds", "ratio", "peak GiB", "reached"]
        print("\n" + table(header, rows, "<>>><"), flush=True)
        if contest.exact and len({result.quality for result in results}) > 1:
            disagree.append(contest.work)
    if disagree:
        sys.exit(f"the results differ: {'; '.join(disagree)}")


if __name__ == "__main__":
    main()
