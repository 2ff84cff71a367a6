"""Searches the weights α₁, α₂ and β of semantic consistency on validation data, one at a time."""

import argparse
import functools
import tomllib
from pathlib import Path

import kgreason

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graph", default="umls", help="a benchmark, a file or a folder")
parser.add_argument("--values", nargs="+", type=float, default=[0.1, 0.3, 0.5, 0.7, 0.9])
parser.add_argument("--config", type=Path, help="other settings, in TOML")
args = parser.parse_args()
config = tomllib.loads(args.config.read_text("utf-8")) if args.config else {}
teacher = kgreason.fit(args.graph, model="complex", config=config)


@functools.cache
def validation_mrr(**weights):
    settings = config | {"walker": config.get("walker", {}) | weights}
    reasoner = kgreason.fit(args.graph, model="sce", teacher=teacher, config=settings)
    # From the history, since `evaluate` would filter with the test facts.
    mrr = max(epoch.valid_mrr for epoch in reasoner.history)
    print(f"# {weights}: validation MRR {mrr:.4f}")
    return mrr


best = dict.fromkeys(["alpha_relation", "alpha_entity", "beta"], 0.5)
for name in list(best):
    best = max((best | {name: value} for value in args.values), key=lambda w: validation_mrr(**w))
print("[walker]", *(f"{name} = {value}" for name, value in best.items()), sep="\n")
