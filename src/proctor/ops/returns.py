"""Targets for value functions."""

import torch
from torch import Tensor


def generalised_advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    ended: Tensor,
    gamma: float,
    lam: float | Tensor,
) -> Tensor:
    """Return A_t = δ_t + γλ·A_(t+1), with δ_t = r_t + γV(s_(t+1)) − V(s_t). All are [steps, envs].

    From GAE, arXiv 1506.02438. A terminated episode has no next value, and a truncated one keeps that of its
    final observation. The sum stops wherever an episode has `ended`, in either way.
    """
    if not rewards.shape == values.shape == next_values.shape == terminated.shape == ended.shape:
        raise ValueError(f"shapes differ: rewards are {tuple(rewards.shape)}, values {tuple(values.shape)}")
    advantages = rewards + gamma * next_values.masked_fill(terminated, 0.0) - values
    steps = advantages.unbind()
    carries = (gamma * lam * ~ended).unbind()
    for step in reversed(range(len(steps) - 1)):
        steps[step].addcmul_(carries[step], steps[step + 1])
    return advantages


def bootstrapped(rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """Return r + γⁿ·V(s′), where the discount is 0 after termination. All are [batch]."""
    return torch.addcmul(rewards, discounts, next_values)


def explained_variance(values: Tensor, returns: Tensor) -> Tensor:
    """Return 1 − Var(returns − values) / Var(returns): 1 for a perfect critic, and 0 where returns do not
    vary.
    """
    spread = returns.var(correction=0)
    return torch.where(spread > 0, 1 - (returns - values).var(correction=0) / spread, 0.0)
