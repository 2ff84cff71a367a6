"""Reads proofs off the winners of a network's hops."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from kgreason.data import GroundedNetwork, KnowledgeGraph
from kgreason.logic import Proof, Rule
from kgreason.nn import Hop, RuleConv
from kgreason.ops import find


class ProofReader:
    """Turns the states `hops` of one network into proof trees.

    Args:
        h: `[atoms, channels]`, the embeddings before the first hop, if the layer reads any.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        rules: Sequence[Rule],
        layer: RuleConv,
        network: GroundedNetwork,
        h: Tensor | None,
        hops: Sequence[Hop],
    ) -> None:
        self.graph, self.rules, self.layer = graph, rules, layer
        self.network, self.hops = network, hops
        self.h_before = [h, *(hop.h for hop in hops)]

    def best(self, query: Tensor, entity: Tensor, top: int) -> list[list[Proof]]:
        """Up to `top` proofs, best first, of each answer `entity` `[n]` to its `query` `[n]`."""
        network, value, width = self.network, self.hops[-1].value, self.graph.num_entities
        answer = find(network.answer_query * width + network.answer_entity, query * width + entity)
        node = torch.cat([network.answer_index, answer.new_full((1,), -1)])[answer]
        factor = (torch.isin(network.head_index, node) & (value > -torch.inf)).nonzero()[:, 0]
        wins = self.hops[-1].winner[network.head_index[factor]] == factor
        factor = factor[
            value[factor].masked_fill(wins, torch.inf).argsort(descending=True, stable=True)
        ]

        proofs: dict[int, dict[tuple, Proof]] = defaultdict(dict)
        for head, number in zip(network.head_index[factor].tolist(), factor.tolist(), strict=True):
            if len(proofs[head]) < top:
                # In a network that is not unfolded, a winner can lead back to its own head.
                proof = self._of_ground_rule(number, len(self.hops)).without_cycles()
                proofs[head].setdefault(tuple((s.atom, s.rule) for s in proof.walk()), proof)
        return [sorted(proofs[head].values(), key=lambda p: -p.score) for head in node.tolist()]

    def _of_ground_rule(self, factor: int, hop: int) -> Proof:
        """The proof that ends in the ground rule `factor`, as it fired at `hop` (from 1)."""
        network, h = self.network, self.h_before[hop - 1]
        rule = self.rules[int(network.rule_type[factor])]
        body = network.body_index[factor]
        formula = None
        if h is not None:
            h_body = h[body] * network.body_mask[factor, :, None]
            formula = self.layer.formula(rule, network.rule_type[factor, None], h_body[None])
        return Proof(
            atom=self.graph.atom(*network.atom[network.head_index[factor]].tolist()),
            kind="rule",
            score=self._score(factor, self.hops[hop - 1]),
            rule=rule,
            children=tuple(
                self._of_atom(node, hop - 1) for node in body.tolist()[: len(rule.body)]
            ),
            formula=formula,
        )

    def _score(self, factor: int, hop: Hop) -> float:
        """A ground rule's value. If the layer aggregates in its own way, the winner has its
        head's truth instead, and the others have as much of that as their values compare."""
        value, head = float(hop.value[factor]), self.network.head_index[factor]
        if self.layer.aggregates_plainly or (winner := int(hop.winner[head])) < 0:
            return value
        best = float(hop.value[winner])
        return float(hop.y[head]) * (value / best if 0 <= value < best else 1)

    def _of_atom(self, node: int, hop: int) -> Proof:
        if hop > 0 and (winner := int(self.hops[hop - 1].winner[node])) >= 0:
            return self._of_ground_rule(winner, hop)
        atom = self.graph.atom(*self.network.atom[node].tolist())
        if self.network.is_fact[node]:
            return Proof(atom, "fact", 1.0)
        return Proof(atom, "assumed", float(self.network.truth[node]))
