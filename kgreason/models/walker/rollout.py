"""Sampling walks from a policy, for REINFORCE, and replaying given ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.models.walker.options import WalkerOptions
from kgreason.models.walker.paths import Actions, Environment, Paths
from kgreason.models.walker.policy import Policy
from kgreason.ops import group_rows, offsets, ragged_range, segment_sum, take
from kgreason.ops.actions import NOTHING, draw_actions, probabilities, survives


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


class Rollouts(NamedTuple):
    """`n` sampled walks, query by query. Equal ones share a row of `paths`.

    Attributes:
        query, is_answer: `[distinct]`, the row of the batch, and whether the walk may end there.
        path: `[n]`, each rollout's row of `paths`.
        log_prob: `[n, steps]`, of each action.
        entropy: the mean over the choices of all rollouts and steps.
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
    path, columns, entropies = query.repeat_interleave(rollouts), [], []
    seeds = torch.randint(2**31, (steps,), device="cpu").tolist()
    for step, seed in enumerate(seeds, start=1):
        actions = graph.actions(query, paths, last=step == steps)
        log_prob = policy(history, paths.end, paths.rel, actions)
        probability, bounds = probabilities(log_prob), offsets(actions.size)
        share = segment_sum(torch.ones_like(path), path, len(query)) / (len(path) * steps)
        entropies.append(_entropy(log_prob, probability * share.index_select(0, actions.row)))
        allowed = actions.row >= 0 if actions.allowed is None else actions.allowed
        chosen, kept = draw_actions(
            probability, allowed, bounds[path], bounds[path + 1], action_dropout, seed
        )
        columns.append((log_prob.index_select(0, chosen), kept))
        if step == steps:
            rollout, finish = _right_actions(actions, answer[query], path)
            # As if dropout decided anew on that action alone.
            own = probability[finish]
            rivals = kept[rollout] - own * survives(seed, rollout, finish, action_dropout)
            chance = (1 - action_dropout) * own / (own + rivals.clamp(min=NOTHING))
            chosen = torch.cat([chosen, finish])

        first, path = group_rows([chosen])
        chosen = chosen[first]
        parent, relation, entity = take(chosen, actions.row, actions.relation, actions.entity)
        query, paths = query[parent], paths.extend(parent, relation, entity)
        if step < steps:
            history = policy.advance(history, parent, relation, entity)
    log_probs, kepts = (torch.stack(column, dim=1) for column in zip(*columns, strict=True))
    path, finished = path.split([len(kepts), len(finish)])
    finishes = Finishes(rollout, finished, log_prob.index_select(0, finish), chance)
    entropy = torch.stack(entropies).sum()
    return Rollouts(paths, query, allowed[chosen], path, log_probs, entropy, kepts, finishes)


def reinforce_gain(
    walks: Rollouts, rewards: Tensor, answer: Tensor, options: WalkerOptions
) -> Tensor:
    """`[n]`: each rollout's term of the objective, with the baseline and the entropy bonus.

    Args:
        rewards, answer: `[distinct, steps]` and `[distinct]`, for each of `walks.paths`.
    """
    rewards, finishes = rewards * walks.is_answer[:, None], walks.finishes
    # Under action dropout few rollouts hit the answer. So each earns what it could expect from
    # its last actions to the answer: the same gradient on average, with far less noise.
    counted = (walks.paths.end == answer)[walks.path] & (walks.kept[:, -1] > NOTHING)
    drawn = rewards[walks.path] * ~counted[:, None]
    expected = rewards[finishes.path] * finishes.chance[:, None]
    reward = drawn.index_add(0, finishes.rollout, expected)
    by_query = reward.view(-1, options.rollouts, options.hops)
    others = (by_query.sum(dim=1, keepdim=True) - by_query) / max(options.rollouts - 1, 1)
    # Action dropout samples off the policy. Weighted by the probability that it kept, the
    # baseline still adds nothing to the expected gradient.
    baseline = options.baseline * others.flatten(0, 1) * walks.kept
    advantage = torch.cat([reward[:, :-1], drawn[:, -1:]], dim=1) - baseline
    gain = (advantage * walks.log_prob).sum(dim=1) + options.entropy * walks.entropy
    return gain.index_add(0, finishes.rollout, expected[:, -1] * finishes.log_prob)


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
    count = segment_sum(torch.ones_like(right), actions.row[right], len(answer))
    rollout, position = ragged_range(offsets(count)[path], count[path])
    return rollout, right[position]


def _entropy(log_prob: Tensor, weight: Tensor) -> Tensor:
    """The sum of `−weight · log_prob`, whose `weight` `[actions]` is in proportion to `π`."""
    terms = -weight * log_prob.detach()
    # Its gradient, less a part that every softmax cancels. A product by `@` would run in bf16.
    return terms.sum() + (terms * (log_prob - log_prob.detach())).sum()
