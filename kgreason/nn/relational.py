"""The layer of the general R-CBM."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kgreason.logic import Rule
from kgreason.nn.rule_conv import RuleConv
from kgreason.nn.rule_linear import RuleLinear


class RelationalConv(RuleConv):
    """R-CBM: a ground rule updates its head's embedding, and reads a truth from the result.

    From "Relational Concept Bottleneck Models" (Barbiero et al., 2024), as section 2 of the
    distillation paper states it: `h_r = u_r(h(A), h(body))` and `y_r = f_r(y(A), h_r, y(body))`.
    No t-norm is involved, so a proof names the facts that were used but does not give the score.
    """

    def __init__(self, rules: Sequence[Rule], channels: int = 16, **options: Any) -> None:
        super().__init__(rules, channels, **options)
        self.readout = RuleLinear(self.prior.logit(), channels + self.width + 1)

    def message(self, y_i: Tensor, y_body: Tensor, h_rule: Tensor, rule_type: Tensor) -> Tensor:
        features = torch.cat([h_rule, y_body - 1, y_i[:, None]], dim=1)
        return self.readout(features, rule_type).sigmoid()
