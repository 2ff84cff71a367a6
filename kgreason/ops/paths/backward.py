"""The loss of one query that `spread` has run, and its gradient."""

from typing import Any

import numpy as np

from kgreason.ops.paths.forward import (
    inner,
    inverse_norm,
    inverse_of,
    is_altered,
    messages_of,
    priority_of,
    run_weight,
)
from kgreason.ops.paths.layout import (
    BIAS,
    BY_ANY,
    BY_COUNT,
    BY_DEGREE,
    BY_PRIORITY,
    OF_PROFILE,
    OF_STATE,
    OFFSET,
    PRIOR,
    PRIORITY,
    READOUT,
    START,
    Batch,
    Edges,
    Goals,
    Scratch,
    Weights,
)
from kgreason.ops.simd import Rows, add, entry, load, product, store, total, where_positive, zeros

# An answer this far below the best adds nothing to a sum in single precision.
_NEGLIGIBLE = -24


@inner
def cross_entropy(
    edges: Edges,
    gradient: Weights,
    s: Scratch,
    batch: Batch,
    goals: Goals,
    query: int,
    reached: int,
) -> float:
    """The loss, with its slope for each score in `s.slope`. The query's known answers are masked.

    Only some wrong answers get a slope, drawn by their probability so that it is unbiased.
    """
    targets, shares, draws = goals.targets[query], goals.shares[query], goals.draws
    head = batch.head[query]
    for run in range(edges.first_run[head], edges.first_run[head + 1]):
        if edges.run_rel[run] == batch.rel[query]:
            for edge in range(edges.first_edge[run], edges.first_edge[run + 1]):
                is_hidden = False
                for position in batch.hidden[query]:
                    is_hidden |= position == edge
                if s.node_of[edges.target[edge]] and not is_hidden:
                    s.score[edges.target[edge]] = -np.inf
    peak = np.float32(0)
    for entity in s.reached[:reached]:
        peak = max(peak, s.score[entity])
    # An entity that no path reaches scores 0. One more of them anchors the scores on any graph.
    rest = (len(s.score) - reached + 1) * np.exp(np.float64(-peak))
    whole = rest
    for i in range(reached):
        below = s.score[s.reached[i]] - peak
        s.odds[i] = 0 if below < _NEGLIGIBLE else np.exp(below)
        whole += s.odds[i]
    least = whole / draws
    due = least * goals.offsets[query]
    for i in range(reached):
        if s.odds[i] >= least:
            s.slope[s.reached[i]] = s.odds[i] / whole
        else:
            due -= s.odds[i]
            if due < 0:
                s.slope[s.reached[i]], due = 1 / draws, due + least
    loss, missed = np.log(whole) + peak, 0.0
    for k in range(len(targets)):
        if s.node_of[targets[k]] and s.score[targets[k]] > -np.inf:
            loss -= shares[k] * s.score[targets[k]]
            s.slope[targets[k]] -= shares[k]
        else:
            missed += shares[k]
    gradient.query_terms[query, OFFSET] += missed - rest / whole
    return loss


@inner
def propagate_back(
    edges: Edges,
    weights: Weights,
    unmix: Rows,
    gradient: Weights,
    s: Scratch,
    batch: Batch,
    query: int,
    reached: int,
) -> None:
    """Adds what `s.slope` makes of every weight to `gradient`. `unmix` is `mix` transposed."""
    hops, kinds = len(s.first_node) - 1, len(weights.profile)
    channels = len(weights.mix) // hops
    ranker = load(weights.query_vectors, 3 * query + PRIORITY)
    for entity in s.reached[:reached]:
        slope = s.slope[entity]
        if slope != 0:
            gradient.query_terms[query, BY_COUNT] += slope * s.answered[entity]
            gradient.query_terms[query, BY_ANY] += slope * (s.answered[entity] > 0)
            add(gradient.query_vectors, 3 * query + PRIOR, load(s.profile, entity) * slope)
            of_profile = load(weights.query_vectors, 3 * query + PRIOR) * slope
            _back_to_profile(edges, gradient, s, batch, query, entity, of_profile)

    for hop in range(hops - 1, -1, -1):
        step = query * hops + hop
        readout, of_readout = load(weights.hop_vectors, 3 * step + READOUT), zeros(s.state)
        for node in range(s.first_node[hop], s.first_node[hop + 1]):
            entity, sender = s.entity[node], s.sender_of[node]
            slope = s.slope[entity]
            s.has_gradient[node] = (sender != 0) | (slope != 0)
            if not s.has_gradient[node]:
                continue
            s.sender_of[node] = 0
            mixed = product(s.received, node, weights.mix, hop * channels)
            scale = inverse_norm(mixed, channels)
            state = where_positive(mixed, mixed) * scale
            of_state = load(s.state_gradient, sender) if sender else zeros(s.state)
            of_state, of_readout = of_state + readout * slope, of_readout + state * slope
            along = total(of_state * state) * scale / np.float32(channels)
            of_mixed = (where_positive(mixed, of_state) - mixed * along) * scale
            for k in range(channels):
                add(gradient.mix, hop * channels + k, of_mixed * entry(s.received, node, k))
            store(s.spare, 0, of_mixed)
            # What a node received is not needed again, so its gradient takes the place.
            store(s.received, node, product(s.spare, 0, unmix, hop * channels))
        add(gradient.hop_vectors, 3 * step + READOUT, of_readout)

        live = done = np.uint64(0)
        for message in messages_of(s, hop):
            s.picked[live] = message
            live += np.uint64(s.has_gradient[s.receiver[message]])
        while done < live:
            sender = s.source[s.picked[done]]
            state, gate = load(s.state, sender), s.gate[sender]
            sent, of_sent = state * gate, zeros(s.state)
            while done < live and s.picked[done] < s.first_message[sender + 1]:
                message = s.picked[done]
                of_message, rel = load(s.received, s.receiver[message]), s.rel[message]
                of_sent += of_message * load(s.weight, hop * kinds + rel)
                add(s.weight_gradient, rel, of_message * sent)
                done += np.uint64(1)
            entity = s.entity[s.sender[sender]]
            of_logit = total(of_sent * sent) * (np.float32(1) - gate)
            gradient.gate_terms[hop, BIAS] += of_logit
            gradient.gate_terms[hop, BY_PRIORITY] += of_logit * priority_of(s, ranker, hop, sender)
            gradient.gate_terms[hop, BY_DEGREE] += of_logit * s.log_degree[entity]
            add(gradient.hop_vectors, 3 * step + OF_STATE, state * of_logit)
            add(gradient.hop_vectors, 3 * step + OF_PROFILE, load(s.profile, entity) * of_logit)
            of_profile = load(weights.hop_vectors, 3 * step + OF_PROFILE) * of_logit
            _back_to_profile(edges, gradient, s, batch, query, entity, of_profile)
            of_state = of_sent * gate + load(weights.hop_vectors, 3 * step + OF_STATE) * of_logit
            if hop == 0:
                add(gradient.query_vectors, 3 * query + START, of_state)
            else:
                of_priority = of_logit * weights.gate_terms[hop, BY_PRIORITY]
                add(gradient.query_vectors, 3 * query + PRIORITY, state * of_priority)
                store(s.state_gradient, sender, of_state + ranker * of_priority)
                s.sender_of[s.sender[sender]] = sender
        _back_to_relations(weights, gradient, s, batch, query, hop)


@inner
def _back_to_relations(
    weights: Weights, gradient: Weights, s: Scratch, batch: Batch, query: int, hop: int
) -> None:
    """Spends `s.weight_gradient`, which it leaves at 0."""
    kinds, hops, asked = len(weights.profile), len(s.first_node) - 1, batch.rel[query]
    back = inverse_of(asked, weights)
    for rel in s.used[s.first_used[hop] : s.first_used[hop + 1]]:
        slope = load(s.weight_gradient, rel)
        store(s.weight_gradient, rel, zeros(s.weight))
        if total(slope * slope) == 0:
            continue
        add(gradient.relation, hop * kinds + rel, slope)
        for k in range(weights.factors.shape[1]):
            row = (k * hops + hop) * kinds + rel
            gradient.factors[query, k] += total(slope * load(weights.by_query, row))
            add(gradient.by_query, row, slope * weights.factors[query, k])
        if rel in (asked, back):
            add(gradient.if_asked, hops * (rel == back) + hop, slope)


@inner
def _back_to_profile(
    edges: Edges, gradient: Weights, s: Scratch, batch: Batch, query: int, entity: int, slope: Any
) -> None:
    slope, altered = (
        where_positive(load(s.profile, entity), slope),
        is_altered(batch, query, entity),
    )
    add(gradient.profile, len(gradient.profile) - 1, slope)
    for run in range(edges.first_run[entity], edges.first_run[entity + 1]):
        add(
            gradient.profile,
            edges.run_rel[run],
            slope * run_weight(edges, batch, query, run, altered),
        )
