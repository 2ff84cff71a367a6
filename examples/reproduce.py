"""Measures teachers and students. With no options: Tables 3 and 4 of the distillation paper.

Each finished run is kept in the output folder, so the same command resumes where it stopped.
"""

import argparse
import hashlib
import itertools
import json
import statistics
import sys
import time
from pathlib import Path

import kgreason
from kgreason.cli.text import table
from kgreason.evaluation import Evaluator
from kgreason.io.atomic import write_output

SETTINGS = {
    "paper": {"rules": "published", "preset": "paper-student"},
    "published": {"rules": "published"},
    "mined": {"rules": "mined"},
}
FIGURES = ["mrr", "hits@1", "hits@3", "hits@10", "proved", "coherence", "seconds"]

parser = argparse.ArgumentParser(description=__doc__)
add = parser.add_argument
add("--graphs", nargs="+", default=["countries-s2", "countries-s3", "family", "wn18rr"])
add("--teachers", nargs="+", default=["complex", "rotate", "distmult"])
add("--students", nargs="*", default=["i-dcr", "g-rcbm", "c-rcbm"])
add("--settings", nargs="+", default=["paper", "mined"], choices=SETTINGS)
add("--seeds", nargs="+", type=int, default=[0])
add("--ceiling", action="store_true", help="a teacher's coherence with that of the next seed")
add("--config", type=Path, help="settings, in TOML")
add("--device", default="cpu")
add("--out", type=Path, default=Path("runs/reproduce"))
args = parser.parse_args()
config = args.config.read_bytes() if args.config else b""


def place(graph, *run):
    """Runs with another config are other runs."""
    digest = hashlib.sha256(repr((graph, config)).encode()).hexdigest()[:8]
    return args.out / f"{Path(graph).name}-{digest}" / "_".join(map(str, run))


def once(path, measure):
    if not (path := path.with_name(f"{path.name}.json")).exists():
        print(f"running {path}", file=sys.stderr)
        write_output(path, json.dumps(measure()).encode())
    return json.loads(path.read_text())


def tail_only(graph):
    return graph.startswith("countries")  # Its task is to name a country's region.


def run(graph, seed, save_in=None, **arguments):
    start = time.perf_counter()
    reasoner = kgreason.fit(graph, seed=seed, device=args.device, config=args.config, **arguments)
    seconds = time.perf_counter() - start
    if save_in is not None:
        reasoner.save(save_in)
    return reasoner.evaluate(tail_only=tail_only(graph)).to_json() | {"seconds": seconds}


def teacher_run(graph, teacher, seed):
    folder = place(graph, teacher, seed)
    return once(folder, lambda: run(graph, seed, folder, model=teacher))


def ceiling(graph, teacher, seed):
    teacher_run(graph, teacher, seed + 1)
    first, second = (
        kgreason.load(place(graph, teacher, number), device=args.device)
        for number in (seed, seed + 1)
    )
    evaluator = Evaluator(first.graph, tail_only=tail_only(graph))
    return {"coherence": evaluator.evaluate(first.model, second.model).coherence}


def result(graph, teacher, setting, student, seed):
    figures, folder = teacher_run(graph, teacher, seed), place(graph, teacher, seed)
    if student:
        return once(
            place(graph, teacher, setting, student, seed),
            lambda: run(graph, seed, model=student, teacher=folder, **SETTINGS[setting]),
        )
    if args.ceiling:
        path = place(graph, teacher, "ceiling", seed)
        return figures | once(path, lambda: ceiling(graph, teacher, seed))
    return figures


def summary(results, figure):
    values = [figures[figure] for figures in results if figure in figures]
    text = f"{statistics.mean(values):.{0 if figure == 'seconds' else 3}f}" if values else ""
    if figure == "mrr" and len(values) > 1:
        text += f" ±{statistics.stdev(values):.3f}"
    return text


for graph in args.graphs:
    rows = []
    models = [("", ""), *itertools.product(args.settings, args.students)]
    for teacher, (setting, student) in itertools.product(args.teachers, models):
        results = [result(graph, teacher, setting, student, seed) for seed in args.seeds]
        rows.append([teacher, setting, student, *(summary(results, name) for name in FIGURES)])
    print(f"{graph}, seeds {args.seeds} ({results[0]['protocol']})")
    print(table(["teacher", "setting", "student", *FIGURES], rows, "<<<" + ">" * 7), end="\n\n")
