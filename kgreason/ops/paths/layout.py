"""What the path network's compiled loops read and write."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch

from kgreason.ops.simd import BLOCK, Rows, rows

_Table = TypeVar("_Table")

EPSILON = 0.1
"""Added to a state's mean square, so that a faint message stays faint."""

DEAD_END = 1000
"""An entity with one fact leads only back, so it waits for the frontier with this many points less.
Else a mass of unique attributes would crowd out every path, and nothing could be learned."""

# The rows of `query_vectors` and `hop_vectors`, and the columns of `gate_terms` and `query_terms`.
START, PRIORITY, PRIOR = range(3)
OF_STATE, OF_PROFILE, READOUT = range(3)
BIAS, BY_PRIORITY, BY_DEGREE = range(3)
BY_COUNT, BY_ANY, OFFSET = range(3)


class Edges(NamedTuple):
    """Directed edges, sorted by source and relation. A *run* is the edges that share both.

    Attributes:
        first_run: `[entities + 1]`.
        first_edge: `[runs + 1]`.
        run_rel, run_weight: `[runs]`; the weight is log(1 + edges).
        rel, target: `[edges]`.
        log_degree: `[entities]`, log(1 + edges).
        roles: `[entities]`, with the bit `rel % 64` set for each relation that the entity has.
    """

    first_run: np.ndarray
    first_edge: np.ndarray
    run_rel: np.ndarray
    run_weight: np.ndarray
    rel: np.ndarray
    target: np.ndarray
    log_degree: np.ndarray
    roles: np.ndarray


class Weights(NamedTuple, Generic[_Table]):
    """The weights for a batch, or their gradients.

    Attributes:
        relation: `[hops, 2R + 1, channels]`; the last relation is the step that stays.
        by_query, factors: `[rank, hops, 2R + 1, channels]` and `[batch, rank]`. A query adds their
            product to `relation`.
        if_asked: `[2, hops, channels]`, added for the query's own relation and for its inverse.
        query_vectors, query_terms: `[batch, 3, channels]` and `[batch, 3]`.
        hop_vectors, gate_terms: `[batch, hops, 3, channels]` and `[hops, 3]`.
        mix: `[hops, channels, channels]`.
        profile: `[2R + 1, channels]`; the last row is the bias.
    """

    relation: _Table
    by_query: _Table
    if_asked: _Table
    query_vectors: _Table
    mix: _Table
    profile: _Table
    hop_vectors: _Table
    gate_terms: _Table
    query_terms: _Table
    factors: _Table


class Scratch(NamedTuple):
    """One thread's record of one query. A *node* is an entity in one hop; node 0 is none.

    The memory is only reserved, and a query touches as much as it needs.
    """

    # By entity.
    node_of: np.ndarray
    score: np.ndarray
    slope: np.ndarray
    profile: Rows
    log_degree: np.ndarray
    answered: np.ndarray
    profiled_in: np.ndarray
    # The entities reached, each once, with their terms of the softmax.
    reached: np.ndarray
    odds: np.ndarray
    # By node.
    entity: np.ndarray
    received: Rows
    sender_of: np.ndarray
    has_gradient: np.ndarray
    priority: np.ndarray
    # By sender, which is a node of the frontier.
    sender: np.ndarray
    state: Rows
    state_gradient: Rows
    gate: np.ndarray
    first_message: np.ndarray
    # By message. `source` is its sender.
    source: np.ndarray
    rel: np.ndarray
    receiver: np.ndarray
    # Room to list the entities or the messages that one pass picks for the next.
    picked: np.ndarray
    # By hop and relation. Only those in the list `used` have a weight.
    weight: Rows
    used: np.ndarray
    # By relation.
    weight_gradient: Rows
    is_used: np.ndarray
    # By hop.
    first_used: np.ndarray
    first_node: np.ndarray
    first_sender: np.ndarray
    spare: Rows

    @classmethod
    def reserve(cls, entities: int, shape: Sequence[int], keep: int, messages: int) -> Self:
        """`shape` is that of `Weights.relation`, and `messages` the most that one hop can send."""
        hops, kinds, channels = shape
        width = min(entities, messages)
        nodes, senders, listed = hops * width + 3, hops * keep + 2, hops * messages + BLOCK

        def ids(size: int) -> np.ndarray:
            return np.zeros(size, np.uint32)

        def numbers(size: int) -> np.ndarray:
            return np.zeros(size, np.float32)

        def vectors(size: int) -> Rows:
            return rows(torch.empty(size, channels, dtype=torch.float, device="cpu"))

        return cls(
            *(ids(entities), numbers(entities), numbers(entities), vectors(entities)),
            *(numbers(entities), numbers(entities), np.zeros(entities, np.int64)),
            *(ids(entities + 1), numbers(entities)),
            *(ids(nodes), vectors(nodes), ids(nodes), np.zeros(nodes, np.bool_)),
            np.zeros(width, np.int64),
            *(ids(senders), vectors(senders), vectors(senders), numbers(senders), ids(senders)),
            *(ids(listed), ids(listed), ids(listed)),
            ids(max(messages, entities) + 1),
            *(vectors(hops * kinds), ids(hops * kinds + 1)),
            *(np.zeros_like(vectors(kinds)), np.zeros(kinds, np.bool_)),
            *(ids(hops + 1), ids(hops + 1), ids(hops + 1), vectors(1)),
        )


class Goals(NamedTuple):
    """What a batch is to learn.

    Attributes:
        targets, shares: `[batch, k]`, the right answers, and weights that add up to 1.
        offsets: `[batch]`, random numbers in [0, 1).
        draws: about how many wrong answers of a query get a gradient.
    """

    targets: np.ndarray
    shares: np.ndarray
    offsets: np.ndarray
    draws: int


class Batch(NamedTuple):
    """Queries, and how far each may spread.

    Attributes:
        head, rel: `[batch]`.
        hidden: `[batch, k]`, the ascending positions of the edges that each must not see, and
            then positions past every edge.
        ends: `[batch, k]`, the entities of those edges, or −1.
        may_loop: `[batch]`, whether the query's own entity may answer it.
        keep: the most entities that send in one hop.
        fanout: the most edges of one run that carry a message.
        number: differs from that of every earlier batch, whose profiles are stale.
    """

    head: np.ndarray
    rel: np.ndarray
    hidden: np.ndarray
    ends: np.ndarray
    may_loop: np.ndarray
    keep: int
    fanout: int
    number: int
