"""A walker's ragged actions: listing them, their softmax, and drawing from it.

A step has hundreds of actions for each walk, so on a CPU each of these is one compiled pass.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgreason.ops.compiler import compiled
from kgreason.ops.ragged import find, ragged_range, segment_sum, take
from kgreason.ops.sampling import seeded_hash, spread_sample
from kgreason.ops.segments import paired_dot, sample_between, segment_log_softmax
from kgreason.ops.simd import Rows, add, load, rows, store, total, zeros

STOP = -1
NOTHING = 1e-15
"""Where dropout keeps no more probability than this, an action is drawn evenly from all."""

_BARRED = -1e9
# A wider row no longer fits the vector registers, and takes long to compile.
_WIDEST = 256


def list_actions(
    span: tuple[Tensor, Tensor, Tensor], quota: Tensor, here: Tensor, rel: Tensor, target: Tensor
) -> list[Tensor]:
    """`quota` `[n]` evenly spread edges of each entity `here` `[n]`, and then its stop.

    Args:
        span: the `start` `[n]`, `size` `[n]` and `gaps` `[n, k]` of their visible edges.
        rel, target: `[edges]`.

    Returns:
        The row of `here`, the relation and the entity reached, each `[(quota + 1).sum()]`.
    """
    start, size, gaps = span
    salt = seeded_hash(0, here)
    if here.is_cpu:
        columns = [here.new_empty(int(quota.sum()) + len(here)) for _ in range(3)]
        _list(*_arrays(start, size, gaps, quota, salt, here, rel, target, *columns))
        return columns
    walk, rank = spread_sample(size, quota, salt)
    edge = start[walk] + rank
    for gap in gaps.unbind(1):
        edge += edge >= gap[walk]
    row = torch.repeat_interleave(quota + 1, output_size=len(walk) + len(here))
    relation, entity = torch.full_like(row, STOP), here[row]
    place = torch.arange(len(walk), device=walk.device) + walk
    relation[place], entity[place] = take(edge, rel, target)
    return [row, relation, entity]


def is_listed(
    group: Tensor, size: Tensor, entity: Tensor, listed: tuple[Tensor, Tensor], entities: int
) -> Tensor:
    """`[m]`: whether each `entity` `[m]` is listed for the sorted `group` `[n]` of its row.

    Args:
        size: `[n]`, the lengths of the rows of `entity`.
        listed: sorted groups and their entities, both `[k]`.
    """
    if entity.is_cpu:
        return torch.from_numpy(_is_listed(*_arrays(group, size, entity, *listed), entities))
    keys = (listed[0] * entities + listed[1]).sort().values
    group = group.repeat_interleave(size, output_size=len(entity))
    return find(keys, group * entities + entity) >= 0


def action_log_softmax(
    wanted: Tensor,
    relations: Tensor,
    entities: Tensor,
    actions: tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None],
) -> Tensor:
    """The log-softmax `[m]`, within each row, of `wanted[row] · [relation; entity]`.

    Args:
        wanted: `[n, 2 * dim]`.
        relations, entities: `[·, dim]`; the last of `relations` is that of `STOP`.
        actions: `size` `[n]`, and `row`, `relation`, `entity` and `allowed`, each `[m]`. What is
            not allowed gets a probability of 0, but a finite logarithm.
    """
    size, row, relation, entity, allowed = actions
    allowed = torch.ones_like(row, dtype=torch.bool) if allowed is None else allowed
    if row.is_cpu and entities.size(1) <= _WIDEST:
        return _LogSoftmax.apply(wanted, relations, entities, size, relation, entity, allowed)
    to_relation, to_entity = wanted.chunk(2, dim=1)
    logit = (to_relation @ relations.T).float()[row, relation]
    logit = logit + paired_dot(to_entity, row, entities, entity)
    return segment_log_softmax(logit.masked_fill(~allowed, _BARRED), row, size)


def probabilities(log_prob: Tensor) -> Tensor:
    """`exp`, with no gradient. It has a floor far below `NOTHING`, since underflow is slow."""
    return log_prob.detach().clamp(min=-55).exp_()


def survives(seed: int, rollout: Tensor, action: Tensor, dropout: float) -> Tensor:
    """`[n]`: whether the dropout of `draw_actions` leaves `action` `[n]` to `rollout` `[n]`."""
    return seeded_hash(seed, rollout, action) >= int(dropout * 2**32)


def draw_actions(
    probability: Tensor, allowed: Tensor, start: Tensor, end: Tensor, dropout: float, seed: int
) -> tuple[Tensor, Tensor]:
    """Draws an action from `start` to `end` `[n]` for each rollout, among those that survive.

    Where nothing is left, any action will do that is allowed or, failing that, the last.

    Args:
        probability, allowed: `[actions]`.

    Returns:
        The actions `[n]`, and the probability `[n]` that dropout kept.
    """
    if start.is_cpu:
        salt = seeded_hash(seed, torch.arange(len(start), device=start.device))
        lot = torch.rand(len(start), device=start.device)
        arrays = _arrays(probability, allowed, start, end, salt, lot)
        chosen, kept = _draw(*arrays, int(dropout * 2**32))
        return torch.from_numpy(chosen), torch.from_numpy(kept)
    rollout, action = ragged_range(start, end - start)
    weight = probability[action] * survives(seed, rollout, action, dropout)
    kept = segment_sum(weight, rollout, len(start))
    # Each rollout's weights sum to 1, so that small ones survive the running total.
    share = torch.where(kept[rollout] > NOTHING, weight / kept[rollout], allowed[action])
    last = (end - start).cumsum(0)
    return action[sample_between(share, last - (end - start), last)], kept


class _LogSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Tensor) -> Tensor:
        wanted, relations, entities, *actions = arguments
        log_prob = wanted.new_empty(len(actions[1]))
        _shifted_logits(*_tables(wanted, relations, entities), *_arrays(*actions, log_prob))
        probability = probabilities(log_prob)  # Numba's `exp` is not vectorised.
        _normalise(*_arrays(actions[0], log_prob, probability))
        ctx.save_for_backward(*arguments, probability)
        return log_prob

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tables, rest = ctx.saved_tensors[:3], ctx.saved_tensors[3:]
        slopes = [table.new_zeros(table.shape) for table in tables]
        _spread(*_tables(*tables), *_tables(*slopes), *_arrays(*rest, gradient))
        return *slopes, None, None, None, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _tables(wanted: Tensor, relations: Tensor, entities: Tensor) -> list[Rows]:
    """Walk `i` has the rows `2i` and `2i + 1` of the first."""
    tables = wanted, relations, entities
    return [rows(table.contiguous().view(-1, entities.size(1))) for table in tables]


@compiled()
def _list(*arrays: np.ndarray) -> None:
    start, size, gaps, quota, salt, here, rel, target, row, relation, entity = arrays
    at = 0
    for i in range(len(here)):
        first, count = start[i], quota[i]
        is_whole = count == size[i]
        for k in range(gaps.shape[1]):
            is_whole &= gaps[i, k] >= first + count
        if is_whole:
            for rank in range(count):
                place, edge = np.uint64(at + rank), np.uint64(first + rank)
                row[place], relation[place], entity[place] = i, rel[edge], target[edge]
        else:
            shift = salt[i] % max(size[i], 1)
            for rank in range(count):  # As `spread_sample` does.
                picked = first + (rank * size[i] + shift) // count
                for k in range(gaps.shape[1]):
                    picked += picked >= gaps[i, k]
                row[at + rank], relation[at + rank] = i, rel[picked]
                entity[at + rank] = target[picked]
        at += count + 1
        row[at - 1], relation[at - 1], entity[at - 1] = i, STOP, here[i]


@compiled()
def _is_listed(
    group: np.ndarray,
    size: np.ndarray,
    entity: np.ndarray,
    listed_group: np.ndarray,
    listed: np.ndarray,
    entities: int,
) -> np.ndarray:
    found, marked_by = np.empty(len(entity), np.bool_), np.zeros(entities, np.int32)
    at = read = 0
    for i in range(len(size)):
        while read < len(listed) and listed_group[read] <= group[i]:
            marked_by[listed[read]] = listed_group[read] + 1
            read += 1
        mark = group[i] + 1
        for j in range(np.uint64(at), np.uint64(at + size[i])):
            found[j] = marked_by[np.uint64(entity[j])] == mark
        at += size[i]
    return found


@compiled()
def _shifted_logits(*arrays: np.ndarray) -> None:
    wanted, relations, entities, size, relation, entity, allowed, logit = arrays
    at = 0
    for i in range(len(size)):
        to_entity, peak = load(wanted, 2 * i + 1), np.float32(_BARRED)
        current, term = STOP - 1, np.float32(0)
        own = range(np.uint64(at), np.uint64(at + size[i]))
        for j in own:
            if relation[j] != current:  # The edges of a relation are adjacent.
                current = relation[j]
                place = len(relations) - 1 if current == STOP else current
                term = total(load(wanted, 2 * i) * load(relations, place))
            value = term + total(to_entity * load(entities, entity[j]))
            logit[j] = value if allowed[j] else np.float32(_BARRED)
            peak = max(peak, logit[j])
        for j in own:
            logit[j] -= peak
        at += size[i]


@compiled(fastmath={"reassoc"}, error_model="numpy")
def _normalise(size: np.ndarray, log_prob: np.ndarray, probability: np.ndarray) -> None:
    at = 0
    for i in range(len(size)):
        summed, own = np.float32(0), range(np.uint64(at), np.uint64(at + size[i]))
        for j in own:
            summed += probability[j]
        shift, scale = np.log(summed), np.float32(1) / summed
        for j in own:
            log_prob[j] -= shift
            probability[j] *= scale
        at += size[i]


@compiled(fastmath={"reassoc"})
def _spread(*arrays: np.ndarray) -> None:
    wanted, relations, entities, by_wanted, by_relation, by_entity = arrays[:6]
    size, relation, entity, allowed, probability, gradient = arrays[6:]
    at = 0
    for i in range(len(size)):
        summed, own = np.float32(0), range(np.uint64(at), np.uint64(at + size[i]))
        at += size[i]
        for j in own:
            summed += gradient[j]
        to_relation, to_entity = load(wanted, 2 * i), load(wanted, 2 * i + 1)
        of_relations, of_entities, run = zeros(wanted), zeros(wanted), np.float32(0)
        for j in own:
            slope = (gradient[j] - summed * probability[j]) * np.float32(allowed[j])
            run += slope
            of_entities += load(entities, entity[j]) * slope
            add(by_entity, entity[j], to_entity * slope)
            if j == np.uint64(at - 1) or relation[j + np.uint64(1)] != relation[j]:
                place = len(relations) - 1 if relation[j] == STOP else relation[j]
                of_relations += load(relations, place) * run
                add(by_relation, place, to_relation * run)
                run = np.float32(0)
        store(by_wanted, 2 * i, of_relations)
        store(by_wanted, 2 * i + 1, of_entities)


@compiled(fastmath={"reassoc"})
def _draw(
    probability: np.ndarray,
    allowed: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    salt: np.ndarray,
    lot: np.ndarray,
    least: int,
) -> tuple[np.ndarray, np.ndarray]:
    chosen, kept = np.empty(len(start), np.int64), np.empty(len(start), np.float32)
    weight, u32 = np.empty(len(probability), np.float32), np.uint32
    for i in range(len(start)):
        summed, own = np.float32(0), range(np.uint64(start[i]), np.uint64(end[i]))
        first = u32(salt[i])
        for j in own:
            # The second round of `seeded_hash`.
            state = u32(first + u32(j))
            state = u32(u32(state ^ (state >> u32(15))) * u32(0x21F0AAAD))
            state = u32(u32(state ^ (state >> u32(15))) * u32(0x735A2D97))
            weight[j] = probability[j] * np.float32(u32(state ^ (state >> u32(15))) >= u32(least))
            summed += weight[j]
        kept[i] = summed
        if summed <= NOTHING:
            summed = np.float32(0)
            for j in own:
                weight[j] = allowed[j]
                summed += weight[j]
        left, pick = lot[i] * summed, np.uint64(end[i] - 1)
        for j in own:
            pick = np.uint64(j) if weight[j] > 0 else pick
            left -= weight[j]
            if left < 0:
                break
        chosen[i] = pick
    return chosen, kept
