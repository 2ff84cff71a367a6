"""Finds the chains of relations that link pairs of entities, by meeting in the middle."""

import numpy as np

from kgreason.ops.compiler import compiled
from kgreason.ops.walks import SALT, Adjacency, Ints

_MOST_WALKS_BACK = 200_000
MOST_CHAINS_OF_A_PAIR = 20_000
# Of a hash table with room to spare for them.
_SLOTS = 2**16


@compiled()
def chains_between(graph: Adjacency, pairs: Ints) -> tuple[Ints, Ints]:
    """Each pair's distinct chains over distinct entities, all in one array, and how many `[n]`.

    A chain is a number in base `2R + 1`: its lowest digit is 1 + its first relation.

    Args:
        pairs: `[n, 4]`, a head, a tail, the longest chain to look for, and a relation whose
            edge from the one to the other is left out.
    """
    edges = graph.first_edge[graph.first_run]
    latest = np.full(len(edges), -1, np.int32)
    back = np.empty((_MOST_WALKS_BACK, 4), np.int64)
    found, chains = np.empty(MOST_CHAINS_OF_A_PAIR, np.int64), []
    seen, owner = np.empty(_SLOTS, np.int64), np.full(_SLOTS, -1, np.int32)
    sizes = np.zeros(len(pairs), np.int64)
    for pair, (head, tail, length, own) in enumerate(pairs):
        if head == tail:
            continue
        walks = _walk_back(graph, edges, head, tail, length, back, latest)
        count = _meet(graph, edges, head, tail, own, length, back, latest, found)
        for chain in found[:count]:  # Most are repeats, so hashing is much faster than sorting.
            slot = np.uint32((chain * SALT >> 16) % _SLOTS)
            while owner[slot] == pair and seen[slot] != chain:
                slot = np.uint32((slot + 1) % _SLOTS)
            if owner[slot] != pair:
                owner[slot], seen[slot] = pair, chain
                chains.append(chain)
                sizes[pair] += 1
        for walk in range(walks):
            latest[back[walk, 0]] = -1
    return np.array(chains, np.int64), sizes


@compiled()
def _walk_back(
    graph: Adjacency, edges: Ints, head: int, tail: int, length: int, back: Ints, latest: Ints
) -> int:
    """Lists the walks of one edge, and from four atoms on of two, that end at `tail`.

    A row of `back` has the walk's start, its middle or −1, its chain, and the previous row with
    that start. `latest` has each start's last row.
    """
    (run_rel, target, run_of), relations = graph[2:5], graph.num_relations
    count, short, walk = 0, 0, -1
    while walk < short:
        here, middle = (tail, -1) if walk < 0 else (back[walk, 0], back[walk, 0])
        rest = 0 if walk < 0 else back[walk, 2] * (2 * relations + 1)
        for edge in range(edges[here], edges[here + 1]):
            to = target[edge]
            if to != head and to != tail and to != here and count < len(back):
                chain = rest + (run_rel[run_of[edge]] + relations) % (2 * relations) + 1
                back[count, 0], back[count, 1], back[count, 2] = to, middle, chain
                back[count, 3], latest[to] = latest[to], count
                count += 1
        if walk < 0 and length >= 4:
            short = count
        walk += 1
    return count


@compiled()
def _meet(
    graph: Adjacency,
    edges: Ints,
    head: int,
    tail: int,
    own: int,
    length: int,
    back: Ints,
    latest: Ints,
    found: Ints,
) -> int:
    """Walks up to three edges from `head`, and puts the chains that `back` completes in `found`.

    Each length is met in one way: 1 + 1 edges, 2 + 1, 2 + 2 or 3 + 2.
    """
    (run_rel, target, run_of), relations = graph[2:5], graph.num_relations
    base, deepest = 2 * relations + 1, (length + 1) // 2
    visited, cursor = np.full(3, head), np.full(3, np.int64(edges[head]))
    prefix, digit = np.zeros(3, np.int64), base ** np.arange(3)
    depth, count = 0, 0
    while depth >= 0 and count < len(found):
        edge, stop = np.uint32(cursor[depth]), np.uint32(edges[visited[depth] + 1])
        goes_on = depth + 1 < deepest
        if depth and not goes_on:  # Most last edges meet no walk back.
            while edge < stop and latest[np.uint32(target[edge])] < 0:
                edge = np.uint32(edge + 1)
        if edge == stop:
            depth -= 1
            continue
        cursor[depth], to = edge + 1, target[edge]
        rel, scale = run_rel[np.uint32(run_of[edge])], digit[depth]
        if to == tail and depth == 0 and rel != own:
            found[count] = rel + 1
            count += 1
        first, second = visited[min(depth, 1)], visited[depth]
        if to in (head, tail, first, second) or length == 1:
            continue
        chain, walk = prefix[depth] + (rel + 1) * scale, latest[np.uint32(to)]
        while walk >= 0 and count < len(found):
            row = np.uint32(walk)
            middle = back[row, 1]
            if depth < 2 if middle < 0 else depth > 0 and middle != first and middle != second:
                found[np.uint32(count)] = chain + back[row, 2] * scale * base
                count += 1
            walk = back[row, 3]
        if goes_on:
            depth += 1
            visited[depth], cursor[depth], prefix[depth] = to, edges[to], chain
    return count
