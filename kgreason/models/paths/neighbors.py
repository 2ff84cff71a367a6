"""What each query sees around an entity, on any device."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Span
from kgreason.ops import ragged_range, spread_sample
from kgreason.ops.paths.layout import Edges


class Neighbors(torch.nn.Module):
    """The evidence of `graph` by *runs*: the edges that share a source and a relation.

    Each `hide` is `[n, k]`, the ids of the facts that each of `entity` `[n]` must not see, or −1.
    """

    first_run: Tensor
    run_rel: Tensor

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__()
        self.index = FactIndex.from_graph(graph)
        for name in ("first_run", "run_rel"):
            column = torch.as_tensor(getattr(self.index.adjacency, name), device=graph.device)
            self.register_buffer(name, column, persistent=False)

    def runs(self, entity: Tensor, hide: Tensor | None) -> tuple[Tensor, Tensor, Span]:
        """The row of `entity` and the relation, both `[runs]`, of each run, and its edges."""
        first, last = self.first_run[entity].long(), self.first_run[entity + 1].long()
        row, run = ragged_range(first, last - first)
        rel = self.run_rel[run].long()
        return row, rel, self.index.span(entity[row], rel, hide=None if hide is None else hide[row])

    def messages(
        self, entity: Tensor, hide: Tensor, fanout: int, salt: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The row of `entity`, the relation and the target, each `[messages]`.

        The steps that stay come first. A run of over `fanout` edges is sampled by `salt` `[n]`.
        """
        row, rel, span = self.runs(entity, hide)
        run, rank = spread_sample(span.size, span.size.clamp(max=fanout), salt[row])
        stay = torch.full_like(entity, 2 * self.index.num_relations)
        return (
            torch.cat([torch.arange(len(entity), device=entity.device), row[run]]),
            torch.cat([stay, rel[run]]),
            torch.cat([entity, self.index.target[span.position(run, rank)]]),
        )

    def ends(self, hide: Tensor) -> Tensor:
        """`[n, 2k]`: the entities of the hidden facts, or −1."""
        if self.index.num_facts == 0:
            return hide.repeat(1, 2)
        return self.index.triples[hide][..., ::2].masked_fill(hide[..., None] < 0, -1).flatten(1)

    def hidden_edges(self, hide: Tensor) -> Tensor:
        """`[n, 2k]`: the ascending positions of the hidden edges; those of no fact are past all."""
        edges = self.index.edges_of_fact[hide].flatten(1).sort(dim=1).values
        repeats = torch.nn.functional.pad(edges[:, 1:] == edges[:, :-1], (1, 0))
        return edges.masked_fill(repeats, 2 * self.index.num_facts)

    @cached_property
    def arrays(self) -> Edges:
        """For the compiled loops. Unsigned ids spare them the test for a negative index."""
        graph = self.index.adjacency
        first_run, first_edge, run_rel, target = (ids.view(np.uint32) for ids in graph[:4])
        roles = np.zeros(self.index.num_entities, np.uint64)
        np.bitwise_or.at(roles, graph.run_source, np.uint64(1) << run_rel % np.uint64(64))
        return Edges(
            first_run=first_run,
            first_edge=first_edge,
            run_rel=run_rel,
            run_weight=np.log1p(np.diff(first_edge).astype(np.float32)),
            rel=run_rel[graph.run_of],
            target=target,
            log_degree=np.log1p(np.diff(first_edge[first_run]).astype(np.float32)),
            roles=roles,
        )
