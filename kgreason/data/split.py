"""Holding facts out of a graph that came with no validation split."""

import logging

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph
from kgreason.data.mirrors import fact_hashes, mirror_groups, name_hashes
from kgreason.ops import seeded_hash, segment_sum

logger = logging.getLogger(__name__)

MAX_HELD_OUT = 5_000
VALIDATION_FACTS = 1_500
_SHARE = 0.1
_FEWEST = 5
_LEAST_EXPECTED = 50


def hold_out(
    graph: KnowledgeGraph,
    splits: list[str],
    seed: int = 0,
    trained_on: KnowledgeGraph | None = None,
) -> KnowledgeGraph:
    """Moves a tenth of each relation's facts, and at most `MAX_HELD_OUT`, to each of `splits`.

    The names in a fact and the seed decide which, so other relations have no say. A fact takes
    its mirrors along. Every entity keeps a fact, so a sparse graph gives up fewer.
    `KnowledgeGraph.with_borrowed_facts` undoes the move.

    Args:
        splits: `["valid"]` or `["valid", "test"]`.
        trained_on: the evidence of a model that is trained already, with the same ids. Its facts
            stay, because that model could not be tested on them.
    """
    triples = graph.triples
    leader, group = mirror_groups(graph).unique(return_inverse=True)
    seen = torch.zeros_like(group) if trained_on is None else trained_on.contains(triples).long()
    seen = segment_sum(seen, group, len(leader)) > 0
    place = _places(graph, leader, group, seen, seed)
    place[seen | _is_needed(triples[leader], place, graph.num_entities)] = torch.inf

    place, held_out, stays = place[group] / _SHARE, {}, torch.ones_like(group, dtype=torch.bool)
    for number, split in enumerate(splits):
        chosen = place.floor() == number
        if chosen.sum() > MAX_HELD_OUT:
            chosen &= place < place[chosen].kthvalue(MAX_HELD_OUT + 1).values
        held_out[f"{split}_triples"], stays = triples[chosen], stays & ~chosen
    sizes = [len(part) for part in held_out.values()]
    if min(sizes) < max(min(_SHARE * len(triples), MAX_HELD_OUT) / 2, 1):
        reason = f"every entity keeps a fact, and a relation with under {_FEWEST} keeps them all"
        logger.warning(
            "only %d of the %d facts can be held out: %s",
            *(sum(sizes), len(triples), "the teacher knows the rest" if seen.any() else reason),
        )
    return graph.replace(triples[stays], borrowed_splits=list(splits), **held_out)


def _places(
    graph: KnowledgeGraph, leader: Tensor, group: Tensor, last: Tensor, seed: int
) -> Tensor:
    """Where each group of mirrors stands among those of its relation, spread evenly over [0, 1).

    Args:
        leader, last: `[groups]`, a fact of each group, and whether it goes behind the others.
        group: `[facts]`.
    """
    name = name_hashes(graph.relation_names, graph)[graph.edge_type]
    name = torch.empty_like(leader).scatter_reduce_(0, group, name, "amin", include_self=False)
    _, relation, size = name.unique(return_inverse=True, return_counts=True)
    order = fact_hashes(graph, seed)[leader].argsort(stable=True)
    order = order[(2 * relation + last)[order].argsort(stable=True)]
    rank = order.argsort() - (size.cumsum(0) - size)[relation]
    # With an offset of its own, a small relation gives its tenth on average.
    place = (rank + seeded_hash(seed, name).double() / 2**32) / size[relation]
    return place.masked_fill(size[relation] < _FEWEST, torch.inf)


def _is_needed(triples: Tensor, place: Tensor, num_entities: int) -> Tensor:
    """`[n]`: which of `triples` `[n, 3]` is an entity's only fact, or its last by `place` `[n]`.

    A fact of the first kind, such as a unique attribute, tells nothing about its other entity
    either, so it does not free that entity's last fact.
    """
    ends = triples[:, ::2]
    is_leaf = (ends.flatten().bincount(minlength=num_entities)[ends] == 1).any(dim=1)
    last = place.new_full((num_entities,), -1)
    last.scatter_reduce_(0, ends[~is_leaf].flatten(), place[~is_leaf].repeat_interleave(2), "amax")
    return is_leaf | (last[ends] == place[:, None]).any(dim=1)


def validation_sample(triples: Tensor, size: int = VALIDATION_FACTS) -> Tensor:
    """At most `size` of `triples` `[n, 3]`, and always the same ones."""
    return triples[seeded_hash(0, *triples.unbind(1)).argsort(stable=True)[:size]]


def facts_like_validation(graph: KnowledgeGraph, seed: int = 0) -> Tensor:
    """The ids `[n]` of the facts to learn from: all, unless the validation facts clearly differ.

    A split may hold out only facts whose two entities no other fact joins. Facts that are joined
    would then teach rules of one atom that never hold, so as few of them stay as validation has.
    """
    triples, valid = graph.triples, graph.valid_triples[graph.can_score(graph.valid_triples)]

    def pair(facts: Tensor) -> Tensor:
        low, high = facts[:, ::2].sort(dim=1).values.unbind(1)
        return low * graph.num_entities + high

    pairs, which = pair(triples).unique(return_inverse=True)
    count = which[mirror_groups(graph).unique()].bincount()  # A hidden mirror joins nothing.
    joined = (count[which] > 1) & (triples[:, 0] != triples[:, 2])
    joined &= torch.isin(triples[:, 1], valid[:, 1])
    seen = int((torch.isin(pair(valid), pairs) & (valid[:, 0] != valid[:, 2])).sum())
    expected = float(joined.float().mean()) * len(valid)
    kept = torch.ones_like(joined)
    if expected >= max(4 * seen, _LEAST_EXPECTED):
        kept = ~joined | (seeded_hash(seed, *triples.unbind(1)) % round(expected) < seen)
        logger.info(
            "validation facts seldom join two entities that are joined already, "
            "so %d such facts are evidence, but no examples",
            int((~kept).sum()),
        )
    return kept.nonzero()[:, 0]
