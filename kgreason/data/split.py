"""Holding facts out of a graph that came with no validation split."""

import logging

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph
from kgreason.data.mirrors import fact_hashes, inverse_permutation, mirror_groups, name_hashes
from kgreason.data.triples import pair_keys
from kgreason.ops import find, seeded_hash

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
    group = mirror_groups(graph)
    leads = _leads(group)
    leader, group = leads.nonzero()[:, 0], leads.cumsum(0).sub_(1)[group]
    seen = torch.zeros_like(leader, dtype=torch.bool)
    if trained_on is not None:
        seen[group[trained_on.contains(graph.triples)]] = True
    place = _places(graph, leader, group, seen, seed)
    place[seen | _is_needed(graph.edge_index[:, leader], place, graph.num_entities)] = torch.inf

    place, held_out, stays = place[group] / _SHARE, {}, torch.ones_like(group, dtype=torch.bool)
    for number, split in enumerate(splits):
        chosen = place.floor() == number
        if chosen.sum() > MAX_HELD_OUT:
            chosen &= place < place[chosen].kthvalue(MAX_HELD_OUT + 1).values
        held_out[f"{split}_triples"], stays = _facts(graph, chosen).triples, stays & ~chosen
    sizes = [len(part) for part in held_out.values()]
    if min(sizes) < max(min(_SHARE * len(stays), MAX_HELD_OUT) / 2, 1):
        reason = f"every entity keeps a fact, and a relation with under {_FEWEST} keeps them all"
        logger.warning(
            "only %d of the %d facts can be held out: %s",
            *(sum(sizes), len(stays), "the teacher knows the rest" if seen.any() else reason),
        )
    return _facts(graph, stays).replace(borrowed_splits=list(splits), **held_out)


def _facts(graph: KnowledgeGraph, kept: Tensor) -> KnowledgeGraph:
    """The graph with the edges for which `kept` `[facts]` holds."""
    fact = kept.nonzero()[:, 0]
    return graph.replace(edge_index=graph.edge_index[:, fact], edge_type=graph.edge_type[fact])


def _leads(group: Tensor) -> Tensor:
    """`[facts]`: whether each fact stands for its group of mirrors `[facts]`."""
    return group == torch.arange(len(group), device=group.device)


def _places(
    graph: KnowledgeGraph, leader: Tensor, group: Tensor, last: Tensor, seed: int
) -> Tensor:
    """Where each group of mirrors stands among those of its relation, spread evenly over [0, 1).

    Args:
        leader, last: `[groups]`, a fact of each group, and whether it goes behind the others.
        group: `[facts]`.
    """
    name, relation = name_hashes(graph.relation_names, graph).unique(return_inverse=True)
    relation = torch.empty_like(leader).scatter_reduce_(
        0, group, relation[graph.edge_type], "amin", include_self=False
    )
    size = relation.bincount(minlength=len(name))
    order = fact_hashes(graph, seed, leader).argsort(stable=True)
    order = order[(2 * relation.int() + last)[order].argsort(stable=True)]
    rank = inverse_permutation(order).sub_((size.cumsum(0) - size)[relation])
    # With an offset of its own, a small relation gives its tenth on average.
    place = (seeded_hash(seed, name).double() / 2**32)[relation].add_(rank).div_(size[relation])
    return place.masked_fill_((size < _FEWEST)[relation], torch.inf)


def _is_needed(ends: Tensor, place: Tensor, num_entities: int) -> Tensor:
    """`[n]`: which fact, by its `ends` `[2, n]`, is an entity's only one, or its last by `place`.

    A fact of the first kind, such as a unique attribute, tells nothing about its other entity
    either, so it does not free that entity's last fact.
    """
    head, tail = ends
    is_single = ends.flatten().bincount(minlength=num_entities) == 1
    is_leaf = is_single[head] | is_single[tail]
    last, counted = place.new_full((num_entities,), -1), place.masked_fill(is_leaf, -1)
    last.scatter_reduce_(0, head, counted, "amax").scatter_reduce_(0, tail, counted, "amax")
    return is_leaf | (last[head] == place) | (last[tail] == place)


def validation_sample(triples: Tensor, size: int = VALIDATION_FACTS) -> Tensor:
    """At most `size` of `triples` `[n, 3]`, and always the same ones."""
    return triples[seeded_hash(0, *triples.unbind(1)).argsort(stable=True)[:size]]


def facts_like_validation(graph: KnowledgeGraph, seed: int = 0) -> Tensor:
    """The ids `[n]` of the facts to learn from: all, unless the validation facts clearly differ.

    A split may hold out only facts whose two entities no other fact joins. Facts that are joined
    would then teach rules of one atom that never hold, so as few of them stay as validation has.
    """
    valid = graph.valid_triples[graph.can_score(graph.valid_triples)]
    pairs, which = pair_keys(graph.edge_index, graph.num_entities).unique(return_inverse=True)
    count = which[_leads(mirror_groups(graph))].bincount()  # A hidden mirror joins nothing.
    joined = ((count > 1) & (pairs >= 0))[which]
    joined &= (valid[:, 1].bincount(minlength=graph.num_relations) > 0)[graph.edge_type]
    seen = int((find(pairs[pairs >= 0], pair_keys(valid.T[::2], graph.num_entities)) >= 0).sum())
    expected = float(joined.float().mean()) * len(valid)
    kept = torch.ones_like(joined)
    if expected >= max(4 * seen, _LEAST_EXPECTED):
        kept = ~joined | (seeded_hash(seed, *graph.triples.unbind(1)) % round(expected) < seen)
        logger.info(
            "validation facts seldom join two entities that are joined already, "
            "so %d such facts are evidence, but no examples",
            int((~kept).sum()),
        )
    return kept.nonzero()[:, 0]
