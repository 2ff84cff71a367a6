"""What a policy can start from: trained vectors, paths to the answers, or an encoder of paths."""

import torch
from torch import Tensor
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cosine_similarity,
    embedding,
    pad,
)
from torch_geometric.utils import softmax

from kgreason.data import Queries
from kgreason.models.walker.beam import Beam, beam_search
from kgreason.models.walker.paths import Actions, Environment, Paths
from kgreason.models.walker.policy import Policy
from kgreason.ops.selection import best_in_runs

# Outweighs any difference in log-probability.
_FIRST = 1e3
# As LMH-KGR's authors have it by default.
_RIGHT_PATHS, _WRONG_PATHS = 2, 6


def with_width(dim: int, *tables: Tensor) -> list[Tensor]:
    """The `tables` `[·, width]` as `[·, dim]`: padded, or along their common principal axes."""
    tables = tuple(table.detach() for table in tables)
    if tables[0].size(1) <= dim:
        return [pad(table, (0, dim - table.size(1))).clone() for table in tables]
    spread = torch.stack([table.T @ table / table.square().sum() for table in tables]).sum(dim=0)
    axes = torch.linalg.eigh(spread).eigenvectors[:, -dim:]
    return [table @ axes for table in tables]


def search_towards(
    answer: Tensor, policy: Policy, graph: Environment, steps: int, width: int
) -> Beam:
    """A beam that is drawn from the policy, but prefers walks that can reach `answer` `[batch]`."""

    def guide(beam: Beam, query: Tensor, actions: Actions) -> Tensor:
        drawn = beam.log_prob.detach() - torch.rand_like(beam.log_prob).log().neg().log()
        if beam.paths.moves.size(1) < steps - 2:
            return drawn
        return drawn + _FIRST * graph.leads_to(answer, query, actions)

    return beam_search(policy, graph, steps, width, guide)


def imitation_loss(right: Beam, reward: Tensor, queries: int) -> Tensor:
    """Has the gradient of `−log Σ π · reward` over each query's `right` walks; `reward` is `[n]`.

    REINFORCE raises the sum itself, and so gives up on a query that it seldom gets right.
    """
    merit = right.log_prob.detach() + reward.clamp(min=1e-6).log()
    return -(softmax(merit, right.query, num_nodes=queries) @ right.log_prob) / queries


class PathEncoder(torch.nn.Module):
    """LMH-KGR's encoder (Liu et al., 2024). It trains a policy's embeddings, and keeps a copy."""

    entity: Tensor
    relation: Tensor

    def __init__(self, policy: Policy, steps: int) -> None:
        super().__init__()
        dim = policy.dim
        self.before = torch.nn.Sequential(
            torch.nn.Linear(2 * dim * steps, 4 * dim),
            torch.nn.ReLU(),
            torch.nn.Linear(4 * dim, 2 * dim),
        )
        self.register_buffer("entity", policy.entity.detach().clone())
        self.register_buffer("relation", policy.relation.detach().clone())

    def forward(self, policy: Policy, paths: Paths) -> Tensor:
        """The log-odds `[n]` that each of `paths` ends on an answer."""
        relations = torch.column_stack([paths.rel, paths.relations % len(policy.relation)])
        entities = torch.column_stack([paths.head, paths.entities])
        steps = torch.cat(
            [embedding(relations, policy.relation), embedding(entities, policy.entity)], dim=2
        )
        return (self.before(steps[:, :-1].flatten(1)) * steps[:, -1]).sum(dim=1)

    def loss(self, policy: Policy, beam: Beam, answer: Tensor) -> Tensor:
        """The error in telling some walks to each `answer` `[batch]` from some that miss."""
        self.entity.copy_(policy.entity.detach())
        self.relation.copy_(policy.relation.detach())
        lot = torch.rand_like(beam.log_prob)
        is_right = beam.entity == answer.index_select(0, beam.query)
        parts = []
        for kind, most in (is_right, _RIGHT_PATHS), (~is_right, _WRONG_PATHS):
            rows = kind.nonzero()[:, 0]
            parts.append(rows[best_in_runs(lot[rows], beam.query[rows], most)])
        rows = torch.cat(parts)
        odds = self(policy, beam.select(rows).whole())
        error = binary_cross_entropy_with_logits(odds, is_right[rows].float(), reduction="sum")
        return error / len(answer)

    def drift(self, policy: Policy, batch: Queries) -> Tensor:
        """How far the embeddings of `batch` have turned from the encoder's, as 1 − cosine."""
        entities = torch.cat([batch.head, batch.tail])
        cosines = [
            cosine_similarity(embedding(entities, policy.entity), self.entity[entities]),
            cosine_similarity(embedding(batch.rel, policy.relation), self.relation[batch.rel]),
        ]
        return 1 - torch.cat(cosines).mean()
