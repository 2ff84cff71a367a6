"""The joins of any Horn rules as a `PrefixTree`, with tensors that say what each step does."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgreason.data import FREE, KnowledgeGraph
from kgreason.grounding.plan import SCAN, Step, obstacle, plan_rule
from kgreason.logic import Rule
from kgreason.ops import find_all
from kgreason.ops.prefix_tree import PrefixTree
from kgreason.ops.walks import MAX_DEPTH


class PlanTrie(torch.nn.Module):
    """A node is a join step. A plan ends at the node of its last step.

    Attributes:
        key, first_child, first_use, use: as in `PrefixTree`. A use is a plan, and the plans are
            numbered in the order in which a depth-first search meets them.
        rel, source, target, distinct: `[nodes]`, the fields of each node's `Step`.
        rule, answer: `[plans]`.
        step_of_atom: `[plans, width]`, padded with −1.
        avoid: `[plans, most constants]`, padded with −1.
        is_variable: `[plans, height + 1]`, by slot.
        chains: the tree for compiled loops, if every rule is a chain; else None.
    """

    key: Tensor
    first_child: Tensor
    first_use: Tensor
    use: Tensor
    rel: Tensor
    source: Tensor
    target: Tensor
    distinct: Tensor
    rule: Tensor
    answer: Tensor
    step_of_atom: Tensor
    avoid: Tensor
    is_variable: Tensor

    def __init__(self, rules: Sequence[Rule], graph: KnowledgeGraph) -> None:
        super().__init__()
        entities, relations = graph.entity_ids(), graph.relation_ids()
        self.num_directed, vector = 2 * len(relations), graph.edge_index.new_tensor
        numbered = sorted(
            (plan_rule(rule, entities, relations, inverse=inverse), number)
            for number, rule in enumerate(rules)
            if obstacle(rule, entities, relations) is None
            for inverse in (False, True)
        )
        plans = [plan for plan, _ in numbered]
        self.width = max((len(rule.body) for rule in rules), default=1)
        self.height = max((len(plan.steps) for plan in plans), default=0)
        steps = sorted({step for plan in plans for step in plan.steps}) or [Step(0, 0, FREE, False)]
        self.has_scans = any(step.rel == SCAN for step in steps)
        self.has_checks = any(step.target != FREE for step in steps)

        def padded(rows: Sequence[Sequence[int]]) -> Tensor:
            width = max(map(len, rows), default=0)
            return vector([[*row, *[-1] * (width - len(row))] for row in rows]).view(
                len(rows), width
            )

        number_of = {step: number for number, step in enumerate(steps)}
        tree = PrefixTree.build(
            vector([(plan.only_for + 1) * self.num_directed + plan.rel for plan in plans]),
            padded([[number_of[step] for step in plan.steps] for plan in plans]),
            vector([plan.distinct for plan in plans]),
        )
        tensors = tree.to(graph.device)
        rel, source, target, distinct = vector(steps)[tensors.rel].T.contiguous()
        are_chains = self.height <= MAX_DEPTH and all(plan.is_chain for plan in plans)
        self.chains = tree._replace(rel=rel.int().cpu().numpy()) if are_chains else None
        step_of_atom = padded([*(plan.step_of_atom for plan in plans), range(self.width)])[:-1]
        slots = torch.arange(self.height + 1, device=graph.device)[:, None]
        is_variable = (padded([plan.variable_slots for plan in plans])[:, None] == slots).any(dim=2)
        for name, tensor in {
            **{name: getattr(tensors, name) for name in ("key", "first_child", "first_use", "use")},
            **{"rel": rel, "source": source, "target": target, "distinct": distinct.bool()},
            "rule": vector([number for _, number in numbered]),
            "answer": vector([plan.answer for plan in plans]),
            "step_of_atom": step_of_atom,
            "avoid": padded([plan.avoid for plan in plans]),
            "is_variable": is_variable,
        }.items():
            self.register_buffer(name, tensor, persistent=False)

    def roots(self, entity: Tensor, rel: Tensor) -> tuple[Tensor, Tensor]:
        """Where the goals `entity`, `rel` `[n]` start: their rows and the nodes, sorted by row."""
        keys = torch.stack([rel, (entity + 1) * self.num_directed + rel], dim=1)
        row, node = find_all(self.key, keys.flatten())
        return row // 2, node


def resolve(operand: Tensor, slots: Tensor, row: Tensor) -> Tensor:
    """The entity `[n]` that each `operand` `[n]` means in its `row` `[n]` of `slots` `[m, k]`.

    `FREE` gives −1.
    """
    in_slot = slots.flatten().index_select(0, row * slots.size(1) + operand.clamp(min=0))
    return torch.where(operand >= 0, in_slot, -2 - operand)
