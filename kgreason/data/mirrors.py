"""Edges that a graph stores twice: `r(a, b)`, and again as `r(b, a)` or as `s(b, a)`.

Such a *mirror* gives its fact away, so the two are held out together and hidden together. Where
some mirrors are missing, finding them is a real task, and a share of the pairs is left apart.
"""

import logging
from hashlib import blake2b
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph
from kgreason.data.queries import Queries
from kgreason.data.triples import rows_with
from kgreason.ops import (
    distinct_rows,
    find,
    find_all,
    group_rows,
    ragged_range,
    seeded_hash,
    segment_sum,
)

logger = logging.getLogger(__name__)

# Relations mirror each other if fewer of their facts than this share lack a mirror.
_MOST_GAPS = 0.2
_SAMPLE = 64
_HASHES_AT_ONCE = 2**16  # They stay in a CPU's cache.
# A given split is worth a warning if this share of its held-out facts have mirrors in training.
_MANY_LEAKS = 0.1


class Mirrors(NamedTuple):
    """Pairs of relations that mirror each other, and their pairs of facts, all in both orders.

    Attributes:
        relations: `[kinds, 2]`; the two are the same for a symmetric relation.
        gaps: `[kinds]`, the share of their facts that have no mirror.
        fact, mirror: `[n]`, rows of the triples.
        kind: `[n]`, a row of `relations`.
    """

    relations: Tensor
    gaps: Tensor
    fact: Tensor
    mirror: Tensor
    kind: Tensor


def find_mirrors(triples: Tensor) -> Mirrors:
    """The mirrors among the distinct facts `triples` `[facts, 3]`, whatever their names."""
    head, relation, tail = triples.unbind(1)
    width, size = int(triples.max()) + 1 if len(triples) else 1, relation.bincount()
    by_relation, start = relation.int().argsort(stable=True), size.cumsum(0) - size

    def pair(fact: Tensor) -> Tensor:
        return head[fact] * width + tail[fact]

    def reversed_pair(fact: Tensor) -> Tensor:
        return tail[fact] * width + head[fact]

    # A few facts of each relation name the candidates, so a graph with no mirrors costs little.
    drawn = size.clamp(max=_SAMPLE)
    own, rank = ragged_range(torch.zeros_like(drawn), drawn)
    sample = by_relation[start[own] + rank * size[own] // drawn[own]]
    (wanted, order), near = reversed_pair(sample).sort(), rows_with(head, tail[sample])
    other, position = find_all(wanted, pair(near))
    codes, hits = (own[order][position] * width + relation[near[other]]).unique(return_counts=True)
    kinds = torch.stack([codes // width, codes % width], dim=1)
    kinds = kinds[2 * hits >= drawn[kinds[:, 0]]]
    kinds = distinct_rows(torch.cat([kinds, kinds.flip(1)]))

    kind, position = ragged_range(start[kinds[:, 0]], size[kinds[:, 0]])
    fact = by_relation[position]
    listed = rows_with(relation, kinds[:, 0])
    pairs, number = pair(listed).unique(return_inverse=True)
    keys, order = (number * len(size) + relation[listed]).sort()
    wanted, place = reversed_pair(fact).sort()  # Searching in order is ten times faster.
    found = find(keys, find(pairs, wanted) * len(size) + kinds[kind[place], 1])
    found = torch.empty_like(found).scatter_(0, place, found)
    fact, mirror, kind = fact[found >= 0], listed[order][found[found >= 0]], kind[found >= 0]
    gaps = 1 - 2 * kind.bincount(minlength=len(kinds)) / size[kinds].sum(dim=1)
    kept = (gaps[kind] < _MOST_GAPS) & (fact != mirror)
    used, kind = kind[kept].unique(return_inverse=True)
    return Mirrors(kinds[used], gaps[used], fact[kept], mirror[kept], kind)


def mirror_groups(graph: KnowledgeGraph) -> Tensor:
    """`[facts]`: for each fact of the evidence, one fact that stands for all that go with it.

    Training has to resemble validation. So if most validation facts of two relations have their
    mirrors in the evidence, as in WN18RR, the facts of those relations stay apart.
    """
    group = torch.arange(graph.num_edges, device=graph.device)
    mirrors = find_mirrors(graph.triples)
    if len(mirrors.fact) == 0:
        return group
    apart = torch.where(_mostly_leaks(graph, mirrors.relations), 1, mirrors.gaps / _MOST_GAPS)
    listed, (fact, mirror) = torch.stack([mirrors.fact, mirrors.mirror]).unique(return_inverse=True)
    lot = fact_hashes(graph, 0, listed)
    tied = seeded_hash(0, lot[fact] + lot[mirror]) / 2**32 >= apart[mirrors.kind]
    fact, mirror = fact[tied], mirror[tied]
    # Each takes the least hash that it can reach: an edge may be stored three times or more.
    order = lot.argsort(stable=True)
    place = inverse_permutation(order)
    while (place[fact] != place[mirror]).any():
        place = place.scatter_reduce(0, fact, place[mirror], "amin")
    return group.index_copy_(0, listed, listed[order[place]])


def hide_mirrors(queries: Queries, graph: KnowledgeGraph) -> Queries:
    """The training `queries`, each of which also hides the mirrors of what it hides.

    Args:
        graph: with its validation facts.

    Returns:
        `hide` is `[n, k]` if there are mirrors, with the columns that it had first.
    """
    group = mirror_groups(graph)
    size = group.bincount(minlength=1)
    if (most := int(size.max())) <= 1:
        return queries
    mirrored = (size[group] > 1).nonzero()[:, 0]
    # The last row answers the padding id −1.
    others = group.new_full((len(group) + 1, most - 1), -1)
    group, order = group[mirrored].sort(stable=True)
    fact, start, size = (
        mirrored[order],
        torch.searchsorted(group, group)[:, None],
        size[group, None],
    )
    place, shift = (torch.arange(n, device=graph.device) for n in (len(fact), most))
    turned = start + (place[:, None] - start + shift[1:]) % size
    others[fact] = fact[turned].masked_fill_(shift[1:] >= size, -1)
    hide = torch.column_stack([queries.hide])
    return queries._replace(hide=torch.cat([hide, others[hide].flatten(1)], dim=1))


def report_mirrors(graph: KnowledgeGraph) -> None:
    """Logs which relations of the split `graph` are mirrored, and what that does to its figures."""
    held_out = torch.cat([graph.valid_triples, graph.test_triples])
    mirrors = find_mirrors(torch.cat([graph.triples, held_out]))
    if len(mirrors.fact) == 0:
        return
    names = graph.relation_names + graph.unseen_relations
    kinds = [(names[r], names[s]) for r, s in mirrors.relations.tolist() if r <= s]
    shown = ", ".join(repr(r) if r == s else f"{r!r} as {s!r}" for r, s in kinds[:3])
    stored = f"edges are stored in both directions ({shown}{', and more' * (len(kinds) > 3)})"
    is_leak = (mirrors.fact >= graph.num_edges) & (mirrors.mirror < graph.num_edges)
    leaks = len(mirrors.fact[is_leak].unique())
    count = f"{leaks} of the {len(held_out)} held-out facts have their mirror in training"
    together = "a fact and its mirror are held out together, and both are hidden in training"
    if leaks == 0:
        logger.info("%s; %s", stored, together)
    elif "test" in graph.borrowed_splits:
        logger.info(
            "%s; %s, but not always, since some mirrors are missing: %s", stored, together, count
        )
    elif leaks < _MANY_LEAKS * len(held_out):
        logger.info("%s; the given split is kept, and %s", stored, count)
    else:
        logger.warning("%s; the given split is kept, but %s, which makes them easy", stored, count)


def fact_hashes(graph: KnowledgeGraph, seed: int, facts: Tensor) -> Tensor:
    """A pseudo-random integer `[n]` below 2⁶² for each of `facts` `[n]`, from its three names."""
    entity, relation = facts.new_zeros(graph.num_entities), name_hashes(graph.relation_names, graph)
    for ends in graph.edge_index:
        entity.index_fill_(0, ends[facts], 1)
    used, names = entity.nonzero()[:, 0], graph.entity_names
    entity[used] = name_hashes([names[i] for i in used.tolist()], graph)
    hashes = torch.empty_like(facts)
    for part, own in zip(facts.split(_HASHES_AT_ONCE), hashes.split(_HASHES_AT_ONCE), strict=True):
        head, tail = entity[graph.edge_index[:, part]]
        columns = head, relation[graph.edge_type[part]], tail
        low = seeded_hash(seed, *(column >> 30 for column in columns))
        own.copy_(seeded_hash(seed, *columns) << 30 | low >> 2)
    return hashes


def inverse_permutation(order: Tensor) -> Tensor:
    """`order.argsort()` for a permutation `[n]`, with no sort."""
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))


def name_hashes(names: list[str], graph: KnowledgeGraph) -> Tensor:
    """An integer `[names]` below 2⁵⁶ for each name, on the device of `graph`."""
    digests = (blake2b(name.encode(errors="surrogatepass"), digest_size=7) for name in names)
    return graph.edge_index.new_tensor([int.from_bytes(digest.digest()) for digest in digests])


def _mostly_leaks(graph: KnowledgeGraph, kinds: Tensor) -> Tensor:
    """`[k]`: whether most validation facts of the two relations of each of the sorted `kinds`
    `[k, 2]` have their mirror in the evidence."""
    head, relation, tail = graph.valid_triples.T.contiguous()
    row, kind = find_all(kinds[:, 0].contiguous(), relation)
    leaks = graph.contains(torch.stack([tail[row], kinds[kind, 1], head[row]], dim=1))
    votes = segment_sum(2 * leaks.long() - 1, kind, len(kinds))
    return votes + votes[group_rows(kinds.flip(1).unbind(1))[1]] > 0
