"""The replay buffer: preallocated, with n-step returns and optional priorities."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from proctor.agents.envs.observation_encoder import Array, Observer
from proctor.agents.envs.vector import Step
from proctor.core.errors import InputError

MAX_BYTES = 64e9


class Transitions(NamedTuple):
    rows: Tensor
    tokens: Tensor
    rewards: Tensor
    """The discounted sum over up to n steps."""
    discounts: Tensor
    """γ to the number of those steps, or 0 if the episode terminated within them."""
    successors: Tensor


class Replay:
    """A ring of transitions. Each links to the next of its episode, so returns never cross a reset."""

    def __init__(self, capacity: int, observer: Observer, tokens: int, envs: int) -> None:
        if (size := 2 * capacity * observer.size * np.dtype(observer.dtype).itemsize) > MAX_BYTES:
            raise InputError(
                f"a buffer_size of {capacity:,} needs {size / 1e9:.0f} GB for these observations; lower it"
            )
        self.capacity, self.added = max(capacity, 2 * envs), 0
        self.rows, self.successors = (
            np.zeros((self.capacity, observer.size), observer.dtype) for _ in range(2)
        )
        self.tokens = np.zeros((self.capacity, tokens), np.float32)
        self.rewards, self.alive = np.zeros(self.capacity, np.float32), np.zeros(self.capacity, np.float32)
        # Places are counted from 1 here, so that untouched memory means "none".
        self.following, self.latest = np.zeros(self.capacity, np.int64), np.zeros(envs, np.int64)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, rows: Array, tokens: Array, step: Step) -> list[int]:
        """Store each environment's real step, and return their places."""
        places = []
        for env, real in enumerate(step.real.tolist()):
            if real:
                place = self.added % self.capacity
                self.rows[place], self.successors[place] = rows[env], step.successors[env]
                self.tokens[place] = tokens[env]
                self.rewards[place], self.alive[place] = step.rewards[env], not step.terminated[env]
                self.following[place] = 0
                if previous := self.latest[env]:
                    self.following[previous - 1] = place + 1
                self.latest[env] = 0 if step.ended[env] else place + 1
                self.added += 1
                places.append(place)
        return places

    def gather(self, places: Array, gamma: float, steps: int) -> Transitions:
        rewards, last = self.rewards[places], places
        discounts = self.alive[places] * np.float32(gamma)
        for _ in range(steps - 1):
            following = self.following[last]
            goes_on = following > 0
            last = np.where(goes_on, following - 1, last)
            rewards += goes_on * discounts * self.rewards[last]
            discounts *= np.where(goes_on, self.alive[last] * np.float32(gamma), np.float32(1))
        rows, tokens = self.rows.take(places, 0), self.tokens.take(places, 0)
        successors = self.successors.take(last, 0)
        return Transitions(*map(torch.from_numpy, (rows, tokens, rewards, discounts, successors)))

    def state(self) -> dict[str, Any]:
        filled = {name: getattr(self, name)[: len(self)] for name in _ARRAYS}
        return {"added": self.added, "latest": self.latest, **filled}

    def restore(self, state: dict[str, Any]) -> None:
        self.added, self.latest = state["added"], state["latest"]
        for name in _ARRAYS:
            getattr(self, name)[: len(self)] = state[name]


_ARRAYS = ("rows", "successors", "tokens", "rewards", "alive", "following")


class Priorities:
    """Draws places in proportion to their priority (Schaul et al., arXiv 1511.05952).

    They are kept as a square with its row sums. Two vectorised searches beat a sum tree's twenty.
    """

    def __init__(self, capacity: int) -> None:
        self.side = math.isqrt(capacity) + 1
        self.values, self.sums = np.zeros(self.side**2), np.zeros(self.side)
        self.highest = 1.0

    def set(self, places: Array, priorities: Array | float) -> None:
        self.values[places] = priorities
        self.highest = max(self.highest, float(np.max(priorities)))
        lines = np.unique(places // self.side)
        self.sums[lines] = self.values.reshape(self.side, -1)[lines].sum(axis=1)

    def draw(self, rng: np.random.Generator, count: int, beta: float) -> tuple[Array, Array]:
        """Places, and importance weights (N·P)^−β scaled so that the largest is 1."""
        totals, noise = self.sums.cumsum(), 1 - rng.random((2, count))
        lines = totals.searchsorted(noise[0] * totals[-1])
        within = self.values.reshape(self.side, -1)[lines].cumsum(axis=1)
        places = lines * self.side + (within < noise[1, :, None] * within[:, -1:]).sum(axis=1)
        weights = self.values[places] ** -beta
        return places, (weights / weights.max()).astype(np.float32)
