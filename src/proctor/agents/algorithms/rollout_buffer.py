"""The rollout buffer: consecutive steps of every environment, for agents that learn from fresh play."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from proctor.agents.envs.observation_encoder import Array, ObservationEncoder
from proctor.agents.envs.vector import Environments


class Rollout(NamedTuple):
    """Consecutive steps of several environments. Each array is [steps, envs, ...], apart from
    `final_rows`."""

    rows: Array
    tokens: Array
    rewards: Array
    terminated: Array
    ended: Array
    valid: Array
    needs_bootstrap: Array
    """Where a step's next observation is not the next row."""
    final_rows: Array
    """The next observations at those places, in order."""
    log_probs: Array | None = None
    """Those of the policy that chose the actions, if that was not the agent as it is now."""


class RolloutBuffer:
    """Preallocated steps of every environment. Each array is [steps, envs, ...]."""

    def __init__(self, steps: int, envs: int, encoding: ObservationEncoder, tokens: int) -> None:
        self.rows = np.zeros((steps, envs, encoding.size), encoding.dtype)
        self.tokens = np.zeros((steps, envs, tokens), np.float32)
        self.rewards = np.zeros((steps, envs), np.float32)
        self.terminated, self.ended, self.valid = np.zeros((3, steps, envs), bool)

    def collect(self, environments: Environments, choose: Callable[[int, Array], Array]) -> Rollout:
        """Step the environments until the buffer is full. `choose` maps a step's number and its rows to
        tokens.
        """
        tails = []
        last = len(self.rows) - 1
        for step in range(last + 1):
            rows = self.rows[step] = environments.rows
            tokens = self.tokens[step] = choose(step, rows)
            next_rows, self.rewards[step], self.terminated[step], ended, self.valid[step] = environments.step(
                tokens
            )
            self.ended[step] = ended
            if step == last or np.count_nonzero(ended):
                tails.append(next_rows if step == last else next_rows[ended])
        needs_bootstrap = self.ended.copy()
        needs_bootstrap[-1] = True
        return Rollout(
            self.rows,
            self.tokens,
            self.rewards,
            self.terminated,
            self.ended,
            self.valid,
            needs_bootstrap,
            np.concatenate(tails),
        )
