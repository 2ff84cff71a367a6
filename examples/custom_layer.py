"""A new neuro-symbolic layer: trained, evaluated, explained, saved and reloaded."""

import argparse

import torch
from torch import Tensor
from torch_geometric.loader import DataLoader

import kgreason
from kgreason.data import KnowledgeGraph
from kgreason.data.mirrors import hide_mirrors
from kgreason.models.students import Student
from kgreason.nn import RuleConv


class PrototypeGate(RuleConv):
    """Trusts a rule where the head atom resembles that rule's prototype."""

    def __init__(self, rules, channels, **options):
        super().__init__(rules, channels, **options)
        self.prototype = torch.nn.Parameter(torch.zeros(self.num_rules, channels))
        self.trust = torch.nn.Parameter(self.prior.logit())

    def message(self, y_body: Tensor, h_i: Tensor, rule_type: Tensor) -> Tensor:
        distance = (h_i - self.prototype[rule_type]).square().mean(dim=-1)
        return torch.sigmoid(self.trust[rule_type] - distance) * self.tnorm(y_body)


def train_in_a_plain_loop(student: Student, graph: KnowledgeGraph, epochs: int) -> None:
    """The same training with nothing but PyTorch and PyG: one grounded network for each query."""
    queries = hide_mirrors(student.training_queries(), graph)
    sample = map(queries.select, torch.randperm(len(queries.head))[:512, None])
    networks = [student.ground(query.head, query.rel, query.hide) for query in sample]
    optimizer = student.optimizer()
    for epoch in range(1, epochs + 1):
        total = 0.0
        for batch in DataLoader(networks, batch_size=64, shuffle=True):
            optimizer.zero_grad()
            loss = (student(batch) - student.targets(batch)).square().sum() / 2
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(networks):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="demo", help="a benchmark, a file or a folder")
    parser.add_argument("--out", default="runs/prototype")
    parser.add_argument("--config", help="settings, in TOML")
    args = parser.parse_args()

    kgreason.fit(args.graph, model=PrototypeGate, config=args.config).save(args.out)
    reasoner = kgreason.load(args.out, model=PrototypeGate)
    print(reasoner.evaluate())
    for head, relation, _ in reasoner.graph.named(reasoner.graph.valid_triples[:3]):
        for answer in reasoner.ask(head, relation, top=1):
            print(answer.proofs[0])

    torch.manual_seed(0)
    rules = [rule for rule, _ in reasoner.rules()]
    student = Student(reasoner.graph, rules, reasoner.teacher, PrototypeGate)
    train_in_a_plain_loop(student, reasoner.graph, epochs=3)
