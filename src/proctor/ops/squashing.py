"""A normal distribution squashed into (−1, 1)."""

import math

from torch import Tensor
from torch.nn import functional


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(u) for u = μ + σε, and log π(a). [batch, size] each -> [batch, size], [batch].

    log π = log N(u) − Σ log(1 − tanh²u), from SAC, arXiv 1801.01290. The second term is written as
    2(log 2 − u − softplus(−2u)), which stays finite where tanh rounds to ±1.
    """
    unsquashed = mean.addcmul(log_std.exp(), noise)
    constant = -0.5 * noise.square() - math.log(4 * math.sqrt(2 * math.pi))
    varying = 2 * (unsquashed + functional.softplus(-2 * unsquashed)) - log_std
    return unsquashed.tanh(), (constant + varying).sum(dim=1)
