"""Advantages, which say how much better an action was than expected."""

from torch import Tensor
from torch.nn import functional


def _flat_groups(rewards: Tensor) -> Tensor:
    """Say whether all of a group's episodes earned the same. [groups, size] -> [groups]."""
    return rewards.amax(dim=1) == rewards.amin(dim=1)


def group_advantages(rewards: Tensor, *, scale: bool = True) -> Tensor:
    """Return A = (R − group mean) / (group std + 1e-4), with Bessel's std. [groups, size] -> [groups, size].

    From GRPO, arXiv 2402.03300. Without `scale` the rewards are only centred.
    """
    if rewards.ndim != 2 or rewards.shape[1] < 2:
        raise ValueError(f"rewards must be [groups, size >= 2], not {tuple(rewards.shape)}")
    advantages = rewards - rewards.mean(dim=1, keepdim=True)
    if scale:
        advantages = advantages / (rewards.std(dim=1, keepdim=True) + 1e-4)
    # The mean of equal floats can miss them by a rounding error, which the division would blow up.
    return advantages.masked_fill(_flat_groups(rewards).unsqueeze(1), 0.0)


def standardised(advantages: Tensor) -> Tensor:
    """Shift and scale to mean 0 and deviation 1. A single advantage has no deviation, and is left as it
    is."""
    if len(advantages) < 2:
        return advantages
    return functional.layer_norm(advantages, advantages.shape, eps=1e-16)
