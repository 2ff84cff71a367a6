"""One query through every hop of the stock path network, on the CPU."""

from typing import Any

import numpy as np

from kgreason.ops.compiler import compiled
from kgreason.ops.paths.layout import (
    BIAS,
    BY_ANY,
    BY_COUNT,
    BY_DEGREE,
    BY_PRIORITY,
    DEAD_END,
    EPSILON,
    OF_PROFILE,
    OF_STATE,
    OFFSET,
    PRIOR,
    PRIORITY,
    READOUT,
    START,
    Batch,
    Edges,
    Scratch,
    Weights,
)
from kgreason.ops.simd import (
    BLOCK,
    copy_block,
    differ,
    load,
    product,
    store,
    total,
    where_positive,
    zeros,
)

# These loops allocate nothing, and counting references to their many arrays would halve the speed.
loop = compiled(_nrt=False, error_model="numpy")
# For those that only other loops call: the wrapper for Python is most of the time to compile.
inner = compiled(_nrt=False, error_model="numpy", no_cpython_wrapper=True)

_ONE, _EPSILON = np.float32(1), np.float32(EPSILON)


@loop
def spread(edges: Edges, weights: Weights, scratch: Scratch, batch: Batch, query: int) -> np.int64:
    """Fills `scratch`, and returns how many entities are reached. The first is the query's own."""
    s, hops, kinds = scratch, len(scratch.first_node) - 1, len(weights.profile)
    head = batch.head[query]
    _forget_ends(s, batch, query)
    s.reached[0], s.node_of[head], s.entity[1], s.sender[0], s.score[head] = head, 1, head, 1, 0
    store(s.state, 0, load(weights.query_vectors, 3 * query + START))
    store(s.received, 0, zeros(s.received))
    _profile(edges, weights, s, batch, query, np.uint32(head))
    s.first_node[0], s.first_sender[1], reached = 2, 1, np.int64(1)

    # Each step is a pass of its own, with few branches, so that the CPU can fetch far ahead.
    for hop in range(hops):
        _list_messages(edges, s, batch, query, hop, kinds - 1)
        _weigh_relations(edges, weights, s, batch, query, hop)
        for sender in range(s.first_sender[hop], s.first_sender[hop + 1]):
            s.gate[sender] = _gate(weights, s, query, hop, sender)
        before, reached = reached, _number_receivers(s, hop, reached)
        for entity in s.reached[before:reached]:
            _profile(edges, weights, s, batch, query, entity)
        _send(s, hop, kinds)
        _score_nodes(weights, s, query, hop)
        if hop + 1 < hops:
            _keep_best(weights, s, hop, batch.keep)

    _add_priors(edges, weights, s, batch, query, reached)
    return reached


@loop
def clear(scratch: Scratch, batch: Batch, query: int, reached: int) -> None:
    """Makes `scratch` ready for the next query."""
    for entity in scratch.reached[:reached]:
        scratch.node_of[entity], scratch.score[entity], scratch.slope[entity] = 0, 0, 0
    _forget_ends(scratch, batch, query)


@inner
def _forget_ends(scratch: Scratch, batch: Batch, query: int) -> None:
    """The queries of a batch share their profiles, but for those with a hidden fact."""
    for entity in batch.ends[query]:
        if entity >= 0:
            scratch.profiled_in[entity] = 0


@inner
def inverse_of(rel: int, weights: Weights) -> int:
    relations = len(weights.profile) - 1
    return (rel + relations // 2) % relations


@inner
def inverse_norm(mixed: Any, channels: int) -> float:
    return _ONE / np.sqrt(_EPSILON + total(mixed * mixed) * (_ONE / np.float32(channels)))


@inner
def priority_of(scratch: Scratch, ranker: Any, hop: int, sender: int) -> np.float32:
    """What put `sender` in the frontier."""
    return total(load(scratch.state, sender) * ranker) if hop else np.float32(0)


@inner
def visible(edges: Edges, batch: Batch, query: int, run: int) -> np.int64:
    """How many edges of `run` the query sees."""
    start, end = edges.first_edge[run], edges.first_edge[run + 1]
    size = np.int64(end - start)
    for position in batch.hidden[query]:
        size -= start <= position < end
    return size


@inner
def is_altered(batch: Batch, query: int, entity: int) -> bool:
    """Whether the query hides an edge of `entity`."""
    found = False
    for source in batch.ends[query]:
        found |= source == entity
    return found


@inner
def run_weight(edges: Edges, batch: Batch, query: int, run: int, altered: bool) -> np.float32:
    if altered:
        return np.float32(np.log1p(visible(edges, batch, query, run)))
    return edges.run_weight[run]


@inner
def _profile(
    edges: Edges, weights: Weights, s: Scratch, batch: Batch, query: int, entity: int
) -> None:
    if s.profiled_in[entity] == batch.number:
        return
    altered, value = (
        is_altered(batch, query, entity),
        load(weights.profile, len(weights.profile) - 1),
    )
    runs = range(edges.first_run[entity], edges.first_run[entity + 1])
    for run in runs:
        weight = run_weight(edges, batch, query, run, altered)
        value += load(weights.profile, edges.run_rel[run]) * weight
    store(s.profile, entity, where_positive(value, value))
    s.profiled_in[entity], s.log_degree[entity] = batch.number, edges.log_degree[entity]
    if altered:
        degree = np.int64(0)
        for run in runs:
            degree += visible(edges, batch, query, run)
        s.log_degree[entity] = np.log1p(degree)


@inner
def _gate(weights: Weights, s: Scratch, query: int, hop: int, sender: int) -> np.float32:
    step = query * len(weights.gate_terms) + hop
    priority = priority_of(s, load(weights.query_vectors, 3 * query + PRIORITY), hop, sender)
    entity, terms = s.entity[s.sender[sender]], weights.gate_terms[hop]
    logit = terms[BIAS] + terms[BY_PRIORITY] * priority + terms[BY_DEGREE] * s.log_degree[entity]
    of_state = load(s.state, sender) * load(weights.hop_vectors, 3 * step + OF_STATE)
    logit += total(
        of_state + load(s.profile, entity) * load(weights.hop_vectors, 3 * step + OF_PROFILE)
    )
    return _ONE / (_ONE + np.exp(-logit))


@inner
def _weigh_relations(
    edges: Edges, weights: Weights, s: Scratch, batch: Batch, query: int, hop: int
) -> None:
    """Finds this query's weights for the relations of the senders in `hop`, and for no others."""
    kinds, hops, asked = len(weights.profile), len(s.first_node) - 1, batch.rel[query]
    count = np.int64(s.first_used[hop])
    s.used[count], count = kinds - 1, count + 1
    seen = np.uint64(0)
    for node in s.sender[s.first_sender[hop] : s.first_sender[hop + 1]]:
        roles = edges.roles[s.entity[node]]
        if kinds <= 65 and not roles & ~seen:  # Each relation has a bit of its own.
            continue
        seen |= roles
        for run in range(edges.first_run[s.entity[node]], edges.first_run[s.entity[node] + 1]):
            s.used[count] = rel = edges.run_rel[run]
            count, s.is_used[rel] = count + (not s.is_used[rel]), True
    s.first_used[hop + 1], back = count, inverse_of(asked, weights)
    for rel in s.used[s.first_used[hop] : count]:
        s.is_used[rel], row = False, hop * kinds + rel
        weight = load(weights.relation, row)
        for k in range(weights.factors.shape[1]):
            weight += load(weights.by_query, k * hops * kinds + row) * weights.factors[query, k]
        if rel in (asked, back):
            weight += load(weights.if_asked, hops * (rel == back) + hop)
        store(s.weight, row, weight)


@inner
def _list_messages(edges: Edges, s: Scratch, batch: Batch, query: int, hop: int, stay: int) -> None:
    """Lists the sender, the relation and the target of each message of `hop`."""
    senders = range(s.first_sender[hop], s.first_sender[hop + 1])
    count = np.uint64(s.first_message[senders.start])
    for sender in senders:
        entity = s.entity[s.sender[sender]]
        s.source[count], s.rel[count], s.receiver[count] = sender, stay, entity
        count += np.uint64(1)
        runs = range(edges.first_run[entity], edges.first_run[entity + 1])
        start, end = edges.first_edge[runs.start], edges.first_edge[runs.stop]
        if end - start <= batch.fanout and not is_altered(batch, query, entity):
            count = _list_edges(edges, s, sender, count, start, end)
        else:
            for run in runs:
                count = _list_run(edges, s, batch, query, sender, count, run)
        s.first_message[sender + 1] = count


@inner
def _list_run(
    edges: Edges, s: Scratch, batch: Batch, query: int, sender: int, count: np.uint64, run: int
) -> np.uint64:
    """Lists the edges of `run` that the query sees, or a sample. Returns the new `count`."""
    size, start, end = (
        visible(edges, batch, query, run),
        edges.first_edge[run],
        edges.first_edge[run + 1],
    )
    if size == end - start and size <= batch.fanout:
        return _list_edges(edges, s, sender, count, start, end)
    salt = batch.head[query] % max(size, 1)
    for rank in range(min(size, batch.fanout)):
        # As `spread_sample` does.
        position = start + (rank if size <= batch.fanout else (rank * size + salt) // batch.fanout)
        for gap in batch.hidden[query]:
            position += start <= gap <= position
        s.source[count], s.rel[count] = sender, edges.run_rel[run]
        s.receiver[count], count = edges.target[position], count + np.uint64(1)
    return count


@inner
def _list_edges(
    edges: Edges, s: Scratch, sender: int, count: np.uint64, start: np.uint32, end: np.uint32
) -> np.uint64:
    """In whole blocks, as the end of a loop is hard to predict. What is too much is overwritten."""
    at, edge = count, np.uint64(start)
    while edge < end and edge + np.uint64(BLOCK) <= np.uint64(len(edges.rel)):
        copy_block(s.rel, at, edges.rel, edge)
        copy_block(s.receiver, at, edges.target, edge)
        for lane in range(BLOCK):
            s.source[at + np.uint64(lane)] = sender
        at, edge = at + np.uint64(BLOCK), edge + np.uint64(BLOCK)
    while edge < end:
        s.source[at], s.rel[at], s.receiver[at] = sender, edges.rel[edge], edges.target[edge]
        at, edge = at + np.uint64(1), edge + np.uint64(1)
    return count + (end - start)


@inner
def messages_of(s: Scratch, hop: int) -> range:
    return range(s.first_message[s.first_sender[hop]], s.first_message[s.first_sender[hop + 1]])


@inner
def _number_receivers(s: Scratch, hop: int, reached: np.int64) -> np.int64:
    """Gives the receivers nodes, in the order of their first messages. Returns `reached` anew."""
    first = nodes = s.first_node[hop]
    # With no branch, since whether a receiver is new cannot be predicted.
    for message in messages_of(s, hop):
        entity = s.receiver[message]
        node = s.node_of[entity]
        s.entity[nodes] = s.reached[np.uint32(reached)] = entity
        s.node_of[entity] = s.receiver[message] = nodes if node < first else node
        nodes, reached = np.uint32(nodes + (node < first)), reached + (node == 0)
    s.first_node[hop + 1] = nodes
    return reached


@inner
def _send(s: Scratch, hop: int, kinds: int) -> None:
    """A node's first message adds to the zeros of node 0, so nothing has to be cleared."""
    fresh = s.first_node[hop]
    for message in messages_of(s, hop):
        node, sender = s.receiver[message], s.source[message]
        sent, weight = load(s.state, sender) * s.gate[sender], hop * kinds + s.rel[message]
        earlier = load(s.received, node * (node != fresh))
        store(s.received, node, earlier + sent * load(s.weight, weight))
        fresh = np.uint32(fresh + (node == fresh))


@inner
def _score_nodes(weights: Weights, s: Scratch, query: int, hop: int) -> None:
    """Adds the points of `hop` to the scores, and gives its nodes their priorities."""
    hops, first = len(weights.gate_terms), s.first_node[hop]
    channels, points, priority = len(weights.mix) // hops, np.float32(0), np.float32(0)
    readout = load(weights.hop_vectors, 3 * (query * hops + hop) + READOUT)
    ranker = load(weights.query_vectors, 3 * query + PRIORITY)
    for node in range(first, s.first_node[hop + 1]):
        # The entities that one run alone reaches follow each other, and have received the same.
        if node == first or differ(load(s.received, node), load(s.received, node - 1)):
            mixed = product(s.received, node, weights.mix, hop * channels)
            active, scale = where_positive(mixed, mixed), inverse_norm(mixed, channels)
            points, priority = total(active * readout) * scale, total(active * ranker) * scale
        entity = s.entity[node]
        s.score[entity] += points
        is_dead_end = s.log_degree[entity] < 1  # log(1 + 1) < 1 < log(1 + 2)
        s.priority[node - first] = ordered(priority - np.float32(DEAD_END * is_dead_end), entity)


@inner
def ordered(value: float, entity: int) -> np.int64:
    """An integer that grows with `value` and, among equals, falls with `entity`."""
    bits = np.int64(np.float32(value + np.float32(0)).view(np.int32))
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) + 0xFFFFFFFF - np.int64(entity)


@inner
def keep_largest(keys: np.ndarray, size: Any, keep: Any) -> Any:
    """Moves the `keep` largest of the distinct `keys[:size]` to the front; returns how many."""
    low, high = np.int64(0), size
    while low < keep < high:  # Quickselect.
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high - 1]
        split = np.uint64(low)
        for i in range(np.uint64(low), np.uint64(high - 1)):
            key = keys[i]
            keys[i], keys[split] = keys[split], key
            split += np.uint64(key > pivot)
        keys[high - 1], keys[split] = keys[split], pivot
        low, high = (np.int64(split) + 1, high) if split < keep else (low, np.int64(split))
    return min(size, keep)


@inner
def _keep_best(weights: Weights, s: Scratch, hop: int, keep: int) -> None:
    """Makes the `keep` best nodes of `hop` the senders of the next."""
    keys = s.priority
    keep = keep_largest(keys, np.int64(s.first_node[hop + 1] - s.first_node[hop]), np.int64(keep))
    first, channels = s.first_sender[hop + 1], len(weights.mix) // (len(s.first_node) - 1)
    for i in range(keep):
        node = s.node_of[0xFFFFFFFF - (keys[i] & 0xFFFFFFFF)]
        mixed = product(s.received, node, weights.mix, hop * channels)
        store(s.state, first + i, where_positive(mixed, mixed) * inverse_norm(mixed, channels))
        s.sender[first + i] = node
    s.first_sender[hop + 2] = first + keep


@inner
def _add_priors(
    edges: Edges, weights: Weights, s: Scratch, batch: Batch, query: int, reached: int
) -> None:
    back, terms = inverse_of(batch.rel[query], weights), weights.query_terms[query]
    prior, candidates = load(weights.query_vectors, 3 * query + PRIOR), np.uint64(0)
    for entity in s.reached[:reached]:
        s.answered[entity], s.picked[candidates] = 0, entity
        candidates += edges.roles[entity] >> np.uint64(back & 63) & np.uint64(1)
    for entity in s.picked[:candidates]:
        run, size = edges.first_run[entity], edges.first_run[entity + 1] - edges.first_run[entity]
        while size > 1:
            half = size >> np.uint64(1)
            run, size = run + half * np.uint64(edges.run_rel[run + half] <= back), size - half
        weight = run_weight(edges, batch, query, run, is_altered(batch, query, entity))
        s.answered[entity] = weight * np.float32(edges.run_rel[run] == back)
    by_count, by_any, offset = terms[BY_COUNT], terms[BY_ANY], terms[OFFSET]
    for entity in s.reached[:reached]:
        answered = s.answered[entity]
        points = by_count * answered + by_any * np.float32(answered > 0) + offset
        s.score[entity] += total(prior * load(s.profile, entity)) + points
    head = batch.head[query]
    if not batch.may_loop[query] or s.log_degree[head] == 0:
        s.score[head] = -np.inf
