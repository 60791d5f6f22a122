"""One distribution for each kind of action part.

Each reads `size` network outputs and emits `tokens` numbers. Sampling turns uniform noise into tokens,
so an episode's own generator decides its actions whatever else is in the batch; None asks for the mode.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

MASKED = -1e9
"""The logit of a forbidden action: its probability is exactly zero, and its products stay finite."""


@dataclass(frozen=True)
class Categorical:
    """A choice of one of `size` values, whose token is its index."""

    size: int
    tokens: int = 1

    def sample(self, logits: Tensor, noise: Tensor | None) -> Tensor:
        if noise is None:
            return logits.argmax(dim=1, keepdim=True).float()
        cumulative = logits.softmax(dim=1).cumsum(dim=1)
        # With noise above zero, the first index to reach it has a probability above zero.
        return torch.searchsorted(cumulative, noise * cumulative[:, -1:]).float()

    def log_prob(self, logits: Tensor, tokens: Tensor) -> Tensor:
        return logits.log_softmax(dim=1).gather(1, tokens.long())

    def entropy(self, logits: Tensor) -> Tensor:
        log_probs = logits.log_softmax(dim=1)
        return -(log_probs.exp() * log_probs).sum(dim=1, keepdim=True)


@dataclass(frozen=True)
class Bernoulli:
    """Several independent flags, each with a token of 0 or 1."""

    tokens: int

    @property
    def size(self) -> int:
        return self.tokens

    def sample(self, logits: Tensor, noise: Tensor | None) -> Tensor:
        return (logits.sigmoid() > (0.5 if noise is None else noise)).float()

    def log_prob(self, logits: Tensor, tokens: Tensor) -> Tensor:
        return -functional.binary_cross_entropy_with_logits(logits, tokens, reduction="none")

    def entropy(self, logits: Tensor) -> Tensor:
        return functional.softplus(logits) - logits * logits.sigmoid()


@dataclass(frozen=True)
class ClippedNormal:
    """Normal samples clipped to [-1, 1]. The outputs are the means, then the unbounded log-deviations.

    An edge carries the whole mass of its tail (Fujita and Maeda, arXiv 1802.07564), so an action on a
    bound has a true likelihood, for cloning and for the policy ratio alike.
    """

    tokens: int

    @property
    def size(self) -> int:
        return 2 * self.tokens

    def sample(self, outputs: Tensor, noise: Tensor | None) -> Tensor:
        mean, log_std = self._moments(outputs)
        if noise is not None:
            mean = mean + log_std.exp() * torch.special.ndtri(noise)
        return mean.clamp(-1, 1)

    def log_prob(self, outputs: Tensor, tokens: Tensor) -> Tensor:
        return self.log_density(*self._moments(outputs), tokens)

    @staticmethod
    def log_density(mean: Tensor, log_std: Tensor, tokens: Tensor) -> Tensor:
        deviations = (tokens - mean) / log_std.exp()
        density = -0.5 * deviations**2 - log_std - 0.5 * math.log(2 * math.pi)
        tail = torch.special.log_ndtr(-tokens.sign() * deviations)
        return torch.where(tokens.abs() >= 1, tail, density)

    def entropy(self, outputs: Tensor) -> Tensor:
        """Return the entropy of the normal distribution before clipping."""
        return self._moments(outputs)[1] + 0.5 * math.log(2 * math.pi * math.e)

    @staticmethod
    def _moments(outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = outputs.chunk(2, dim=1)
        # Between e^-4 and e^0.5, and about a half for an output of zero.
        return mean, 4.5 * (spread + 1).sigmoid() - 4


Distribution: TypeAlias = Categorical | Bernoulli | ClippedNormal
