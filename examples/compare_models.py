"""Accuracy and faithfulness of each model. Finished runs are kept, so the command resumes."""

import argparse
import hashlib
import json
from pathlib import Path

import kgreason
from kgreason.cli.text import table
from kgreason.io.atomic import write_output
from kgreason.models.paths import PathModel
from kgreason.models.registry import find_model

MODELS = ["paths", "additive", "g-rcbm", "c-rcbm", "i-dcr", "r-cbm", "sce"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graphs", nargs="+", default=["demo", "kinship"])
parser.add_argument("--models", nargs="+", default=MODELS)
parser.add_argument("--config", type=Path, help="settings, in TOML")
parser.add_argument("--out", type=Path, default=Path("runs/compare"))
args = parser.parse_args()
digest = hashlib.sha256(args.config.read_bytes() if args.config else b"").hexdigest()[:8]


def fitted(graph, model):
    folder = args.out / f"{Path(graph).name}-{digest}" / model
    if not (folder / "reasoner.json").exists():
        kind = find_model(model).cls
        is_taught = "teacher" in kind.takes and not issubclass(kind, PathModel)
        teacher = fitted(graph, "complex") if is_taught else None
        kgreason.fit(graph, model=model, teacher=teacher, config=args.config).save(folder)
    return folder


def figures(graph, model):
    path = fitted(graph, model) / "figures.json"
    if not path.exists():
        reasoner = kgreason.load(path.parent)
        found = {"all queries": reasoner.evaluate().mrr} | reasoner.faithfulness().figures()
        write_output(path, json.dumps(found).encode())
    return json.loads(path.read_text())


for graph in args.graphs:
    results = {model: figures(graph, model) for model in args.models}
    columns = [*dict.fromkeys(name for found in results.values() for name in found)]
    rows = [
        [model, *(f"{found[name]:.3g}" if name in found else "–" for name in columns)]
        for model, found in results.items()
    ]
    print(f"{graph}, test split, both directions")
    print(table(["model", *columns], rows, "<" + ">" * len(columns)), end="\n\n")
