"""The layer of the interpretable deep concept reasoner."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kgreason.logic import Rule
from kgreason.nn.rule_conv import RuleConv
from kgreason.nn.rule_linear import RuleLinear

_INITIAL_RELEVANCE = 4.0


class DCRConv(RuleConv):
    """I-DCR: rewrites each ground rule's body, `y_r(A) = tnorm(Φ_r(h(B), y(B)) for B in body)`.

    From section 3.2 of "Distilling KGE black boxes into interpretable NeSy models". As in DCR
    (Barbiero et al., 2023), a body atom's embedding gives its *sign* φ (1 keeps the atom, 0
    negates it) and its *relevance* ψ, and Φ is "ψ implies (φ iff y)":

        Φ = 1 − ψ · (1 − φ·y − (1 − φ)(1 − y))

    It starts with every atom relevant, and with signs that give a rule about its weight.
    """

    def __init__(self, rules: Sequence[Rule], channels: int = 16, **options: Any) -> None:
        super().__init__(rules, channels, **options)
        length = self.prior.new_tensor([len(rule.body) for rule in rules])
        per_atom = {
            "godel": self.prior,
            "product": self.prior ** (1 / length),
            "lukasiewicz": 1 - (1 - self.prior) / length,
        }[self.tnorm.__name__]
        sign = per_atom.logit().repeat_interleave(self.width)
        self.sign = RuleLinear(sign, channels)
        self.relevance = RuleLinear(torch.full_like(sign, _INITIAL_RELEVANCE), channels)

    def message(
        self, y_body: Tensor, h_body: Tensor, body_mask: Tensor, rule_type: Tensor
    ) -> Tensor:
        sign, relevance = self._logits(h_body, rule_type)
        # A sum of positive terms: 1 minus a number near 1 would round a weak proof away.
        agrees = sign.sigmoid() * y_body + (-sign).sigmoid() * (1 - y_body)
        value = (-relevance).sigmoid() + relevance.sigmoid() * agrees
        return self.tnorm(value.clamp(max=1).masked_fill(~body_mask, 1))

    def literals(self, h_body: Tensor, rule_type: Tensor) -> tuple[Tensor, Tensor]:
        """φ and ψ, both `[n, width]`, of `h_body` `[n, width, channels]` and `rule_type` `[n]`."""
        sign, relevance = self._logits(h_body, rule_type)
        return sign.sigmoid(), relevance.sigmoid()

    def _logits(self, h_body: Tensor, rule_type: Tensor) -> tuple[Tensor, Tensor]:
        place = rule_type[:, None] * self.width + torch.arange(self.width, device=h_body.device)
        sign, relevance = (
            head(h_body.flatten(0, 1), place.flatten()).view_as(place)
            for head in (self.sign, self.relevance)
        )
        return sign, relevance

    def formula(self, rule: Rule, rule_type: Tensor, h_body: Tensor) -> str:
        signs, relevances = (part[0].tolist() for part in self.literals(h_body, rule_type))
        literals = [
            f"{'not ' if sign < 0.5 else ''}{atom} [sign {sign:.2f}, relevance {relevance:.2f}]"
            for atom, sign, relevance in zip(rule.body, signs, relevances, strict=False)
            if relevance >= 0.5
        ]
        return f"{rule.head} :- {', '.join(literals) or 'true'}."
