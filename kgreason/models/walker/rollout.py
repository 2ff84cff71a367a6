"""Sampling walks from a policy, for REINFORCE, and replaying given ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.models.walker.paths import Actions, Environment, Paths
from kgreason.models.walker.policy import Policy
from kgreason.ops import (
    dropout_mask,
    find,
    group_rows,
    offsets,
    ragged_range,
    sample_between,
    segment_sum,
    segment_total,
    take,
)

NOTHING = 1e-15
"""Where dropout keeps no more probability than this, the action is drawn evenly from all."""


class Finishes(NamedTuple):
    """The last actions by which rollouts could have reached their answers. Each field is `[m]`.

    Attributes:
        path: the row of `Rollouts.paths` that the action completes.
        chance: that the rollout draws it, given which of its other actions dropout left.
    """

    rollout: Tensor
    path: Tensor
    log_prob: Tensor
    chance: Tensor


class _Draw(NamedTuple):
    """An `action` `[n]` for each rollout, and the probability `[n]` that dropout `kept`.

    `left` has the rollouts and the actions, both `[k]` and in order, that dropout left.
    """

    action: Tensor
    kept: Tensor
    left: tuple[Tensor, Tensor] | None


class Rollouts(NamedTuple):
    """`n` sampled walks, query by query. Equal ones share a row of `paths`.

    Attributes:
        query, is_answer: `[distinct]`, the row of the batch, and whether the walk may end there.
        path: `[n]`, each rollout's row of `paths`.
        log_prob, entropy: `[n, steps]`, of each action and of the choice that it was.
        kept: `[n, steps]`, the probability of the actions that action dropout left.
    """

    paths: Paths
    query: Tensor
    is_answer: Tensor
    path: Tensor
    log_prob: Tensor
    entropy: Tensor
    kept: Tensor
    finishes: Finishes


def roll_out(
    policy: Policy,
    graph: Environment,
    steps: int,
    rollouts: int,
    action_dropout: float,
    answer: Tensor,
) -> Rollouts:
    """Samples `rollouts` walks for each query. The policy runs once for each distinct prefix.

    `answer` `[batch]` has no effect on the sampling; it only picks the `finishes`.
    """
    query = torch.arange(len(graph.head), device=graph.head.device)
    paths, history = Paths.start(graph.head, graph.rel), policy.start(graph.head)
    path, columns = query.repeat_interleave(rollouts), []
    for step in range(1, steps + 1):
        actions = graph.actions(query, paths, last=step == steps)
        log_prob = policy(history, paths.end, paths.rel, actions)
        probability = log_prob.exp()
        entropy = -segment_total(probability * log_prob, actions.size)
        chosen, kept, _ = draw = _sample(probability.detach(), actions, path, action_dropout)
        columns.append((log_prob.index_select(0, chosen), entropy.index_select(0, path), kept))
        if step == steps:
            rollout, finish = _right_actions(actions, answer[query], path)
            chance = _chance(probability.detach(), draw, rollout, finish, action_dropout)
            chosen = torch.cat([chosen, finish])

        first, path = group_rows([chosen])
        chosen = chosen[first]
        parent, relation, entity = take(chosen, actions.row, actions.relation, actions.entity)
        query, paths = query[parent], paths.extend(parent, relation, entity)
        if step < steps:
            history = policy.advance(history, parent, relation, entity)
    assert actions.allowed is not None
    log_probs, entropies, kepts = (torch.stack(c, dim=1) for c in zip(*columns, strict=True))
    path, finished = path.split([len(kepts), len(finish)])
    finishes = Finishes(rollout, finished, log_prob.index_select(0, finish), chance)
    is_answer = actions.allowed[chosen]
    return Rollouts(paths, query, is_answer, path, log_probs, entropies, kepts, finishes)


def replay(policy: Policy, graph: Environment, given: Paths) -> Tensor:
    """The log-probability `[n]` of each walk `given` for the `n` queries; −inf if it is barred."""
    query, steps = torch.arange(len(graph.head), device=graph.head.device), given.moves.size(1)
    paths, history = Paths.start(graph.head, graph.rel), policy.start(graph.head)
    total = torch.zeros_like(query, dtype=torch.float)
    for step, (relation, entity) in enumerate(
        zip(given.relations.T, given.entities.T, strict=True)
    ):
        actions = graph.actions(query, paths, last=step == steps - 1)
        taken = (actions.relation == relation[actions.row]) & (
            actions.entity == entity[actions.row]
        )
        if actions.allowed is not None:
            taken &= actions.allowed
        log_prob = policy(history, paths.end, paths.rel, actions).masked_fill(~taken, -torch.inf)
        total += torch.segment_reduce(log_prob, "max", lengths=actions.size)
        paths = paths.extend(query, relation, entity)
        history = policy.advance(history, query, relation, entity)
    return total


def _right_actions(actions: Actions, answer: Tensor, path: Tensor) -> tuple[Tensor, Tensor]:
    """Each rollout on `path` `[n]` with each action to that path's `answer`; both are `[m]`."""
    right = (actions.entity == answer.index_select(0, actions.row)).nonzero()[:, 0]
    count = actions.row[right].bincount(minlength=len(answer))
    rollout, position = ragged_range(offsets(count)[path], count[path])
    return rollout, right[position]


def _chance(
    probability: Tensor, draw: _Draw, rollout: Tensor, action: Tensor, dropout: float
) -> Tensor:
    """That `rollout` `[m]` draws `action` `[m]`, if dropout decides anew on that action alone."""
    own = probability[action]
    if draw.left is None:
        return own
    left = draw.left[0] << 32 | draw.left[1]
    rivals = draw.kept[rollout] - own * (find(left, rollout << 32 | action) >= 0)
    return (1 - dropout) * own / (own + rivals.clamp(min=NOTHING))


def _sample(probability: Tensor, actions: Actions, path: Tensor, dropout: float) -> _Draw:
    """Draws for the rollouts on `path` `[n]`, from the `probability` `[actions]`."""
    bounds = offsets(actions.size)
    start, end = take(path, bounds, bounds[1:])
    if not dropout:
        return _Draw(sample_between(probability, start, end), probability.new_ones(len(path)), None)

    offered = offsets(end - start)
    place = dropout_mask(int(offered[-1]), dropout, path.device).nonzero()[:, 0]
    left = torch.searchsorted(place, offered)
    row = torch.repeat_interleave(left.diff())
    action = place + (start - offered[:-1]).index_select(0, row)
    weight = probability.index_select(0, action)
    kept = segment_sum(weight, row, len(path))
    # Each rollout's weights sum to 1, so that small ones survive the running total.
    share = weight / kept.clamp(min=NOTHING).index_select(0, row)
    some = (kept > NOTHING).nonzero()[:, 0]
    # Where nothing is left, any action will do that is allowed or, failing that, the stop.
    anything = torch.ones_like(probability) if actions.allowed is None else actions.allowed
    chosen = sample_between(anything, start, end)
    chosen[some] = action[sample_between(share, left[some], left[some + 1])]
    return _Draw(chosen, kept, (row, action))
