"""RARL's choice of actions in training (Hou et al., 2021)."""

from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgreason.data import FREE, KnowledgeGraph, RuleBank
from kgreason.data.rule_bank import reversed_chains
from kgreason.logic import Rule
from kgreason.mining import mine_rules
from kgreason.models.walker.beam import Beam
from kgreason.models.walker.paths import STOP
from kgreason.ops import find, find_all, offsets, scatter_max
from kgreason.ops.prefix_tree import PrefixTree

_MASKED = 0.5
_RULES_PER_RELATION = 50


def guiding_rules(graph: KnowledgeGraph, steps: int, **mining: Any) -> list[Rule]:
    """The best short chains of each relation; `mining` is any of `MiningOptions`."""
    own: dict[str, Any] = {"max_length": min(steps, 3), "rules_per_relation": _RULES_PER_RELATION}
    return mine_rules(graph, **own | mining)


class RuleGuide(torch.nn.Module):
    """Fills a beam with random walks, then with walks that follow a rule, then by the policy.

    Args:
        rules: it reads the chains of up to `steps` atoms, from both ends.
        drawn: how many of a query's candidates to pick at random.

    Attributes:
        roots: the sorted relations of the queries that have rules. They are the first nodes of the
            rules' prefix tree, in which stops fill up each rule.
        keys: `[edges]` of that tree, sorted; each is `node * width + relation - STOP`, and edge `i`
            leads to the node `len(roots) + i`.
        weight: `[edges]`, that of the best rule that takes each.
    """

    roots: Tensor
    keys: Tensor
    weight: Tensor

    def __init__(self, graph: KnowledgeGraph, rules: list[Rule], steps: int, drawn: int) -> None:
        super().__init__()
        self.width, self.drawn = 2 * graph.num_relations + 1, drawn
        bank, fits = RuleBank.encode(rules, graph)
        weight = bank.confidence.new_tensor([rule.weight for rule in compress(rules, fits)])
        kept = (bank.answer == FREE) & (bank.body[:, steps:] < 0).all(dim=1)
        head, body, weight = bank.head[kept], bank.body[kept], weight[kept].repeat(2)
        asked = torch.cat([head, head + graph.num_relations])
        body = torch.cat([body, reversed_chains(body, graph.num_relations)])
        body = pad(body, (0, steps), value=STOP)[:, :steps]

        tree = PrefixTree.build(asked, body - STOP, asked >= 0).to(graph.device)
        parent = torch.repeat_interleave(tree.first_child.diff())
        keys = parent * self.width + tree.rel[len(tree.key) :]
        self.register_buffer("roots", tree.key, persistent=False)
        self.register_buffer("keys", keys, persistent=False)
        edges = torch.cat(self._nodes(asked, body)[1:]) - len(tree.key)
        best, _ = scatter_max(weight.repeat(steps), edges, len(keys))
        self.register_buffer("weight", best, persistent=False)

    def forward(self, beam: Beam, *_: object) -> Tensor:
        """The priority `[n]` of each candidate."""
        by_rule = self.best_weight(beam, _MASKED)
        # The policy's are below 0, the rules' are about their weights, and the random ones are 2.
        priority = beam.log_prob.detach().clamp(min=-100) / 1000 + by_rule
        size = beam.query.unique_consecutive(return_counts=True)[1]
        lot = torch.rand(len(size), self.drawn, device=size.device)
        picked = offsets(size)[:-1, None] + (lot * size[:, None]).long()
        return priority.index_fill_(0, picked.flatten(), 2)

    def best_weight(self, beam: Beam, masked: float) -> Tensor:
        """`[n]`: that of the best rule that each walk follows; 0 for a `masked` share."""
        node = self._nodes(beam.paths.rel.contiguous(), beam.paths.relations)[-1]
        row, edge = find_all(self.keys // self.width, node)
        table = self.weight.new_zeros(len(node), self.width)
        weight = self.weight[edge]
        table[row, self.keys[edge] % self.width] = weight * (torch.rand_like(weight) >= masked)
        return table.flatten().index_select(0, beam.parent * self.width + beam.relation - STOP)

    def _nodes(self, asked: Tensor, relations: Tensor) -> list[Tensor]:
        """The root `[n]` of each `asked` `[n]`, and its node after each of `relations` `[n, k]`.

        A walk that has left the tree is at −1.
        """
        nodes = [find(self.roots, asked)]
        for relation in relations.unbind(1):
            edge = find(self.keys, nodes[-1] * self.width + relation - STOP)
            nodes.append(torch.where(edge < 0, -1, len(self.roots) + edge))
        return nodes
