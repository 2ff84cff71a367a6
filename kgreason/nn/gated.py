"""The layer of the gated R-CBM."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kgreason.logic import Rule
from kgreason.nn.rule_conv import RuleConv


class GatedConv(RuleConv):
    """G-RCBM: one trainable gate for each rule, `y_r(A) = λ_r · tnorm(body)`.

    From section 3.1 of "Distilling KGE black boxes into interpretable NeSy models". The gates
    start at the rules' weights. No embedding is read, so a proof is the whole reason for its
    score, and the layer works on entities that it has never seen.
    """

    def __init__(self, rules: Sequence[Rule], channels: int = 16, **options: Any) -> None:
        super().__init__(rules, channels, **options)
        self.gate_logit = torch.nn.Parameter(self.prior.logit())

    def reset_parameters(self) -> None:
        super().reset_parameters()
        with torch.no_grad():
            self.gate_logit.copy_(self.prior.logit())

    def message(self, y_body: Tensor, rule_type: Tensor) -> Tensor:
        return self.gate_logit.sigmoid().index_select(0, rule_type) * self.tnorm(y_body)

    def learned(self) -> dict[str, Tensor]:
        return {"gate": self.gate_logit.sigmoid()}
