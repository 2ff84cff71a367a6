"""Turns the paths of an answer into chain rules with their points."""

from functools import cache

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph, Queries
from kgreason.logic import Proof
from kgreason.models.paths.neighbors import Neighbors
from kgreason.models.paths.records import ChainRules
from kgreason.models.paths.search import Trace
from kgreason.ops.paths.chains import Chains
from kgreason.ops.selection import best_in_groups

# A rule may lead an answer's proofs if it is among the largest, with this much of the very largest.
_MAY_LEAD, _REAL_SHARE = 12, 0.1


class ProofWriter:
    """Names paths in the evidence of `graph`."""

    def __init__(self, graph: KnowledgeGraph, neighbors: Neighbors) -> None:
        self.entities, self.neighbors = graph.entity_names, neighbors
        self.rules = ChainRules(neighbors.index, graph.relation_names)

    def __call__(self, trace: Trace, top: int) -> list[list[Proof]]:
        """Up to `top` proofs of each answer, of which the first has the prior as its context."""
        _, asked, chains, is_exact, prior = trace
        chains = chains.select(self._shown(asked, chains, top))
        queries = list(zip(*(x.tolist() for x in (*asked[:3], is_exact)), strict=True))
        proofs: list[list[Proof]] = [[] for _ in queries]
        # The paths of one query share many facts.
        contexts, fact = self._contexts(asked, prior), cache(self._fact)
        rules, relations = self.rules.named(_table(asked, chains)), len(self.rules.relations)
        for rule, answer, stops, via, points, paths in zip(
            rules, *(column.tolist() for column in chains), strict=True
        ):
            head, rel, tail, exact = queries[answer]
            facts = tuple(map(fact, stops[1 : len(rule.body) + 1], via[1:], stops))
            proofs[answer].append(
                Proof(
                    contexts[answer].atom,
                    "rule",
                    points,
                    self.rules.of_loop(rel, via[1]) if head == tail else rule,
                    facts[::-1] if rel < relations else facts,
                    context=None if proofs[answer] else contexts[answer],
                    groundings=paths,
                    attribution=not exact,
                )
            )
        return proofs

    def _shown(self, asked: Queries, chains: Chains, top: int) -> Tensor:
        """The rows of up to `top` chains of each answer, in the order of its proofs.

        The most reliable rule with a real share leads. The others are those that weigh most:
        first those for the answer, then those against it.
        """
        row = torch.arange(len(chains.answer), device="cpu")
        first = torch.searchsorted(chains.answer, chains.answer)
        has_share = chains.points > (_REAL_SHARE * chains.points[first]).clamp(min=0)
        able = row[(row == first) | ((row < first + _MAY_LEAD) & has_share)]
        reliability = self.rules.reliability(_table(asked, chains.select(able)))
        leaders = able[best_in_groups(reliability, chains.answer[able], 1)]
        if top == 1:
            return leaders
        weight = chains.points.abs().index_fill(0, leaders, torch.inf)
        rows = best_in_groups(weight, chains.answer, top)
        is_against = (chains.points[rows] < 0) & (weight[rows] < torch.inf)
        return rows[is_against.argsort(stable=True)]

    def _contexts(self, asked: Queries, prior: Tensor) -> list[Proof]:
        """Each answer's `prior` `[n]`, with one of the facts that it is learned from.

        That is a fact in which it answers the same relation, or else one of its commonest kind.
        """
        index, names = self.neighbors.index, self.entities
        row, rel, span = self.neighbors.runs(asked.tail, asked.hide)
        is_asked = rel == index.inverse(asked.rel)[row]
        run = best_in_groups(span.size + index.num_facts * (is_asked & (span.size > 0)), row, 1)
        other = index.target[span.position(run, torch.zeros_like(run))]
        columns = *asked[:3], rel[run], other, span.size[run], prior
        rule, fact = cache(self.rules.of_context), cache(self._fact)
        return [
            Proof(
                self.rules.atom(names[head], asked_rel, names[tail]),
                "rule",
                points,
                rule(asked_rel, via, head == tail),
                (fact(tail, via, end),),
                groundings=count,
            )
            for head, asked_rel, tail, via, end, count, points in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]

    def _fact(self, source: int, rel: int, target: int) -> Proof:
        return Proof(
            self.rules.atom(self.entities[source], rel, self.entities[target]), "fact", 1.0
        )


def _table(asked: Queries, chains: Chains) -> Tensor:
    """`chains` as `ChainRules` takes them."""
    return torch.column_stack([asked.rel.cpu()[chains.answer].int(), chains.rel[:, 1:]])
