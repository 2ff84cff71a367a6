"""The one rule that looks at an answer alone: whether it is taken."""

import math

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.logic import Atom, Proof, Rule, Tally, Variable

# The rule stands in for many, so it has further to go than they have.
_PACE = 5
_X, _Y, _A = map(Variable, "XYA")


class Context(torch.nn.Module):
    """`r(X,Y) :- r(A,Y)` for each direction of each relation.

    Someone who has a mother needs no second, and a city with one native is likely to have more.
    The rule does not tie the answer to the query, so it is never a proof by itself.
    """

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__()
        self.scaled = torch.nn.Parameter(
            torch.zeros(2 * graph.num_relations, 2, device=graph.device)
        )

    def forward(
        self, index: FactIndex, query: Tensor, entity: Tensor, rel: Tensor, hide: Tensor | None
    ) -> Tensor:
        """The points `[n, 2]`, with constants and without, of `entity` `[n]` for its `query` `[n]`.

        Args:
            rel, hide: `[batch]`, and `[batch]` or `[batch, k]`.
        """
        back = index.inverse(rel).index_select(0, query)
        size = index.span(entity, back).size
        if hide is not None:
            few = ((size > 0) & (size <= hide[:1].numel())).nonzero()[:, 0]
            size[few] = index.span(entity[few], back[few], hide=hide[query[few]]).size
        points = self.scaled.index_select(0, rel) * (_PACE * math.log(2))
        return points.index_select(0, query) * (size > 0)[:, None]

    def proofs(
        self, graph: KnowledgeGraph, index: FactIndex, asked: Queries, variant: int
    ) -> list[Proof | None]:
        """What the rule says about the tail of each of `asked`, if anything."""
        back = index.inverse(asked.rel)
        span = index.span(asked.tail, back, hide=asked.hide)
        weight = _PACE * self.scaled.detach()[asked.rel, variant]
        rows = ((span.size > 0) & (weight != 0)).nonzero()[:, 0]
        fact = index.triples[index.fact[span.position(rows, rows * 0)]]
        columns = rows, index.as_stored(*asked[:3])[rows], fact, weight[rows], span.size[rows]
        found: list[Proof | None] = [None] * len(weight)
        for row, ids, other, own, count in zip(*(x.tolist() for x in columns), strict=True):
            atom, premise, tally = graph.atom(*ids), graph.atom(*other), Tally(own, count, 1, 1, 0)
            first, second = (_A, _Y) if asked.rel[row] < graph.num_relations else (_X, _A)
            rule = Rule(Atom(_X, atom.relation, _Y), (Atom(first, atom.relation, second),))
            children = (Proof(premise, "fact", 1.0),)
            found[row] = Proof(atom, "rule", tally.points, rule, children, tally=tally)
        return found
