"""What the fits of probabilities share."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

_LEAST_SCORE = 1e-9


def log_odds(score: Tensor) -> Tensor:
    """The finite log-odds of `score`, of any shape."""
    return score.logit(_LEAST_SCORE)


def surprise(logit: Tensor, label: Tensor, share: float = 1.0) -> Tensor:
    """The negative log-likelihood of the boolean `label` `[n]`, if P = `share` · σ(`logit`)."""
    # 1 − share · σ(x) = σ(−x) + (1 − share) · σ(x), which stays exact for a large x.
    right, unseen = logsigmoid(logit), logit.new_tensor(1 - share).clamp(min=1e-300).log()
    return -torch.where(label, right, logsigmoid(-logit).logaddexp(right + unseen)).sum()
