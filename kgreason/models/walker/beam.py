"""Beam search over a policy."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.models.walker.paths import Actions, Environment, Paths
from kgreason.models.walker.policy import Policy
from kgreason.ops import take
from kgreason.ops.selection import best_in_runs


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

    def select(self, rows: Tensor) -> "Beam":
        return Beam(self.paths, *take(rows, *self[1:]))

    def whole(self) -> Paths:
        return self.paths.extend(self.parent, self.relation, self.entity)


Guide = Callable[[Beam, Tensor, Actions], Tensor]
"""The priority `[n]` of the candidates for a beam. It also gets the query of each of their `paths`,
and the actions that they are."""


def beam_search(
    policy: Policy, graph: Environment, steps: int, width: int, guide: Guide | None = None
) -> Beam:
    """Keeps `width` walks of each query after each step but the last: the most probable ones, or
    those that `guide` puts first."""
    query = torch.arange(len(graph.head), device=graph.head.device)
    paths, history = Paths.start(graph.head, graph.rel), policy.start(graph.head)
    log_prob = torch.zeros_like(query, dtype=torch.float)

    def expand(*, last: bool) -> tuple[Actions, Beam]:
        actions = graph.actions(query, paths, last=last)
        serves, before = take(actions.row, query, log_prob)
        after = before + policy(history, paths.end, paths.rel, actions)
        return actions, Beam(paths, serves, *actions[1:4], after)

    for _ in range(steps - 1):
        actions, beam = expand(last=False)
        priority = beam.log_prob if guide is None else guide(beam, query, actions)
        beam = beam.select(best_in_runs(priority.detach(), beam.query, width))
        query, log_prob, paths = beam.query, beam.log_prob, beam.whole()
        history = policy.advance(history, beam.parent, beam.relation, beam.entity)
    actions, beam = expand(last=True)
    assert actions.allowed is not None
    return beam.select(actions.allowed.nonzero()[:, 0])
