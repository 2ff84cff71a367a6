"""Distils a teacher into a rule-based student step by step, and shows a proof in every form."""

import argparse

import torch

from kgreason.evaluation import Evaluator
from kgreason.logic import check_proof
from kgreason.mining import mine_rules
from kgreason.models.kge import ComplEx
from kgreason.models.registry import MODELS
from kgreason.models.students import Student
from kgreason.pipeline import open_graph
from kgreason.training import train
from kgreason.viz import draw_proof, to_explanation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graph", default="family", help="a benchmark or a train/valid/test folder")
parser.add_argument("--model", default="i-dcr", choices=["g-rcbm", "c-rcbm", "i-dcr", "r-cbm"])
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--drawing", default="runs/proof.png")
args = parser.parse_args()

torch.manual_seed(0)
graph = open_graph(args.graph)
teacher = ComplEx(graph, epochs=args.epochs)
train(teacher, graph)
student = Student(graph, mine_rules(graph), teacher, MODELS[args.model].layer, epochs=args.epochs)
train(student, graph)
print(Evaluator(graph).evaluate(student, teacher))

head, rel, tail = graph.test_triples[:10].unbind(1)
proof = next(proofs[0] for proofs in student.explain(head, rel, tail) if proofs)
check_proof(proof, set(graph.named(graph.triples)))
print(proof, proof.to_json(), proof.to_networkx(), to_explanation(proof, graph), sep="\n")
print(student.ground(head, rel).to_networkx(graph, student.rules))
draw_proof(proof, args.drawing)
