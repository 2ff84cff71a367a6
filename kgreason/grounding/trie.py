"""The plans of all rules as one prefix tree in tensors, so that shared joins run once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.grounding.plan import FREE, SCAN, Plan, Step, obstacle, plan_rule
from kgreason.logic import Rule
from kgreason.ops import find, offsets


class PlanTrie(torch.nn.Module):
    """A node is a join step; a plan ends at the node of its last step.

    Attributes:
        rel, source, target, distinct: `[nodes]`, the fields of each node's `Step`.
        child_ptr, child: each node's children, in CSR form.
        plan_ptr: `[nodes + 1]`, the plans that end at each node.
        rule, answer: `[plans]`.
        step_of_atom: `[plans, width]`, padded with −1.
        avoid: `[plans, most constants]`, padded with −1.
        is_variable: `[plans, height + 1]`, by slot.
    """

    root_keys: Tensor
    rel: Tensor
    source: Tensor
    target: Tensor
    distinct: Tensor
    child_ptr: Tensor
    child: Tensor
    plan_ptr: Tensor
    rule: Tensor
    answer: Tensor
    step_of_atom: Tensor
    avoid: Tensor
    is_variable: Tensor

    def __init__(self, rules: Sequence[Rule], graph: KnowledgeGraph) -> None:
        super().__init__()
        entities, relations = graph.entity_ids(), graph.relation_ids()
        self.num_directed = 2 * len(relations)
        plans: list[tuple[int, Plan]] = [
            (number, plan_rule(rule, entities, relations, inverse=inverse))
            for number, rule in enumerate(rules)
            if obstacle(rule, entities, relations) is None
            for inverse in (False, True)
        ]
        self.width = max((len(rule.body) for rule in rules), default=1)
        self.height = max((len(plan.steps) for _, plan in plans), default=0)

        # The roots are the first nodes, in the order of their keys.
        root_keys = sorted({self._root_key(plan) for _, plan in plans})
        root_of = {key: node for node, key in enumerate(root_keys)}
        node_of: dict[tuple[int, Step], int] = {}
        ends = []
        for _, plan in plans:
            node = root_of[self._root_key(plan)]
            for step in plan.steps:
                node = node_of.setdefault((node, step), len(root_keys) + len(node_of))
            ends.append(node)
        plans = [plans[i] for i in sorted(range(len(plans)), key=ends.__getitem__)]
        steps = [Step(0, 0, FREE, False)] * len(root_keys) + [step for _, step in node_of]
        self.has_scans = any(step.rel == SCAN for step in steps)
        self.has_checks = any(step.target != FREE for step in steps)

        def vector(values: Sequence[int]) -> Tensor:
            return graph.edge_index.new_tensor(values)

        def padded(rows: Sequence[Sequence[int]], width: int) -> Tensor:
            filled = [[*row, *[-1] * (width - len(row))] for row in rows]
            return graph.edge_index.new_tensor(filled).view(len(rows), width)

        parent = vector([parent for parent, _ in node_of])
        slots = range(self.height + 1)
        most_constants = max((len(plan.avoid) for _, plan in plans), default=0)
        is_variable = [[slot in plan.variable_slots for slot in slots] for _, plan in plans]
        for name, tensor in {
            "root_keys": vector(root_keys),
            "rel": vector([step.rel for step in steps]),
            "source": vector([step.source for step in steps]),
            "target": vector([step.target for step in steps]),
            "distinct": vector([step.distinct for step in steps]).bool(),
            "child_ptr": offsets(parent.bincount(minlength=len(steps))),
            "child": parent.argsort(stable=True) + len(root_keys),
            "plan_ptr": offsets(vector(ends).bincount(minlength=len(steps))),
            "rule": vector([number for number, _ in plans]),
            "answer": vector([plan.answer for _, plan in plans]),
            "step_of_atom": padded([plan.step_of_atom for _, plan in plans], self.width),
            "avoid": padded([plan.avoid for _, plan in plans], most_constants),
            "is_variable": padded(is_variable, len(slots)).bool(),
        }.items():
            self.register_buffer(name, tensor, persistent=False)

    @property
    def is_plain(self) -> bool:
        """Whether all bodies are connected, and no variable has to avoid a constant."""
        return not self.has_scans and self.avoid.size(1) == 0

    def roots(self, entity: Tensor, rel: Tensor) -> tuple[Tensor, Tensor]:
        """Where the goals `entity`, `rel` `[n]` start: their rows and the nodes, sorted by row."""
        keys = torch.stack([rel, (entity + 1) * self.num_directed + rel], dim=1)
        node = find(self.root_keys, keys.flatten())
        found = (node >= 0).nonzero()[:, 0]
        return found // 2, node[found]

    def _root_key(self, plan: Plan) -> int:
        return (plan.only_for + 1) * self.num_directed + plan.rel


def resolve(operand: Tensor, slots: Tensor, row: Tensor) -> Tensor:
    """The entity `[n]` that each `operand` `[n]` means in its `row` `[n]` of `slots` `[m, k]`.

    `FREE` gives −1.
    """
    in_slot = slots.flatten().index_select(0, row * slots.size(1) + operand.clamp(min=0))
    return torch.where(operand >= 0, in_slot, -2 - operand)
