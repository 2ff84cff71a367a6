"""The path network's validation MRR with one part at a time taken out.

python -m benchmarks.ablation umls wn18rr-v1 fb15k-237-v1
"""

import argparse
import statistics

import torch

from kgreason.evaluation import Evaluator
from kgreason.models.paths import PathModel
from kgreason.pipeline import open_graph
from kgreason.training import train

# The weights to hold at 0, by the ends of their names, and the settings to change.
PARTS = {
    "nothing": ((), {}),
    "the gates": (("gate_terms", "gate_shared", "gate_own"), {}),
    "the profiles": (("network.profile",), {}),
    "the prior": (("by_profile.shared", "by_profile.own", "by_count.shared", "by_count.own"), {}),
    "weights that depend on the query": (("by_query", "if_asked"), {}),
    "weights that relations share": (("start.shared", "ranker.shared", "layer.shared"), {}),
    "a readout for each hop": (("by_hop.shared", "by_hop.own"), {}),
    "weight decay": ((), {"weight_decay": 0}),
    "dropout": ((), {"dropout": 0}),
}


def mrr(graph, zeroed, options, seed):
    torch.manual_seed(seed)
    model = PathModel(graph, **options)
    for name, weight in model.named_parameters():
        if name.endswith(zeroed):
            weight.requires_grad_(False).zero_()
    train(model, graph.evidence_only(), progress=False)
    return Evaluator(graph, graph.valid_triples).evaluate(model).mrr


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    graphs = list(map(open_graph, args.graphs))
    print("| Without |", " | ".join(args.graphs), "|")
    for part, change in PARTS.items():
        means = [statistics.mean(mrr(g, *change, seed) for seed in args.seeds) for g in graphs]
        print(f"| {part} |", " | ".join(f"{mean:.3f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
