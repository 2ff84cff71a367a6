"""The grounded Markov network of a batch of queries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from kgreason.data.graph import KnowledgeGraph
from kgreason.deferred import nx
from kgreason.logic import Rule


class GroundedNetwork(Data):
    """Ground atoms as nodes, and ground rules as factors between them.

    It batches with PyG's `Batch` and `DataLoader`.

    Attributes:
        atom: `[atoms, 3]`, as head, relation, tail in the graph's direction.
        is_fact: `[atoms]`, whether the atom is in the evidence.
        truth: `[atoms]`, the start of reasoning: 1 for a fact, the teacher's probability for an
            assumed atom, and 0 for an atom that has to be proved.
        rule_type: `[ground rules]`, which rule each one instantiates.
        head_index: `[ground rules]`, its head's node.
        body_index: `[ground rules, width]`, its body's nodes in the rule's order, then padding.
        body_mask: `[ground rules, width]`, false for the padding.
        query_head, query_rel: `[queries]`, the questions `(head, rel, ?)`.
        truncated: `[queries]`, whether the budget cut a join of that query short.
        answer_index: `[answers]`, the nodes that answer a query and are no facts.
        answer_query, answer_entity: `[answers]`, sorted: which query, and with which entity.
    """

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "answer_query":
            return self.num_queries
        return super().__inc__(key, value, *args, **kwargs)

    def __cat_dim__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        return 0  # PyG would join `body_index` along its last dimension.

    @property
    def num_nodes(self) -> int:
        return len(self.atom)

    @property
    def num_queries(self) -> int:
        return len(self.query_head)

    @property
    def num_ground_rules(self) -> int:
        return len(self.head_index)

    @property
    def edge_index(self) -> Tensor:
        """`[2, edges]`: from each body atom of each ground rule to that rule's head."""
        head = self.head_index[:, None].expand_as(self.body_index)
        return torch.stack([self.body_index[self.body_mask], head[self.body_mask]])

    def to_networkx(self, graph: KnowledgeGraph, rules: Sequence[Rule]) -> nx.DiGraph:
        """The factor graph, with edges from body atoms to ground rules and on to their heads.

        Atoms keep their numbers and ground rules follow. Each node has a `label` and a `kind`:
        `fact`, `assumed`, `derived` or `rule`. An atom also has its initial `truth`.
        """
        factors = nx.DiGraph()
        atoms = zip(self.atom.tolist(), self.is_fact.tolist(), self.truth.tolist(), strict=True)
        for node, (ids, is_fact, truth) in enumerate(atoms):
            kind = "fact" if is_fact else "assumed" if truth > 0 else "derived"
            factors.add_node(node, label=str(graph.atom(*ids)), kind=kind, truth=truth)
        columns = (column.tolist() for column in (self.rule_type, self.head_index, self.body_index))
        for node, (rule, head, body) in enumerate(zip(*columns, strict=True), self.num_nodes):
            factors.add_node(node, label=str(rules[rule]), kind="rule")
            factors.add_edges_from((atom, node) for atom in body[: len(rules[rule].body)])
            factors.add_edge(node, head)
        return factors


torch.serialization.add_safe_globals([GroundedNetwork])
