"""Beam search over a policy."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.models.walker.paths import Actions, Environment, Paths
from kgreason.models.walker.policy import Policy
from kgreason.ops import segment_cumsum, take


class Beam(NamedTuple):
    """The best walks of all steps but the last, and every last action that gives an answer.

    Attributes:
        paths: the walks before the last step.
        query, parent, relation, entity, log_prob: `[n]`, sorted by `query`; a whole walk is the
            row `parent` of `paths`, then the action `relation`, `entity`.
    """

    paths: Paths
    query: Tensor
    parent: Tensor
    relation: Tensor
    entity: Tensor
    log_prob: Tensor


def beam_search(policy: Policy, graph: Environment, steps: int, width: int) -> Beam:
    """Keeps each query's `width` most probable walks after each step but the last."""
    query = torch.arange(len(graph.head), device=graph.head.device)
    paths, history = Paths.start(graph.head, graph.rel), policy.start(graph.head)
    log_prob = torch.zeros_like(query, dtype=torch.float)

    def expand(*, last: bool) -> tuple[Actions, Tensor, Tensor]:
        actions = graph.actions(query, paths, last=last)
        serves, before = take(actions.row, query, log_prob)
        return actions, serves, before + policy(history, paths.end, paths.rel, actions)

    for _ in range(steps - 1):
        actions, query, log_prob = expand(last=False)
        query, log_prob, parent, relation, entity = take(
            _best(log_prob, query, width), query, log_prob, *actions[1:4]
        )
        paths = paths.extend(parent, relation, entity)
        history = policy.advance(history, parent, relation, entity)
    actions, query, log_prob = expand(last=True)
    assert actions.allowed is not None
    return Beam(paths, *take(actions.allowed.nonzero()[:, 0], query, *actions[1:4], log_prob))


def _best(score: Tensor, query: Tensor, width: int) -> Tensor:
    """The positions of the `width` highest of `score` `[n]` within each sorted `query` `[n]`."""
    # A float's bits grow with its size, so one integer sort orders by query, then by score.
    order = (query << 32 | score.abs().view(torch.int32)).argsort(stable=True)
    return order[segment_cumsum(torch.ones_like(order), query) <= width]
