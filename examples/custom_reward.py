"""Rewards a walker for right answers, and more if the path follows a confident mined rule."""

import argparse
from pathlib import Path

import kgreason
from kgreason.logic import chain_between
from kgreason.mining import mine_rules
from kgreason.models.walker import STOP, binary_reward
from kgreason.pipeline import open_graph

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graph", default="demo", help="a benchmark or a train/valid/test folder")
parser.add_argument("--config", type=Path, help="settings, in TOML")
args = parser.parse_args()

graph = open_graph(args.graph)
ids, confidence = graph.relation_ids(), {}
for rule in mine_rules(graph):
    for backwards, ends in enumerate([rule.head.terms, rule.head.terms[::-1]]):
        steps = [(rule.head.relation, backwards), *chain_between(*ends, rule.body)]
        confidence[tuple(ids[step[0]] + step[1] * len(ids) for step in steps)] = rule.weight


def rule_reward(paths, answer):
    walks = zip(paths.rel.tolist(), paths.relations.tolist(), strict=True)
    trust = [confidence.get((rel, *(r for r in steps if r != STOP)), 0) for rel, steps in walks]
    right = binary_reward(paths, answer)
    return right * (1 + right.new_tensor(trust))


for reward in (binary_reward, rule_reward):
    reasoner = kgreason.fit(graph, model="multi-hop", reward=reward, config=args.config)
    mrr, precision = (
        reasoner.evaluate(split="valid").mrr,
        reasoner.interpretability(split="valid").li,
    )
    print(f"{reward.__name__}: validation MRR {mrr:.3f}, precision of its paths {precision:.3f}")
