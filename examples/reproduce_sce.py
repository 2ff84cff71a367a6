"""Rebuilds Tables 2 to 5 of the SCE paper, for tails alone. It resumes where it stopped.

`demo`, the generated family, stands in for WD15K: its paths are scored by its planted rules, and
those of other graphs by their rule's precision on held-out facts.
"""

import argparse
import hashlib
import json
import statistics
import sys
import time
from pathlib import Path

import kgreason
from kgreason.cli.text import table
from kgreason.datasets import Benchmark, generate_family
from kgreason.evaluation import PlantedRules, RatedPaths, is_one_to_many
from kgreason.io.atomic import write_output
from kgreason.models.walker import VARIANTS

TABLES = {
    "Table 2, interpretability": ["pr", "li", "gi", "unlisted"],
    "Table 3, accuracy": ["hits@1", "hits@10", "mrr"],
    "Table 4, MRR by kind of relation": ["share of 1-to-n", "1-to-n", "1-to-1"],
    "Table 5, time with validation": ["epochs", "seconds an epoch"],
}

parser = argparse.ArgumentParser(description=__doc__)
add = parser.add_argument
add("--graphs", nargs="+", default=["demo", "umls", "kinship", "wn18rr", "fb15k-237"])
add("--models", nargs="+", default=list(VARIANTS), choices=VARIANTS)
add("--teacher", default="complex")
add("--seeds", nargs="+", type=int, default=[0, 1, 2])
add("--config", type=Path, help="settings, in TOML")
add("--device", default="cpu")
add("--out", type=Path, default=Path("runs/reproduce-sce"))
args = parser.parse_args()
config = args.config.read_bytes() if args.config else b""
common = {"config": args.config, "device": args.device}


def scorer_of(graph):
    if graph == "wd15k":
        return RatedPaths(Benchmark(graph).path_scores())
    return PlantedRules(generate_family().rules) if graph == "demo" else None


def measure(reasoner, scorer):
    judged = reasoner.interpretability(scorer=scorer)
    figures = reasoner.evaluate(tail_only=True).figures() | judged.figures()
    if isinstance(scorer, RatedPaths):
        figures["unlisted"] = scorer.unlisted_share(judged.proofs)
    many = is_one_to_many(reasoner.graph, reasoner.graph.test_triples)
    for kind, present in (("1-to-n", many.any()), ("1-to-1", not many.all())):
        if present:
            figures[kind] = reasoner.evaluate(tail_only=True, relations=kind).mrr
    return figures | {"share of 1-to-n": float(many.float().mean())}


def result(graph, model, seed):
    """All walkers of a graph share one teacher."""
    digest = hashlib.sha256(repr((graph, config, args.teacher)).encode()).hexdigest()[:8]
    folder = args.out / f"{Path(graph).name}-{digest}"
    teacher, path = folder / args.teacher, folder / f"{model}_{seed}.json"
    if not (teacher / "reasoner.json").exists():
        kgreason.fit(graph, model=args.teacher, **common).save(teacher)
    if not path.exists():
        print(f"running {path}", file=sys.stderr)
        start = time.perf_counter()
        reasoner = kgreason.fit(graph, model=model, teacher=teacher, seed=seed, **common)
        epochs, seconds = len(reasoner.history), time.perf_counter() - start
        reasoner.save(path.with_suffix(""))
        cost = {"epochs": epochs, "seconds an epoch": seconds / epochs}
        write_output(path, json.dumps(measure(reasoner, scorer_of(graph)) | cost).encode())
    return json.loads(path.read_text())


def summary(runs, figure):
    values, digits = [run[figure] for run in runs], 1 if "epoch" in figure else 3
    spread = f" ±{statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{spread}"


for graph in args.graphs:
    results = {model: [result(graph, model, seed) for seed in args.seeds] for model in args.models}
    for title, figures in TABLES.items():
        figures = [name for name in figures if name in results[args.models[0]][0]]
        rows = [[m, *(summary(runs, name) for name in figures)] for m, runs in results.items()]
        print(f"{title}: {graph}, test split, tails only, seeds {args.seeds}")
        print(table(["model", *figures], rows, "<" + ">" * len(figures)), end="\n\n")
