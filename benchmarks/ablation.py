"""The path network's validation MRR with one part at a time taken out.

python -m benchmarks.ablation umls wn18rr-v1 fb15k-237-v1
"""

import argparse
import json
import statistics

import torch

from kgreason.data import facts_like_validation
from kgreason.data.split import validation_sample
from kgreason.evaluation import Evaluator
from kgreason.models.paths import PathModel
from kgreason.pipeline import open_graph
from kgreason.training import train

FACTS = 4000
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
}


def mrr(graph, zeroed, options, seed):
    torch.manual_seed(seed)
    model = PathModel(graph, **options)
    model.examples = facts_like_validation(graph, seed)
    for name, weight in model.named_parameters():
        if name.endswith(zeroed):
            weight.requires_grad_(False).zero_()
    train(model, graph.evidence_only(), progress=False)
    return Evaluator(graph, validation_sample(graph.valid_triples, FACTS)).evaluate(model).mrr


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--options", type=json.loads, default={}, help="settings, as JSON")
    parser.add_argument("--without", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    graphs = [open_graph(name).to(args.device) for name in args.graphs]
    print("| Without |", " | ".join(args.graphs), "|")
    for part in args.without:
        change = PARTS[part][0], args.options | PARTS[part][1]
        means = [statistics.mean(mrr(g, *change, seed) for seed in args.seeds) for g in graphs]
        print(f"| {part} |", " | ".join(f"{mean:.3f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
