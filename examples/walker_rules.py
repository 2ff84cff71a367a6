"""Adds a walker's frequent paths to the mined rules, and sees on validation facts if they help."""

import argparse
from collections import Counter
from pathlib import Path

import torch

import kgreason
from kgreason.data import FREE, MAX_CHAIN, RuleBank
from kgreason.evaluation import proof_steps
from kgreason.mining import mine_bank
from kgreason.pipeline import open_graph
from kgreason.pipeline.settings import gather_settings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graph", default="demo", help="a benchmark or a train/valid/test folder")
parser.add_argument("--walker", type=Path, help="a saved walker; by default one is trained")
parser.add_argument("--facts", type=int, default=3000, help="how many facts the walker explains")
parser.add_argument("--config", type=Path, help="settings, in TOML")
args = parser.parse_args()

graph = open_graph(args.graph)
walker = (
    kgreason.load(args.walker)
    if args.walker
    else kgreason.fit(graph, model="sce", config=args.config)
)
ids, paths = graph.relation_ids(), Counter()
torch.manual_seed(0)
facts = torch.randperm(graph.num_edges)[: args.facts]
for proofs in walker.model.explain(*graph.triples[facts].T.contiguous(), hide=facts, top=5):
    for proof in proofs:
        body = [ids[step.relation] + step.inverted * len(ids) for step in proof_steps(proof)]
        paths[ids[proof.atom.relation], *body, *[-1] * (MAX_CHAIN - len(body))] += 1

frequent = torch.tensor([path for path, count in paths.items() if count > 1 and len(path) == 6])
free, sides = torch.full_like(frequent[:, 0], FREE), frequent[:, :2] >= 0
proposed = RuleBank(frequent[:, 0], frequent[:, 1:], free, free, sides, free * 0, free * 0.0)
mined = mine_bank(graph, **gather_settings(args.config).mining)
for name, bank in (("mined", mined), ("with the walker's", RuleBank.join([mined, proposed]))):
    rules = bank.named(graph)
    student = kgreason.fit(graph, model="additive", rules=rules, teacher="none", config=args.config)
    print(f"{name}: {bank.size} rules, validation MRR {student.evaluate(split='valid').mrr:.4f}")
