"""Facts posed as questions."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph


class Queries(NamedTuple):
    """A batch of questions `(head, rel, ?)`, each with one right answer.

    Attributes:
        head: `[batch]`, the known entity.
        rel: `[batch]`; `r + R` asks for the head of the relation `r`.
        tail: `[batch]`, the answer.
        hide: `[batch]`, the id of the fact itself, or −1 if it is not in the evidence.
    """

    head: Tensor
    rel: Tensor
    tail: Tensor
    hide: Tensor

    @classmethod
    def from_triples(cls, triples: Tensor, num_relations: int, *, evidence: bool = False) -> Self:
        """The tail queries of `triples` `[n, 3]`, then their head queries.

        Args:
            evidence: `triples` is a graph's evidence, in order, so each must hide itself.
        """
        head, rel, tail = triples.unbind(1)
        fact = torch.arange(len(head), device=head.device) if evidence else torch.full_like(rel, -1)
        return cls(
            torch.cat([head, tail]),
            torch.cat([rel, rel + num_relations]),
            torch.cat([tail, head]),
            fact.repeat(2),
        )

    @classmethod
    def from_facts(cls, graph: KnowledgeGraph, facts: Tensor | None = None) -> Self:
        """As `from_triples`, for the ids `facts` `[n]` or all the evidence. Each hides itself."""
        if facts is None:
            return cls.from_triples(graph.triples, graph.num_relations, evidence=True)
        (head, tail), rel = graph.edge_index[:, facts], graph.edge_type[facts]
        queries = cls.from_triples(torch.stack([head, rel, tail], dim=1), graph.num_relations)
        return queries._replace(hide=facts.repeat(2))

    @property
    def hidden(self) -> Tensor | None:
        """`hide`, or None if no query hides a fact, which makes look-ups cheaper."""
        return self.hide if (self.hide >= 0).any() else None

    def select(self, rows: Tensor | slice) -> Self:
        return type(self)(*(column[rows] for column in self))
