"""Advantages, which say how much better an action was than expected."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional


def group_advantages(rewards: Tensor, *, scale: bool | Literal["batch"] = True) -> Tensor:
    """Return A = (R − group mean) / (group std + 1e-4), with Bessel's std. [groups, size] -> [groups, size].

    From GRPO, arXiv 2402.03300. Without `scale` the rewards are only centred, and with "batch" the std is
    that of all of them. A reward of NaN takes no part, and its advantage is 0.
    """
    if rewards.ndim != 2 or rewards.shape[1] < 2:
        raise ValueError(f"rewards must be [groups, size >= 2], not {tuple(rewards.shape)}")
    advantages = rewards - rewards.nanmean(dim=1, keepdim=True)
    if scale:
        advantages = advantages / (
            _deviations(rewards.reshape(1, -1) if scale == "batch" else rewards) + 1e-4
        )
    # The mean of equal floats can miss them by a rounding error, which the division would blow up.
    highest = rewards.nan_to_num(-torch.inf).amax(dim=1, keepdim=True)
    is_flat = highest <= rewards.nan_to_num(torch.inf).amin(dim=1, keepdim=True)
    return advantages.masked_fill(is_flat | rewards.isnan(), 0.0)


def _deviations(values: Tensor) -> Tensor:
    """Return each row's standard deviation, leaving out NaN. [rows, any] -> [rows, 1]."""
    squares = (values - values.nanmean(dim=1, keepdim=True)).square().nansum(dim=1, keepdim=True)
    return (squares / ((~values.isnan()).sum(dim=1, keepdim=True) - 1)).sqrt()


def standardised(advantages: Tensor) -> Tensor:
    """Shift and scale to mean 0 and deviation 1. A single advantage has no deviation, and is left as it
    is."""
    if len(advantages) < 2:
        return advantages
    return functional.layer_norm(advantages, advantages.shape, eps=1e-16)
