"""Trains an embedding model, and compares it with a second one from another seed."""

import argparse

import torch

from kgreason.evaluation import Evaluator
from kgreason.models.kge import EMBEDDING_MODELS
from kgreason.pipeline import open_graph
from kgreason.training import train

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graph", default="umls", help="a benchmark or a train/valid/test folder")
parser.add_argument("--model", default="complex", choices=EMBEDDING_MODELS)
parser.add_argument("--epochs", type=int, default=100)
args = parser.parse_args()

graph = open_graph(args.graph)
models = []
for seed in (0, 1):
    torch.manual_seed(seed)
    models.append(EMBEDDING_MODELS[args.model](graph, epochs=args.epochs))
    train(models[-1], graph)

metrics = Evaluator(graph).evaluate(models[0], teacher=models[1])
print(f"MRR {metrics.mrr:.3f} ({metrics.protocol})")
print(f"coherence with itself reseeded: {metrics.coherence:.3f}")
