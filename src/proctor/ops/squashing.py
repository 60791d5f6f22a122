"""A normal distribution squashed into (−1, 1)."""

import math

from torch import Tensor
from torch.nn import functional


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return a = tanh(u) for u = μ + σε, and log π(a). [batch, size] each -> [batch, size], [batch].

    log π = log N(u) − Σ log(1 − tanh²u), from SAC, arXiv 1801.01290. The second term is written as log 4 − 2u
    + 2·log sigmoid(2u), which stays finite where tanh rounds to ±1.
    """
    unsquashed = mean.addcmul(log_std.exp(), noise)
    doubled = unsquashed + unsquashed
    correction = doubled.sub(functional.logsigmoid(doubled), alpha=2) - log_std
    log_probs = correction.addcmul(noise, noise, value=-0.5).sum(dim=1)
    return unsquashed.tanh(), log_probs - mean.shape[1] * math.log(4 * math.sqrt(2 * math.pi))
