"""From a graph to new facts with proofs."""

import argparse

import kgreason

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graph", default="demo", help="a benchmark, a file or a folder")
parser.add_argument("--out", default="runs/quickstart")
parser.add_argument("--config", help="settings, in TOML")
args = parser.parse_args()

kgreason.fit(args.graph, config=args.config).save(args.out)

reasoner = kgreason.load(args.out)
print(reasoner.evaluate())
for head, relation, _ in reasoner.graph.named(reasoner.graph.valid_triples[:3]):
    for answer in reasoner.ask(head=head, relation=relation, top=2):
        print(f"\n{answer.entity} ({answer.score:.3f})\n{answer.proofs[0]}")
