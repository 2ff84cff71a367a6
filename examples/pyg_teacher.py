"""Explains a model that PyG trained: it becomes the teacher of a student that gives proofs."""

import argparse

import torch
from torch_geometric.nn import ComplEx

import kgreason
from kgreason.evaluation import Evaluator
from kgreason.models import PyGTeacher
from kgreason.pipeline import open_graph

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graph", default="demo", help="a benchmark or a train/valid/test folder")
parser.add_argument("--epochs", type=int, default=100)
parser.add_argument("--config", help="settings, in TOML")
args = parser.parse_args()

torch.manual_seed(0)
graph = open_graph(args.graph)
model = ComplEx(graph.num_entities, graph.num_relations, hidden_channels=50)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=1e-6)
loader = model.loader(*graph.triples.unbind(1), batch_size=1000, shuffle=True)
for _ in range(args.epochs):
    for batch in loader:
        optimizer.zero_grad()
        model.loss(*batch).backward()
        optimizer.step()

teacher = PyGTeacher(model, graph)
print(f"teacher: MRR {Evaluator(graph).evaluate(teacher).mrr:.3f}")

# A G-RCBM learns to reproduce its teacher's probabilities with rules. Coherence is how often the
# two then give the same first answer.
student = kgreason.fit(graph, model="g-rcbm", teacher=teacher, config=args.config)
metrics = student.evaluate()
print(f"student: MRR {metrics.mrr:.3f}, coherence with the teacher {metrics.coherence:.3f}")
print(f"distillation loss: {student.history[0].loss:.4f} to {student.history[-1].loss:.4f}")
for head, relation, _ in graph.named(graph.valid_triples[:3]):
    for answer in student.ask(head, relation, top=1):
        print(answer.proofs[0])
