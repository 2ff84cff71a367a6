"""Writes a small folder of each kind of model, with its answers, for test_released.py.

Run it with the release that defines a format: `python make_released.py tests/pipeline/format-N`.
"""

import json
import sys
from pathlib import Path

import torch
from torch_geometric.nn import DistMult

import kgreason
from kgreason.datasets import generate_family
from kgreason.models import PyGTeacher
from kgreason.nn import RuleConv

CONFIG = {
    "embedding": {"dim": 4, "epochs": 3},
    "mining": {"max_length": 2, "rules_per_relation": 3},
    "student": {"epochs": 1, "channels": 2},
    "additive": {"epochs": 2},
    "walker": {"dim": 4, "layers": 1, "epochs": 1, "rollouts": 2, "beam": 8, "hops": 2},
}
MODELS = ["additive", "g-rcbm", "c-rcbm", "i-dcr", "r-cbm", "sce", "minerva", "complex"]


class OwnGate(RuleConv):
    def __init__(self, rules, channels, **options):
        super().__init__(rules, channels, **options)
        self.trust = torch.nn.Parameter(self.prior.logit())

    def message(self, y_body, rule_type):
        return self.trust[rule_type].sigmoid() * self.tnorm(y_body)


def adapter(graph):
    model = DistMult(graph.num_entities, graph.num_relations, 4)
    for table in model.parameters():
        table.data = torch.arange(table.numel()).float().sin().view_as(table)
    return PyGTeacher(model, graph)


def answers(reasoner, queries, fallback):
    return [
        [answer.to_json() for answer in reasoner.ask(*query, top=3, fallback=fallback)]
        for query in queries
    ]


def main(out):
    graph = generate_family(24, generations=3).graph
    facts, held_out = graph.named(graph.triples), graph.named(graph.test_triples)
    queries = [(h, r, None) for h, r, _ in held_out[:3]] + [(None, *held_out[3][1:])]
    runs = {name: {"model": name} for name in MODELS} | {
        "own-layer": {"model": OwnGate},
        "adapter": {"model": "c-rcbm", "teacher": adapter(graph)},
        "added": {"graph": facts},
    }
    for name, arguments in runs.items():
        reasoner = kgreason.fit(**{"graph": graph} | arguments, config=CONFIG)
        asked, fallback = queries, name not in ("minerva", "added")
        if name == "added":
            mother = next(head for head, relation, _ in facts if relation == "mother")
            reasoner.add([(mother, "mother", "baby"), held_out[4]])
            asked = [*queries, (None, "brother", "baby"), (None, "father", "baby")]
        reasoner.save(out / name)
        expected = {
            "name": reasoner.name,
            "queries": asked,
            "fallback": fallback,
            "answers": answers(reasoner, asked, fallback),
            "mrr": reasoner.evaluate().mrr,
        }
        (out / name / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
