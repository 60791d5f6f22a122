"""The group objective: a weighted sum, over tokens, of a clipped surrogate and a KL penalty."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from proctor.core.settings import Settings


class Objective(Settings):
    """A member of the GRPO family, as data. The defaults are GRPO."""

    scale_advantages: bool = True
    """Divide advantages by their group's standard deviation."""
    ratio: Literal["token", "episode"] = "token"
    """Clip each token's probability ratio, or the episode's geometric mean of them."""
    clip_low: float = Field(default=0.2, gt=0, le=1)
    clip_high: float = Field(default=0.2, gt=0)
    weights: Literal["episode", "turn", "token"] = "episode"
    """What counts equally in the loss: episodes; episodes and, within one, its turns; or tokens."""
    kl: float = Field(default=0.01, ge=0)
    """The penalty for leaving the policy that reinforcement learning started from."""
    entropy: float = Field(default=0.0, ge=0)
    """The bonus for each nat of a token's entropy. It keeps a policy trying alternatives."""


def token_weights(objective: Objective, counts: Tensor, episodes: Tensor) -> Tensor:
    """The weight of each token in a turn; over all tokens they sum to 1. [turns], [turns] -> [turns].

    `counts` are the turns' numbers of tokens, and `episodes` their episodes' indices, from 0 with no gaps.
    For B episodes, of which one has n tokens in T turns, w is 1/(B·n), 1/(B·T·count) or 1/Σn.
    """
    turns = torch.bincount(episodes)
    if objective.weights == "token":
        return torch.ones_like(counts) / counts.sum()
    if objective.weights == "turn":
        return 1 / (len(turns) * turns[episodes] * counts)
    return 1 / (len(turns) * _episode_sums(counts, episodes))


def ratios(objective: Objective, log_ratios: Tensor, mask: Tensor, episodes: Tensor) -> Tensor:
    """ρ = π/π_old. [turns, tokens], [turns, tokens], [turns] -> [turns, tokens]."""
    log_ratios = log_ratios.masked_fill(~mask, 0.0)
    if objective.ratio == "episode":
        counts = mask.sum(dim=1).to(log_ratios.dtype)
        means = _episode_sums(log_ratios.sum(dim=1), episodes) / _episode_sums(counts, episodes)
        log_ratios = means.unsqueeze(1).expand_as(log_ratios)
    return log_ratios.exp()


def clipped_surrogate(
    ratio: Tensor, advantages: Tensor, lowest: float | Tensor, highest: float | Tensor
) -> tuple[Tensor, Tensor]:
    """−min(ρA, clip(ρ, lowest, highest)·A), and where the clip binds. From PPO, arXiv 1707.06347."""
    # Where it binds there is no gradient, so the clipped side stays out of the graph.
    costs = -advantages
    plain, clipped = ratio * costs, ratio.detach().clamp(lowest, highest) * costs  # type: ignore[arg-type]
    binds = clipped > plain
    return torch.where(binds, clipped, plain), binds


def kl_estimate(log_probs: Tensor, reference: Tensor) -> Tensor:
    """e^d − d − 1 with d = log π_ref − log π: unbiased for KL(π ‖ π_ref), and never negative."""
    gap = reference - log_probs
    return gap.expm1() - gap


def _episode_sums(values: Tensor, episodes: Tensor) -> Tensor:
    """For each turn, the sum of `values` over its episode."""
    return values.new_zeros(int(episodes.max()) + 1).index_add(0, episodes, values)[episodes]
