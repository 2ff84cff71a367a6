"""Trains the SCE walker on the generated family, judges its paths, and draws the paper's plots."""

import argparse
from pathlib import Path

import kgreason
from kgreason.datasets import generate_family
from kgreason.evaluation import PlantedRules
from kgreason.viz import plot_consistency, plot_curves, plot_relations

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--people", type=int, default=400)
parser.add_argument("--config", type=Path, help="settings, in TOML")
parser.add_argument("--out", type=Path, default=Path("runs/walker"))
args = parser.parse_args()

family = generate_family(args.people)
sce = kgreason.fit(family.graph, model="sce", config=args.config)
plain = kgreason.fit(family.graph, model="multi-hop", teacher=sce, config=args.config)
for reasoner in (plain, sce):
    judged = reasoner.interpretability(scorer=PlantedRules(family.rules))
    print(f"{reasoner.name}: MRR {reasoner.evaluate().mrr:.3f}, {1 - judged.li:.1%} spurious paths")

worst, best = (judged.proofs[judged.scores.index(pick(judged.scores))] for pick in (min, max))
print(worst, best, sep="\n")
print(sce.score_path(best.atom, [step.atom for step in best.children]).consistency)

plot_curves({"multi-hop": plain.history, "sce": sce.history}, args.out / "curves.png")
plot_consistency(sce.model, judged, args.out / "consistency.png")
plot_relations(sce.model, [worst, best], args.out / "relations.png")
