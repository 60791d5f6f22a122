"""Running statistics that scale observations and rewards. They are buffers, saved with the weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from proctor.agents.envs.observation_encoder import Array

LIMIT = 10.0


class Normaliser(nn.Module):
    """Subtracts the running mean and divides by the running deviation. Only `update` changes them."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.count = nn.Buffer(torch.zeros(()))
        self.mean = nn.Buffer(torch.zeros(size))
        self.variance = nn.Buffer(torch.ones(size))
        self.gain = nn.Buffer(torch.ones(size))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * self.gain).clamp(-LIMIT, LIMIT)

    def update(self, values: Tensor) -> None:
        """Merge in a batch, [count, size], by Chan's formula."""
        if not len(values):
            return
        share = len(values) / self.count.add_(len(values))
        variance, mean = torch.var_mean(values, dim=0, correction=0)
        shift = mean - self.mean
        self.variance.lerp_(variance, share).add_(shift.square() * share * (1 - share))
        self.mean.add_(shift * share)
        self.gain.copy_((self.variance + 1e-8).rsqrt())


class RewardScaler(nn.Module):
    """Divides rewards by the running deviation of the discounted return."""

    def __init__(self, envs: int, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.statistics = Normaliser(1)
        self.returns = nn.Buffer(torch.zeros(envs))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Start the running returns afresh if they were saved for another number of environments."""
        if len(state.get(f"{prefix}returns", self.returns)) != len(self.returns):
            state[f"{prefix}returns"] = torch.zeros_like(self.returns)
        super()._load_from_state_dict(state, prefix, *rest)

    def forward(self, rewards: Array, ended: Array, valid: Array, *, whole_episodes: bool = False) -> Tensor:
        """Take in a rollout, [steps, envs], and return its scaled rewards."""
        returns = rewards.copy()
        carries = (self.gamma * ~ended).astype(np.float32)
        running = np.zeros(1, np.float32) if whole_episodes else self.returns.cpu().numpy()
        for row, carry in zip(returns, carries, strict=True):
            row += running
            running = row * carry
        if not whole_episodes:
            self.returns.copy_(torch.from_numpy(running))
        self.statistics.update(torch.from_numpy(returns[valid, None]).to(self.returns.device))
        scaled = torch.from_numpy(rewards).to(self.returns.device) * self.statistics.gain
        return scaled.clamp(-LIMIT, LIMIT)
