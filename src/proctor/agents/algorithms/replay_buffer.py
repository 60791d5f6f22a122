"""The replay buffer: preallocated, with n-step returns and optional priorities."""

import math
from typing import Any, NamedTuple

import numpy as np

from proctor.agents.envs.observation_encoder import Array, ObservationEncoder
from proctor.agents.envs.vector import Step
from proctor.core.errors import InputError

MAX_BYTES = 64e9


class Transitions(NamedTuple):
    rows: Array
    tokens: Array
    rewards: Array
    """The discounted sum over up to n steps."""
    discounts: Array
    """γ to the number of those steps, or 0 if the episode terminated within them."""
    next_rows: Array


class ReplayBuffer:
    """A ring of transitions. Each links to the next of its episode, so returns never cross a reset."""

    def __init__(self, capacity: int, encoding: ObservationEncoder, tokens: int, envs: int) -> None:
        if (size := 2 * capacity * encoding.size * np.dtype(encoding.dtype).itemsize) > MAX_BYTES:
            raise InputError(
                f"a buffer_size of {capacity:,} needs {size / 1e9:.0f} GB for these observations; lower it"
            )
        self.capacity = max(capacity, 2 * envs)
        self.added = 0
        self.rows, self.next_rows = (
            np.zeros((self.capacity, encoding.size), encoding.dtype) for _ in range(2)
        )
        self.tokens = np.zeros((self.capacity, tokens), np.float32)
        self.rewards = np.zeros(self.capacity, np.float32)
        self.alive = np.zeros(self.capacity, np.float32)
        # Places are counted from 1 here, so that untouched memory means "none".
        self.following = np.zeros(self.capacity, np.int64)
        self.latest = np.zeros(envs, np.int64)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, rows: Array, tokens: Array, step: Step) -> list[int]:
        """Store each environment's real step, and return their places."""
        indices = []
        for env, valid in enumerate(step.valid.tolist()):
            if valid:
                place = self.added % self.capacity
                self.rows[place] = rows[env]
                self.next_rows[place] = step.next_rows[env]
                self.tokens[place] = tokens[env]
                self.rewards[place] = step.rewards[env]
                self.alive[place] = not step.terminated[env]
                self.following[place] = 0
                if previous := self.latest[env]:
                    self.following[previous - 1] = place + 1
                self.latest[env] = 0 if step.ended[env] else place + 1
                self.added += 1
                indices.append(place)
        return indices

    def gather(self, indices: Array, gamma: float, steps: int) -> Transitions:
        rewards = self.rewards.take(indices)
        last = indices
        discounts = self.alive.take(indices) * gamma
        for _ in range(steps - 1):
            following = self.following.take(last)
            goes_on = following > 0
            last = np.where(goes_on, following - 1, last)
            rewards += goes_on * discounts * self.rewards.take(last)
            np.multiply(discounts, self.alive.take(last) * gamma, out=discounts, where=goes_on)
        return Transitions(
            self.rows.take(indices, 0),
            self.tokens.take(indices, 0),
            rewards,
            discounts,
            self.next_rows.take(last, 0),
        )

    def state(self) -> dict[str, Any]:
        filled = {key: getattr(self, name)[: len(self)] for key, name in _ARRAYS.items()}
        return {"added": self.added, "latest": self.latest, **filled}

    def restore(self, state: dict[str, Any]) -> None:
        """Take in a saved buffer. If that had another capacity, its newest transitions are laid out anew."""
        added = state["added"]
        stored = len(state["rewards"])
        fits = stored == min(added, self.capacity)
        kept = np.arange(added - min(stored, self.capacity), added) % max(1, stored)
        self.added = added if fits else len(kept)
        for key, name in _ARRAYS.items():
            getattr(self, name)[: len(self)] = state[key] if fits else state[key][kept]
        latest = state["latest"]
        if not fits:
            moved = np.zeros(stored + 1, np.int64)
            moved[kept + 1] = np.arange(1, len(kept) + 1)
            self.following[: len(self)] = moved[self.following[: len(self)]]
            latest = moved[latest]
        self.latest[:] = latest if len(latest) == len(self.latest) else 0


_ARRAYS = {name: name for name in ("rows", "tokens", "rewards", "alive", "following")} | {
    "successors": "next_rows"
}
"""The attribute that each key of a checkpoint holds."""


class Priorities:
    """Draws places in proportion to their priority (Schaul et al., arXiv 1511.05952).

    They are kept as a square with its row sums. Two vectorised searches beat a sum tree's twenty.
    """

    def __init__(self, capacity: int) -> None:
        self.side = math.isqrt(capacity) + 1
        self.values = np.zeros(self.side**2)
        self.sums = np.zeros(self.side)
        self.highest = 1.0

    def set(self, indices: Array, priorities: Array | float) -> None:
        self.values[indices] = priorities
        self.highest = max(self.highest, float(np.max(priorities)))
        lines = np.unique(indices // self.side)
        self.sums[lines] = self.values.reshape(self.side, -1)[lines].sum(axis=1)

    def draw(self, rng: np.random.Generator, count: int, beta: float) -> tuple[Array, Array]:
        """Return places, and their importance weights (N·P)^−β, scaled so that the largest is 1."""
        totals = self.sums.cumsum()
        noise = 1 - rng.random((2, count))
        lines = totals.searchsorted(noise[0] * totals[-1])
        within = self.values.reshape(self.side, -1)[lines].cumsum(axis=1)
        indices = lines * self.side + (within < noise[1, :, None] * within[:, -1:]).sum(axis=1)
        weights = self.values[indices] ** -beta
        return indices, (weights / weights.max()).astype(np.float32)
