"""A model written outside the package: fitted, saved, loaded, asked, evaluated and reported.

From this file's folder, the command line takes it too:

    kgreason fit demo --model own_model:Implications --out runs/own
    kgreason suggest runs/own --model own_model:Implications
"""

import argparse
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

import kgreason
from kgreason.data import FactIndex
from kgreason.logic import Atom, Proof, Rule, Variable
from kgreason.models import LinkPredictor
from kgreason.viz import write_report

X, Y = Variable("X"), Variable("Y")


class Implications(LinkPredictor):
    """Learns how strongly each relation between two entities speaks for each other relation."""

    inductive = True
    about = "It looks at how two entities are related already, and shows that fact as its proof."

    def __init__(self, graph, start=0.1, **options):
        super().__init__(graph, **options)
        directed = 2 * graph.num_relations
        self.weight = torch.nn.Parameter(torch.full((directed, directed), start))
        self.index = FactIndex.from_graph(graph)

    def points(self, head, rel, hide):
        scores = self.weight.new_zeros(len(head), self.graph.num_entities)
        for other in range(len(self.weight)):
            row, entity = self.index.neighbors(head, torch.full_like(rel, other), hide)
            weight = self.weight[rel[row], other] * (rel[row] != other)  # No fact proves itself.
            scores = scores.index_put((row, entity), weight, accumulate=True)
        return scores

    def loss(self, batch):
        return cross_entropy(self.points(batch.head, batch.rel, batch.hide), batch.tail)

    def predict(self, head, rel, hide=None):
        """Sparse scores, so that only entities with a proof are answers."""
        return self.points(head, rel, hide).to_sparse()

    def explain(self, head, rel, tail, hide=None, top=1):
        proofs = [[] for _ in head]
        for other in range(len(self.weight)):
            fact = self.index.lookup(head, torch.full_like(rel, other), tail, hide)
            for row in ((fact >= 0) & (rel != other)).nonzero()[:, 0].tolist():
                ends = [self.graph.entity_names[entity] for entity in (head[row], tail[row])]
                rule = Rule(self.atom(rel[row], X, Y), (self.atom(other, X, Y),))
                premise = Proof(self.atom(other, *ends), "fact", 1.0)
                score = self.weight[rel[row], other].item()
                proofs[row].append(
                    Proof(self.atom(rel[row], *ends), "rule", score, rule, (premise,))
                )
        # The strongest reasons for the answer come first, and then those against it.
        return [sorted(own, key=lambda p: (p.score < 0, -abs(p.score)))[:top] for own in proofs]

    def with_evidence(self, graph):
        twin = super().with_evidence(graph)
        twin.index = FactIndex.from_graph(graph)
        return twin

    def atom(self, rel, source, target):
        """A relation's id past the last one stands for its inverse."""
        is_inverse, relation = divmod(int(rel), self.graph.num_relations)
        head, tail = (target, source) if is_inverse else (source, target)
        return Atom(head, self.graph.relation_names[relation], tail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="demo", help="a benchmark, a file or a folder")
    parser.add_argument("--out", type=Path, default=Path("runs/own"))
    args = parser.parse_args()

    options = {"start": 0.5, "epochs": 10, "learning_rate": 0.3}
    kgreason.fit(args.graph, model=Implications, options=options, out=args.out)
    reasoner = kgreason.load(args.out, model=Implications)
    print(f"MRR {reasoner.evaluate().mrr:.3f}")
    for head, relation, _ in reasoner.graph.named(reasoner.graph.valid_triples[:5]):
        for answer in reasoner.ask(head, relation, top=1):
            print(*answer.proofs)
    write_report(reasoner, args.out / "report.html")
