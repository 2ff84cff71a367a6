"""Paths as proofs."""

import math

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph
from kgreason.logic import Consistency, Proof
from kgreason.models.walker.beam import Beam
from kgreason.models.walker.consistency import SemanticConsistency
from kgreason.models.walker.paths import Paths
from kgreason.utils import group_rows, ragged_range, segment_cumsum


def best_paths(beam: Beam, query: Tensor, entity: Tensor, top: int) -> tuple[Tensor, Paths, Tensor]:
    """Up to `top` paths, best first, to each answer `entity` `[n]` of its `query` `[n]`.

    Returns:
        Which of the `n` each path answers, the paths, and their log-probabilities.
    """
    wanted, reached = query << 32 | entity, beam.query << 32 | beam.entity
    walk = torch.isin(reached, wanted).nonzero()[:, 0]
    walk = walk[beam.log_prob[walk].argsort(descending=True, stable=True)]
    walk = walk[reached[walk].argsort(stable=True)]
    paths = beam.paths.extend(beam.parent[walk], beam.relation[walk], beam.entity[walk])

    # Walks that differ only in where they stop are one path.
    order = (~paths.moves).byte().argsort(dim=1, stable=True)
    steps = torch.cat([paths.relations + 1, paths.entities * paths.moves], dim=1)
    steps = steps.gather(1, torch.cat([order, order + order.size(1)], dim=1))
    kept = group_rows([beam.query[walk], *steps.unbind(1)])[0].sort().values
    kept = kept[segment_cumsum(torch.ones_like(kept), reached[walk[kept]]) <= top]

    keys = reached[walk[kept]]
    start = torch.searchsorted(keys, wanted)
    owner, position = ragged_range(start, torch.searchsorted(keys, wanted, right=True) - start)
    return owner, paths.select(kept[position]), beam.log_prob[walk[kept[position]]]


def path_proofs(
    graph: KnowledgeGraph,
    index: FactIndex,
    paths: Paths,
    log_prob: Tensor,
    consistency: SemanticConsistency | None,
) -> list[Proof]:
    """One proof for each of `paths`, which have the log-probabilities `log_prob` `[n]`."""
    sources = torch.column_stack([paths.head, paths.entities[:, :-1]])
    facts = index.as_stored(sources.flatten(), paths.relations.flatten(), paths.entities.flatten())
    columns = (
        index.as_stored(paths.head, paths.rel, paths.end).tolist(),
        log_prob.double().exp().tolist(),
        facts.view(*sources.shape, 3).tolist(),
        paths.moves.tolist(),
        [None] * len(sources) if consistency is None else path_consistency(consistency, paths),
    )
    return [
        Proof(
            graph.atom(*atom),
            "path",
            score,
            children=tuple(
                Proof(graph.atom(*fact), "fact", 1.0)
                for fact, is_real in zip(steps, moves, strict=True)
                if is_real
            ),
            consistency=figures,
        )
        for atom, score, steps, moves, figures in zip(*columns, strict=True)
    ]


def path_consistency(consistency: SemanticConsistency, paths: Paths) -> list[Consistency]:
    """RC, EC and SC of each path: the means over the steps that have them."""
    terms = consistency(paths)
    means = torch.stack([terms.rc, terms.ec, terms.sc], dim=1).nanmean(dim=2)
    return [Consistency(*(None if math.isnan(x) else x for x in row)) for row in means.tolist()]
