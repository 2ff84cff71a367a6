"""Semantic consistency, from section 4 of the SCE paper."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear, pad

from kgreason.models.walker.paths import Paths


class Terms(NamedTuple):
    """The consistency of each step, all `[n, steps]`. NaN marks what is not defined there.

    A stop has no terms. GRC and GEC, which are the same along a path, need two real steps whose
    distances differ. LES is not defined at the last real step.
    """

    lrs: Tensor
    grc: Tensor
    les: Tensor
    gec: Tensor
    rc: Tensor
    ec: Tensor
    sc: Tensor


class SemanticConsistency(torch.nn.Module):
    """Scores how well a path's relations and entities fit its query, on frozen vectors.

    Each mean of two terms falls back on the one that is defined, unless its weight is 0.

    Args:
        entity, relation: `[entities, dim]` and `[2R, dim]`.
        steps: the length of the longest path.
        alpha_relation, alpha_entity: α₁ and α₂, the weights of the local terms.
        beta: the weight of RC against EC.
    """

    entity: Tensor
    relation: Tensor

    def __init__(
        self,
        entity: Tensor,
        relation: Tensor,
        steps: int,
        alpha_relation: float,
        alpha_entity: float,
        beta: float,
    ) -> None:
        super().__init__()
        self.register_buffer("entity", entity)
        self.register_buffer("relation", relation)
        self.alpha_relation, self.alpha_entity, self.beta = alpha_relation, alpha_entity, beta
        dim = entity.size(1)
        self.w_relation = torch.nn.Parameter(entity.new_zeros(dim, steps * dim))
        self.w_entity = torch.nn.Parameter(entity.new_zeros(dim, (steps + 1) * dim))

    def forward(self, paths: Paths) -> Terms:
        # Real steps move to the front, so that a stop parts no two neighbours.
        order = (~paths.moves).byte().argsort(dim=1, stable=True)
        real = paths.moves.gather(1, order)
        relations = (
            embedding(paths.relations.gather(1, order) * real, self.relation) * real[..., None]
        )
        entities = embedding(paths.entities.gather(1, order), self.entity) * real[..., None]
        source, reached = embedding(paths.head, self.entity), embedding(paths.end, self.entity)
        asked = embedding(paths.rel, self.relation)

        lrs = _similarity(relations, asked + _padded(relations, self.w_relation), real)
        aware = reached + _padded(torch.cat([source[:, None], entities], dim=1), self.w_entity)
        les = _similarity(entities, aware, pad(real[:, 1:], (0, 1)))
        grc = _closeness(relations + (source - reached)[:, None], real)
        gec = _closeness(entities - (source + asked)[:, None], real)
        rc, ec = _mix(lrs, grc, self.alpha_relation), _mix(les, gec, self.alpha_entity)
        terms = lrs, grc, les, gec, rc, ec, _mix(rc, ec, self.beta)
        return Terms(*(term.gather(1, order.argsort(dim=1)) for term in terms))

    def loss(self, paths: Paths, right: Tensor) -> Tensor:
        """Trains W_r and W_e to make local similarity high for the `right` `[n]` paths alone.

        The paper gives them no objective, and maximising the reward would make every cosine 1.
        """
        terms = self(paths)
        local = torch.cat([terms.lrs, terms.les], dim=1)
        share = torch.where(right, right.sum(), (~right).sum())[:, None]
        error = (local.nan_to_num() - right.float()[:, None]).square() * ~local.isnan()
        return (error / share).sum()


def _padded(vectors: Tensor, weight: Tensor) -> Tensor:
    """`weight` times the concatenated `vectors` `[n, k, dim]`, padded with zeros to its width."""
    return linear(vectors.flatten(1), weight[:, : vectors.size(1) * vectors.size(2)])


def _similarity(vectors: Tensor, target: Tensor, defined: Tensor) -> Tensor:
    """The cosines `[n, k]` of `vectors` `[n, k, dim]` with `target` `[n, dim]`, within [0, 1]."""
    length = vectors.norm(dim=2) * target.norm(dim=1, keepdim=True)
    cosine = (vectors * target[:, None]).sum(dim=2) / length.clamp(min=1e-12)
    return ((cosine + 1) / 2).masked_fill(~defined, torch.nan)


def _closeness(gaps: Tensor, real: Tensor) -> Tensor:
    """The share of falls among the changes in length of `gaps` `[n, k, dim]`, as `[n, k]`."""
    change = gaps.norm(dim=2).diff(dim=1) * real[:, 1:]
    share = (change < 0).sum(dim=1, keepdim=True) / (change != 0).sum(dim=1, keepdim=True)
    return share.where(real, torch.nan)


def _mix(first: Tensor, second: Tensor, weight: float) -> Tensor:
    total = weight * first.nan_to_num() + (1 - weight) * second.nan_to_num()
    return total / (weight * ~first.isnan() + (1 - weight) * ~second.isnan())
