"""Rebuilds Tables 2 to 5 of the SCE paper, with its figures in brackets beside ours.

Like the paper, it trains on tail queries and ranks tails. It keeps each finished run, and resumes
where it stopped. The paths of `demo`, the generated family, are scored by its planted rules, those
of WD15K by their ratings, and all others by their rule's precision on held-out facts.
"""

import argparse
import functools
import hashlib
import json
import statistics
import sys
import time
import tomllib
from pathlib import Path

import torch

import kgreason
from kgreason.cli.text import table
from kgreason.data import facts_like_validation
from kgreason.data.split import validation_sample
from kgreason.datasets import Benchmark, generate_family
from kgreason.evaluation import (
    Evaluator,
    HeldOutPrecision,
    PlantedRules,
    RatedPaths,
    interpretability,
    is_one_to_many,
)
from kgreason.io.atomic import write_output
from kgreason.models.walker import VARIANTS, Walker, settings_for
from kgreason.training import train

BASELINES = ["minerva", "multi-hop", "rarl", "rf2", "pt-mh", "ps-agent", "lmh-kgr"]
SCE = [name for name in VARIANTS if name.startswith("sce")]
# What the paper leaves open, as settings of `sce`.
READINGS = {
    "sce+transe": {"vectors": "transe"},
    "sce+random-start": {"pretrained": False},
    "sce+zero-matrices": {"learn_matrices": False},
}
MODELS = ["neural-lp", *BASELINES, *SCE, *READINGS]
TABLES = {
    "Table 2, interpretability": (MODELS, ["pr", "li", "gi", "unlisted"]),
    "Table 3, accuracy": ([*BASELINES, *SCE], ["hits@1", "hits@10", "mrr"]),
    "Table 4, MRR by kind of relation": (
        ["sce", "sce-no-global", "sce-no-local"],
        ["share of 1-to-n", "1-to-n", "1-to-1"],
    ),
    "Table 5, CPU seconds": (["multi-hop", "ps-agent", "sce"], ["an epoch", "the training"]),
    "Readings of SCE": (["pt-mh", "sce", *READINGS], ["validation mrr", "validation li"]),
}

# The paper's figures: in percent, or in seconds on its authors' hardware.
PAPER_GRAPHS = ["umls", "kinship", "fb15k-237", "wn18rr", "wd15k"]
PUBLISHED = {
    ("hits@1", "hits@10", "mrr"): """
    minerva         72.8 96.8 82.5  60.5 92.4 72.0  21.7 45.6 29.3  41.3 51.3 44.8  37.5 51.6 42.6
    multi-hop       90.2 99.1 94.2  77.5 98.6 86.0  32.7 56.4 40.7  42.1 51.7 45.0  41.1 67.9 51.2
    rarl            76.2 95.6 84.2  61.3 94.4 73.3  28.4 49.7 35.8  40.0 51.7 44.6  -    -    -
    rf2             89.6 98.5 93.3  80.1 98.3 84.4  29.8 53.5 38.6  39.9 52.7 46.4  -    -    -
    pt-mh           89.0 98.8 93.4  76.9 97.9 84.8  31.1 57.2 39.9  44.1 52.8 46.8  39.6 65.7 48.5
    ps-agent        89.0 98.6 93.0  76.7 97.6 85.3  32.2 57.3 40.9  41.9 51.1 45.0  42.6 68.5 51.5
    lmh-kgr         91.8 99.5 95.0  79.7 98.2 87.0  32.6 56.7 40.8  42.2 51.9 41.5  -    -    -
    sce             92.7 99.5 95.4  78.7 98.7 86.4  32.8 58.2 41.4  44.5 53.7 47.4  43.1 68.6 51.8
    sce-no-entity   92.4 98.8 95.1  78.3 98.4 86.3  31.9 57.4 40.5  43.5 53.3 46.9  41.3 65.8 49.9
    sce-no-relation 92.3 99.1 95.3  75.9 97.7 84.8  32.1 57.2 40.3  43.1 53.2 46.5  42.9 68.2 51.7
    """,
    ("share of 1-to-n", "1-to-n", "1-to-1"): """
    sce             99.1 72.1 89.1  100  73.7 -     76.6 28.1 72.3  52.8 66.2 23.7  50.2 38.7 63.3
    sce-no-global   99.1 71.4 83.3  100  71.2 -     76.6 27.4 71.5  52.8 66.0 22.0  50.2 37.1 61.8
    sce-no-local    99.1 71.6 85.7  100  74.1 -     76.6 27.8 72.1  52.8 66.5 22.2  50.2 37.5 63.0
    """,
    ("pr", "li", "gi"): """
    neural-lp       - - -  - - -  - - -  - - -  10.2 80.4 8.2
    multi-hop       - - -  - - -  - - -  - - -  81.5  9.4 7.7
    pt-mh           - - -  - - -  - - -  - - -  80.1  3.2 2.6
    ps-agent        - - -  - - -  - - -  - - -  88.1  9.5 8.4
    sce             - - -  - - -  - - -  - - -  89.8 10.8 9.7
    sce-no-entity   - - -  - - -  - - -  - - -  88.2 10.8 9.5
    sce-no-relation - - -  - - -  - - -  - - -  88.7 10.9 9.6
    """,
    ("an epoch",): """
    multi-hop       23  29  1817 304   956
    ps-agent        81 200 10404 608 13663
    sce             25  34  1967 357  1120
    """,
}
PAPER = {
    (graph, model, figure): value
    for figures, text in PUBLISHED.items()
    for model, *values in map(str.split, text.strip().splitlines())
    for (graph, figure), value in zip(
        [(graph, figure) for graph in PAPER_GRAPHS for figure in figures], values, strict=True
    )
    if value != "-"
}
# Past these, an embedding model's validation MRR barely moves.
EMBEDDING_SETTINGS = {
    "wn18rr": {"epochs": 12, "mixed_precision": True},
    "fb15k-237": {"epochs": 8, "mixed_precision": True},
}
# Where the comparison does not use the default schedule. It has many runs, so Kinship's are short.
SCHEDULES = {
    **{("kinship", model): {"epochs": 16} for model in ("pt-mh", *SCE, "sce+zero-matrices")},
    **{("demo", model): {"epochs": 20, "dropout": 0.1, "entropy": 0.02} for model in MODELS},
}
JUDGED_FACTS = 1000

parser = argparse.ArgumentParser(description=__doc__)
add = parser.add_argument
add("--graphs", nargs="+", default=["demo", "umls", "kinship", "wn18rr", "fb15k-237"])
add("--models", nargs="+", default=MODELS, choices=MODELS)
add("--teacher", default="complex")
add("--seeds", nargs="+", type=int, default=[0, 1, 2])
add("--config", type=Path, help="settings, in TOML")
add("--quick", action="store_true", help="train for a few steps only, to try the script")
add("--no-training", action="store_true", help="only print the runs that have finished")
add("--device", default="cpu")
add("--out", type=Path, default=Path("runs/reproduce-sce"))
args = parser.parse_args()
config = tomllib.loads(args.config.read_text("utf-8")) if args.config else {}
quick = {"epochs": 1, "epoch_size": 256} if args.quick else {}


def folder_of(graph):
    digest = hashlib.sha256(repr((graph, config, args.teacher, args.quick)).encode())
    return args.out / f"{Path(graph).name}-{digest.hexdigest()[:8]}"


def fit(name, model, seed=0):
    own = EMBEDDING_SETTINGS.get(name, {}) | config.get("embedding", {})
    settings = config | {"embedding": own}
    return kgreason.fit(
        name, model=model, options=quick, config=settings, seed=seed, device=args.device
    )


@functools.lru_cache(maxsize=2)
def embedding_model(name, model):
    """All walkers on a graph share it."""
    if not ((folder := folder_of(name) / model) / "reasoner.json").exists():
        fit(name, model).save(folder)
    return kgreason.load(folder, device=args.device)


@functools.lru_cache(maxsize=1)
def scorer_of(name):
    if name == "wd15k":
        return RatedPaths(Benchmark(name).path_scores())
    if name == "demo":
        return PlantedRules(generate_family().rules)
    return HeldOutPrecision(embedding_model(name, args.teacher).trained_on)


def measure(model, graph, scorer):
    figures, is_rated = {}, isinstance(scorer, RatedPaths)
    splits = {"validation ": validation_sample(graph.valid_triples), "": graph.test_triples}
    for prefix, triples in splits.items():
        ranks = Evaluator(graph, triples, tail_only=True).ranks(model)
        sample = triples if is_rated else validation_sample(triples, JUDGED_FACTS)
        judged = interpretability(model, graph, sample, scorer)
        own = judged.figures() | {"mrr": ranks.reciprocal().mean()}
        figures |= {prefix + name: value for name, value in own.items()}
    many = is_one_to_many(graph, graph.test_triples)
    figures |= {f"hits@{k}": (ranks <= k).double().mean() for k in (1, 10)}
    figures["share of 1-to-n"] = many.double().mean()
    for kind, rows in ("1-to-n", many), ("1-to-1", ~many):
        if rows.any():
            figures[kind] = ranks[rows].reciprocal().mean()
    if is_rated:
        figures["unlisted"] = scorer.unlisted_share(judged.proofs)
    return {name: 100 * float(value) for name, value in figures.items()}


def run(name, model, seed):
    teacher = embedding_model(name, args.teacher)
    graph, variant = teacher.trained_on, model.partition("+")[0]
    if model == "neural-lp":
        return measure(fit(name, model, seed).model, graph, scorer_of(name))
    options = {"variant": variant, "directions": "tails"} | READINGS.get(model, {})
    options |= SCHEDULES.get((name, model), {})
    options = settings_for(name, options | config.get("walker", {}) | quick)
    vectors = embedding_model(name, "transe") if options.get("vectors") == "transe" else teacher
    # Not by `fit`, whose probabilities and validations would take as long as the training.
    torch.manual_seed(seed)
    walker = Walker(graph, teacher.model, embeddings=vectors.model, **options)
    walker.examples, start = facts_like_validation(graph, seed), time.process_time()
    epochs = len(train(walker, graph.replace(valid_triples=graph.valid_triples[:0]), name=model))
    seconds, size = time.process_time() - start, len(walker.training_queries().head)
    passes = epochs * min(walker.options.epoch_size or size, size) / graph.num_edges
    cost = {"an epoch": seconds / passes, "the training": seconds}
    return measure(walker, graph, scorer_of(name)) | cost


def path_of(graph, model, seed):
    return folder_of(graph) / f"{model}_{seed}.json"


def cell(graph, model, figure, runs):
    values = [own[figure] for own in runs if figure in own]
    parts = [f"{statistics.mean(values):.1f}"] if values else []
    if len(values) > 1:
        parts.append(f"±{statistics.stdev(values):.1f}")
    if (graph, model, figure) in PAPER:
        parts.append(f"({PAPER[graph, model, figure]})")
    return " ".join(parts)


def print_table(title, graph, models, figures):
    cells = {}
    for model in models:
        paths = (path_of(graph, model, seed) for seed in args.seeds)
        runs = [json.loads(path.read_text()) for path in paths if path.exists()]
        cells[model] = {figure: cell(graph, model, figure, runs) for figure in figures}
        cells[model]["seeds"] = str(len(runs) or "")
    shown = [name for name in ("seeds", *figures) if any(row[name] for row in cells.values())]
    if rows := [[model, *map(row.get, shown)] for model, row in cells.items() if any(row.values())]:
        print(f"{title}: {graph}")
        print(table(["model", *shown], rows, "<" + ">" * len(shown)), end="\n\n")


for seed in [] if args.no_training else args.seeds:  # Every cell once, before any second seed.
    for graph in args.graphs:
        for model in args.models:
            if not (path := path_of(graph, model, seed)).exists():
                print(f"running {path}", file=sys.stderr)
                write_output(path, json.dumps(run(graph, model, seed)).encode())

print("Tails only, on the test split, in percent. The paper's figures are in brackets.")
print("Its Table 4 has another protocol than its Table 3, so compare only the differences there.\n")
for title, (models, figures) in TABLES.items():
    # The paper judges paths on WD15K alone.
    for graph in dict.fromkeys([*args.graphs, *["wd15k"] * ("li" in figures)]):
        print_table(title, graph, [model for model in models if model in args.models], figures)
