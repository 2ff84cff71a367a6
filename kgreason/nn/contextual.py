"""The layer of the contextual R-CBM."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from kgreason.logic import Rule
from kgreason.nn.rule_conv import RuleConv
from kgreason.nn.rule_linear import RuleLinear


class ContextualConv(RuleConv):
    """C-RCBM: a gate that depends on the head atom, `y_r(A) = σ(nn_r(h(A))) · tnorm(body)`.

    From section 3.1 of "Distilling KGE black boxes into interpretable NeSy models". The gates
    start at the rules' weights. They see the teacher's embedding, so they can replay its score:
    a proof is then valid, but it is not the whole reason for the answer's rank.
    """

    def __init__(self, rules: Sequence[Rule], channels: int = 16, **options: Any) -> None:
        super().__init__(rules, channels, **options)
        self.gate = RuleLinear(self.prior.logit(), channels)

    def message(self, y_body: Tensor, h_i: Tensor, rule_type: Tensor) -> Tensor:
        return self.gate(h_i, rule_type).sigmoid() * self.tnorm(y_body)

    def learned(self) -> dict[str, Tensor]:
        return {"base gate": self.gate.bias.sigmoid()}
