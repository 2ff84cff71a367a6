"""Which entities can answer a relation, in a graph with entity types."""

from collections.abc import Iterable

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph


class TypeFilter(torch.nn.Module):
    """Allows the types that a relation reaches in the evidence, and entities with no type.

    Attributes:
        active: the graph has types. If not, everything is allowed.
    """

    entity_type: Tensor
    allowed: Tensor
    candidates: Tensor

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__()
        self.active = "entity_type" in graph
        untyped = graph.edge_index.new_full((graph.num_entities,), -1)
        entity_type = graph.entity_type if self.active else untyped
        columns = len(graph.type_names) + 1 if self.active else 1
        allowed = untyped.new_zeros(2 * graph.num_relations, columns, dtype=torch.bool)
        if self.active:
            for direction, answer in zip(
                allowed.chunk(2), graph.edge_index.unbind()[::-1], strict=True
            ):
                direction[graph.edge_type, entity_type[answer]] = True
        if "known_signatures" in graph:
            allowed[graph.known_signatures.unbind(1)] = True
        allowed[:, -1] = True
        self.register_buffer("entity_type", entity_type, persistent=False)
        self.register_buffer("allowed", allowed, persistent=False)
        members = (entity_type % columns).bincount(minlength=columns)
        self.register_buffer("candidates", (allowed * members).sum(dim=1), persistent=False)

    @classmethod
    def carry_over(cls, old: KnowledgeGraph, new: KnowledgeGraph) -> KnowledgeGraph:
        """`new`, where each relation also takes the types that it takes in `old`."""
        if "entity_type" not in old or "entity_type" not in new:
            return new
        return cls.allowing(new, cls.signatures(old))

    @classmethod
    def signatures(cls, graph: KnowledgeGraph) -> list[tuple[int, str]]:
        """Each directed relation of `graph` with each type that it takes."""
        taken = cls(graph).allowed[:, :-1].nonzero().tolist()
        return [(rel, graph.type_names[kind]) for rel, kind in taken]

    @staticmethod
    def allowing(graph: KnowledgeGraph, signatures: Iterable[tuple[int, str]]) -> KnowledgeGraph:
        """`graph`, whose relations also take the types that `signatures` give them."""
        ids = {name: i for i, name in enumerate(graph.type_names)}
        pairs = {(rel, ids[name]) for rel, name in signatures if name in ids}
        if "known_signatures" in graph:
            pairs.update(map(tuple, graph.known_signatures.tolist()))
        known = graph.edge_index.new_tensor(sorted(pairs)).view(-1, 2)
        return graph.replace(known_signatures=known)

    def allows(self, rel: Tensor, entity: Tensor) -> Tensor:
        """Whether each `entity` `[n]` can answer its `rel` `[n]`."""
        return self.allowed[rel, self.entity_type[entity]]

    def mask(self, rel: Tensor) -> Tensor:
        """`[batch, entities]`: who can answer each of `rel` `[batch]`."""
        return self.allowed[rel][:, self.entity_type]

    def count(self, rel: Tensor) -> Tensor:
        """`[batch]`: how many entities can answer each of `rel` `[batch]`."""
        return self.candidates[rel]
