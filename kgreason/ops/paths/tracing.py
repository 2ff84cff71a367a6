"""The strongest paths to the answers of one query that `spread` has run.

This is the beam of `models.paths.walks`, which says how it works and is its oracle.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.paths.chains import Chains
from kgreason.ops.paths.forward import (
    clear,
    inner,
    inverse_norm,
    keep_largest,
    loop,
    ordered,
    spread,
)
from kgreason.ops.paths.fused import FusedPaths, as_arrays, task_parts
from kgreason.ops.paths.layout import READOUT, Scratch, Weights
from kgreason.ops.paths.shortlist import Shortlist, fill
from kgreason.ops.ragged import ragged_range, take
from kgreason.ops.simd import Rows, load, product, rows, store, total, where_positive
from kgreason.ops.threads import in_threads

_SLOT = 0xFFFFFFFF
# Moves wait in a list of this many beams, which is thinned whenever it is full.
_WAITING = 8

_STEP = np.dtype([(name, int) for name in ("entity", "rel", "parent", "child", "sibling", "walk")])
_WALK = np.dtype([("step", int), ("node", int), ("twin", int), ("points", np.float32)], align=True)
_MOVE = np.dtype([("rank", int), ("message", int)])


def strongest_chains(
    fused: FusedPaths,
    weights: Weights[Tensor],
    queries: tuple[Tensor, ...],
    query: Tensor,
    tail: Tensor,
    width: int,
    best: Shortlist | None = None,
) -> tuple[Tensor, Chains, Tensor]:
    """The chains to each `tail` `[n]` of a `query` `[n]`, by a beam of `width`.

    Args:
        queries: the columns of a `Batch`.
        best: is filled on the way, and `tail` then is a flat view of its entities.

    Returns:
        The rows `[m]` that are answers, which the chains count from 0, and their priors `[m]`.
    """
    batch, tables, (hops, channels, _) = fused.batch(queries), as_arrays(weights), weights.mix.shape
    unmix, tails = rows(weights.mix.mT.contiguous()), tail.contiguous().numpy()
    order, ends = query.argsort(stable=True).numpy(), [0, *query.bincount().cumsum(0).tolist()]
    out = _Traced.reserve(len(tail), width, hops)

    def run(part: range) -> None:
        with fused.scratch(weights) as scratch:
            beam = _Beam.reserve(scratch, channels, width)
            # A compiled caller would have `spread` compiled once more, which takes seconds.
            for own in part:
                reached = spread(fused.edges, tables, scratch, batch, own)
                answers = order[ends[own] : ends[own + 1]]
                if best is not None:
                    answers = answers[: fill(best, scratch, own, reached)]
                _trace(tables, unmix, scratch, beam, own, tails, answers, out)
                clear(scratch, batch, own, reached)

    list(in_threads(run, task_parts(len(batch.head))))
    size, prior, *paths = map(torch.from_numpy, out)
    found = size.nonzero()[:, 0]
    answer, path = ragged_range(2 * width * found, size[found])
    paths = take(path, *(column.flatten(0, 1) for column in paths))
    return found, Chains.of_paths(answer, *paths), prior[found]


class _Beam(NamedTuple):
    """One thread's work space. A *walk* leads back from the answer to a node.

    Attributes:
        earlier, arrival: by node, its entity's node in an earlier hop, and its last message or −1.
        before: by message, the one before it to the same node, or −1.
        steps: a tree of the paths so far, with the answer as its root. Each step knows the last
            walk that ends in it, whose `twin` is the one before.
        walks, adjoint: by walk.
        kept, pulled: by rank, the best walks, and their adjoints at the messages into their nodes.
        moves, keys: the ways to extend a walk by a message, and their order.
    """

    earlier: np.ndarray
    arrival: np.ndarray
    before: np.ndarray
    steps: np.ndarray
    walks: np.ndarray
    adjoint: Rows
    kept: np.ndarray
    pulled: Rows
    moves: np.ndarray
    keys: np.ndarray

    @classmethod
    def reserve(cls, scratch: Scratch, channels: int, width: int) -> Self:
        sizes = len(scratch.entity), len(scratch.entity), len(scratch.rel)

        def walks(size: int) -> tuple[np.ndarray, Rows]:
            vectors = torch.empty(size, channels, dtype=torch.float, device="cpu")
            return np.zeros(size, _WALK), rows(vectors)

        links = [np.empty(size, np.int32) for size in sizes]
        steps = np.zeros(2 * width * len(scratch.first_node), _STEP)
        waiting = [np.zeros(_WAITING * width, kind) for kind in (_MOVE, np.dtype(np.int64))]
        return cls._make([*links, steps, *walks(2 * width + 1), *walks(width), *waiting])


class _Traced(NamedTuple):
    """Room for twice the beam's width of paths to each of `n` answers.

    Attributes:
        size: `[n]`, how many were found; 0 for an entity that is no answer.
        prior: `[n]`, the part of the score that no walk accounts for.
        entity, rel, points: `[n, paths, hops + 1]` twice and `[n, paths]`, as in `Chains`.
    """

    size: np.ndarray
    prior: np.ndarray
    entity: np.ndarray
    rel: np.ndarray
    points: np.ndarray

    @classmethod
    def reserve(cls, answers: int, width: int, hops: int) -> Self:
        paths = answers, 2 * width
        ids = (np.empty((*paths, hops + 1), np.int32) for _ in range(2))
        sizes = np.zeros(answers, int), np.zeros(answers, np.float32)
        return cls._make([*sizes, *ids, np.empty(paths, np.float32)])


@loop
def _trace(
    weights: Weights,
    unmix: Rows,
    s: Scratch,
    b: _Beam,
    query: int,
    tails: np.ndarray,
    answers: np.ndarray,
    out: _Traced,
) -> None:
    """Fills the rows `answers` of `out` with the paths to the same rows of `tails`."""
    hops, kinds, width = len(s.first_node) - 1, len(weights.profile), len(b.pulled)
    channels = len(weights.mix) // hops
    _link(s, b)
    for answer in answers:
        tail = tails[answer]
        own, prior = np.int64(s.node_of[tail]), s.score[tail]
        if own == 0 or prior == -np.inf:
            continue
        b.steps[0].entity, b.steps[0].rel, b.steps[0].parent, b.steps[0].child = tail, -1, -1, -1
        steps = walks = 0
        for hop in range(hops - 1, -1, -1):
            table, mix = query * hops + hop, hop * channels
            if own >= s.first_node[hop]:
                readout = load(weights.hop_vectors, 3 * table + READOUT)
                mixed = product(s.received, own, weights.mix, mix)
                points = total(where_positive(mixed, mixed) * readout)
                points *= inverse_norm(mixed, channels)
                walks = _merge(b, walks, np.int64(0), own, readout, points)
                own, prior = np.int64(b.earlier[own]), prior - points
            for i in range(walks):
                b.keys[i] = ordered(abs(b.walks[i].points), i)
            walks = keep_largest(b.keys, walks, width)
            for rank in range(walks):
                i = _SLOT - (b.keys[rank] & _SLOT)
                b.kept[rank] = b.walks[i]
                mixed = product(s.received, b.walks[i].node, weights.mix, mix)
                slope = where_positive(mixed, load(b.adjoint, i)) * inverse_norm(mixed, channels)
                store(b.pulled, rank, slope)
                store(b.pulled, rank, product(b.pulled, rank, unmix, mix))

            moves = _best_moves(hop * kinds, s, b, walks)
            walks = 0
            for key in b.keys[:moves]:
                move = b.moves[_SLOT - (key & _SLOT)]
                sender, rel = s.source[move.message], np.int64(s.rel[move.message])
                node = np.int64(s.sender[sender])
                adjoint = load(b.pulled, move.rank) * load(s.weight, hop * kinds + rel)
                adjoint = adjoint * s.gate[sender]
                step = b.kept[move.rank].step
                if rel < kinds - 1:
                    step = _extended(b.steps, step, s.entity[node], rel, s.entity[1], steps + 1)
                    steps = max(steps, step)
                walks = _merge(
                    b, walks, step, node, adjoint, total(adjoint * load(s.state, sender))
                )

        out.size[answer], out.prior[answer] = walks, prior
        for i in range(walks):
            out.points[answer, i] = b.walks[i].points
            _spell(b.steps, b.walks[i].step, out.entity[answer, i], out.rel[answer, i])


@inner
def _link(s: Scratch, b: _Beam) -> None:
    hops = len(s.first_node) - 1
    for node in range(s.first_node[0], s.first_node[hops]):
        s.node_of[s.entity[node]] = 0
    for node in range(s.first_node[0], s.first_node[hops]):
        b.earlier[node], b.arrival[node] = s.node_of[s.entity[node]], -1
        s.node_of[s.entity[node]] = node
    for message in range(s.first_message[s.first_sender[hops]]):
        b.before[message], b.arrival[s.receiver[message]] = b.arrival[s.receiver[message]], message


@inner
def _best_moves(first: int, s: Scratch, b: _Beam, walks: int) -> int:
    """Puts the keys of the moves with the most points first, and returns their number."""
    keys, size, used, least = b.keys, np.int64(0), np.int64(0), np.float32(-1)
    for rank in range(walks):
        pulled, message = load(b.pulled, rank), np.int64(b.arrival[b.kept[rank].node])
        while message >= 0:
            sender, weight = s.source[message], load(s.weight, first + s.rel[message])
            points = abs(total(pulled * weight * load(s.state, sender)) * s.gate[sender])
            if points > least:
                # A key that has lost hands its slot on.
                slot = _SLOT - (keys[size] & _SLOT) if size < used else size
                keys[size], move = ordered(points, slot), b.moves[slot]
                move.rank, move.message = rank, message
                size, used = size + 1, max(used, size + 1)
                if size == len(keys):
                    size = keep_largest(keys, size, 2 * len(b.pulled))
                    least = np.int32(keys[size] >> 32).view(np.float32)
            message = np.int64(b.before[message])
    return keep_largest(keys, size, 2 * len(b.pulled))


@inner
def _extended(steps: np.ndarray, step: int, entity: int, rel: int, head: int, free: int) -> int:
    """The path `step`, one edge longer and with any loop erased. A new one takes `free`."""
    if steps[0].entity == head:  # Only the last edge stands for a walk back to the start.
        if step:
            return step
    else:
        passed = step
        while passed >= 0:
            if steps[passed].entity == entity:
                return passed
            passed = steps[passed].parent
    child = steps[step].child
    while child >= 0:
        if steps[child].entity == entity and steps[child].rel == rel:
            return child
        child = steps[child].sibling
    new = steps[free]
    new.entity, new.rel, new.parent, new.child = entity, rel, step, -1
    new.sibling, steps[step].child = steps[step].child, free
    return free


@inner
def _merge(b: _Beam, walks: int, step: int, node: int, adjoint: Any, points: float) -> int:
    """Adds a walk to the one with the same path and node, or appends it. Returns their number."""
    last = b.steps[step].walk
    i = last = last if last < walks and b.walks[last].step == step else -1
    while i >= 0:
        if b.walks[i].node == node:
            b.walks[i].points += points
            store(b.adjoint, i, load(b.adjoint, i) + adjoint)
            return walks
        i = b.walks[i].twin
    new, b.steps[step].walk = b.walks[walks], walks
    new.step, new.node, new.twin, new.points = step, node, last, points
    store(b.adjoint, walks, adjoint)
    return walks + 1


@inner
def _spell(steps: np.ndarray, step: int, entity: np.ndarray, rel: np.ndarray) -> None:
    length, passed = 0, step
    while passed >= 0:
        length, passed = length + 1, steps[passed].parent
    for place in range(len(entity) - 1, -1, -1):
        entity[place] = rel[place] = -1
        if place < length:
            entity[place], rel[place] = steps[step].entity, steps[step].rel
            step = steps[step].parent
