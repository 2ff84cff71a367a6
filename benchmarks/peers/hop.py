"""One hop over five million ground rules of two body atoms, forward and backward."""

import torch

from benchmarks.peers.contest import Entrant, digest
from kgreason.data import GroundedNetwork
from kgreason.logic import Atom, Rule, Variable
from kgreason.nn import RuleConv
from kgreason.ops import scatter_max

GROUND_RULES, ATOMS = 5_000_000, 1_000_000


class Ours(Entrant):
    def __init__(self):
        x, a, y = map(Variable, "XAY")
        self.layer = RuleConv([Rule(Atom(x, "r", y), (Atom(x, "r", a), Atom(a, "r", y)))])
        self.y = (0.01 + 0.99 * torch.rand(ATOMS)).requires_grad_()
        body = torch.randint(ATOMS, (GROUND_RULES, 2))
        self.network = GroundedNetwork(
            truth=torch.zeros(ATOMS),
            head_index=torch.randint(ATOMS, (GROUND_RULES,)),
            body_index=body,
            body_mask=body >= 0,
            rule_type=torch.zeros(GROUND_RULES, dtype=torch.long),
        )

    def run(self):
        self.y.grad = None
        self.forward().sum().backward()

    def forward(self):
        return self.layer(self.network, self.y).y

    def quality(self):
        return digest("gradients", torch.arange(ATOMS), 2 * self.y.grad)


class Bare(Ours):
    name = "gather and scatter-max"

    def forward(self):
        body = self.network.body_index
        value = self.y.index_select(0, body.flatten()).view_as(body).amin(dim=1)
        return scatter_max(value, self.network.head_index, ATOMS)[0]
