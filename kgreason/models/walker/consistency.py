"""Semantic consistency, from section 4 of the SCE paper."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear, pad

from kgreason.models.walker.paths import Paths

_MOST_ROWS_OF_PRODUCTS = 1024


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
        relations, entities = (
            paths.relations.gather(1, order) * real,
            paths.entities.gather(1, order),
        )
        steps = paths._replace(relations=relations, entities=entities)
        rows = (1 + real.size(1)) * (len(self.relation) + len(self.entity)) + len(self.entity)
        few = rows <= min(_MOST_ROWS_OF_PRODUCTS, len(real))
        measure = self._by_products if few else self._by_vectors
        relation_cosine, entity_cosine, relation_gap, entity_gap = measure(steps, real, paths.end)

        lrs = ((relation_cosine + 1) / 2).masked_fill(~real, torch.nan)
        les = ((entity_cosine + 1) / 2).masked_fill(~pad(real[:, 1:], (0, 1)), torch.nan)
        grc, gec = _closeness(relation_gap, real), _closeness(entity_gap, real)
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

    def _by_vectors(self, steps: Paths, real: Tensor, end: Tensor) -> list[Tensor]:
        """The cosines of LRS and LES and the distances of GRC and GEC, all `[n, k]`.

        Args:
            steps: with the steps that are `real` `[n, k]` first.
            end: `[n]`, the entities reached.
        """
        relations = embedding(steps.relations, self.relation) * real[..., None]
        entities = embedding(steps.entities, self.entity) * real[..., None]
        source, reached = embedding(steps.head, self.entity), embedding(end, self.entity)
        asked = embedding(steps.rel, self.relation)
        visited = torch.cat([source[:, None], entities], dim=1)
        return [
            _cosine(relations, asked + _padded(relations, self.w_relation)),
            _cosine(entities, reached + _padded(visited, self.w_entity)),
            (relations + (source - reached)[:, None]).norm(dim=2),
            (entities - (source + asked)[:, None]).norm(dim=2),
        ]

    def _by_products(self, steps: Paths, real: Tensor, end: Tensor) -> list[Tensor]:
        """The same from a table of inner products: on a small graph, paths outnumber vectors."""
        length, dim = real.size(1), self.entity.size(1)
        tables = [self.entity[:1] * 0, self.relation, self.entity]
        tables += [linear(self.relation, w) for w in self.w_relation.split(dim, dim=1)[:length]]
        tables += [linear(self.entity, w) for w in self.w_entity.split(dim, dim=1)[: length + 1]]
        first, vectors = end.new_tensor([0, *map(len, tables)]).cumsum(0), torch.cat(tables)
        products = linear(vectors, vectors).flatten()

        def dot(left: Tensor, right: Tensor) -> Tensor:
            """`[n, a, b]`, for the rows `left` `[n, a]` and `right` `[n, b]` of `vectors`."""
            cells = left[:, :, None] * len(vectors) + right[:, None]
            return products.index_select(0, cells.flatten()).view_as(cells)

        def squares(rows: Tensor) -> Tensor:
            return products[rows * (len(vectors) + 1)]

        def cosine(rows: Tensor, parts: list[Tensor]) -> Tensor:
            target = torch.column_stack(parts)
            size = squares(rows) * dot(target, target).sum(dim=(1, 2))[:, None]
            return dot(rows, target).sum(dim=2) / size.clamp(min=1e-24).sqrt()

        relations, entities = (
            (steps.relations + first[1]) * real,
            (steps.entities + first[2]) * real,
        )
        source, reached, asked = steps.head + first[2], end + first[2], steps.rel + first[1]
        moved_relations = (steps.relations + first[3 : 3 + length]) * real
        moved_entities = (steps.entities + first[4 + length : -1]) * real
        to_relations = dot(relations, torch.stack([source, reached], dim=1))
        to_entities = dot(entities, torch.stack([source, asked], dim=1))
        # Only the order of a path's distances counts, so what they share is left out.
        return [
            cosine(relations, [asked, moved_relations]),
            cosine(entities, [reached, steps.head + first[3 + length], moved_entities]),
            squares(relations) - 2 * to_relations.diff(dim=2)[..., 0],
            squares(entities) - 2 * to_entities.sum(dim=2),
        ]


def _padded(vectors: Tensor, weight: Tensor) -> Tensor:
    """`weight` times the concatenated `vectors` `[n, k, dim]`, padded with zeros to its width."""
    return linear(vectors.flatten(1), weight[:, : vectors.size(1) * vectors.size(2)])


def _cosine(vectors: Tensor, target: Tensor) -> Tensor:
    """`[n, k]`, of `vectors` `[n, k, dim]` with `target` `[n, dim]`."""
    length = vectors.norm(dim=2) * target.norm(dim=1, keepdim=True)
    return (vectors * target[:, None]).sum(dim=2) / length.clamp(min=1e-12)


def _closeness(distances: Tensor, real: Tensor) -> Tensor:
    """The share of falls among the changes in `distances` `[n, k]`, as `[n, k]`."""
    change = distances.diff(dim=1) * real[:, 1:]
    share = (change < 0).sum(dim=1, keepdim=True) / (change != 0).sum(dim=1, keepdim=True)
    return share.where(real, torch.nan)


def _mix(first: Tensor, second: Tensor, weight: float) -> Tensor:
    total = weight * first.nan_to_num() + (1 - weight) * second.nan_to_num()
    return total / (weight * ~first.isnan() + (1 - weight) * ~second.isnan())
