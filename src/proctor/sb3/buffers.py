"""What a script gets as `model.replay_buffer`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.vector import Step


class BufferView:
    """Shows an agent's replay buffer as Stable-Baselines3 does, which counts steps of all environments."""

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._buffer = agent._replay
        self.n_envs: int = agent.settings.n_envs
        self.buffer_size: int = self._buffer.capacity // self.n_envs

    @property
    def pos(self) -> int:
        return int(self._buffer.added // self.n_envs % self.buffer_size)

    @property
    def full(self) -> bool:
        return bool(self._buffer.added >= self._buffer.capacity)

    def size(self) -> int:
        return len(self._buffer) // self.n_envs

    def state(self) -> dict[str, Any]:
        return dict(self._buffer.state())

    def add(
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Sequence[Mapping[str, Any]]
    ) -> None:
        """Store a step of each environment. A continuous action is from -1 to 1, as it is there."""
        agent = self._agent
        count = self.n_envs
        ended = np.reshape(done, count).astype(bool)
        is_cut = np.array([bool(each.get("TimeLimit.truncated")) for each in infos])
        tokens = np.reshape(action, (count, -1)).astype(np.float32) - getattr(agent.action_space, "start", 0)
        rewards = np.reshape(reward, count).astype(np.float32)
        step = Step(self._rows(next_obs), rewards, ended & ~is_cut, ended, np.ones(count, bool))
        agent._after_env_step(self._buffer.add(self._rows(obs), tokens, step))

    def _rows(self, observations: Any) -> Array:
        encoding = self._agent._observations
        if encoding.batch_size(observations) is None:
            return np.asarray(self._agent._rows([observations], [None]))
        return np.asarray(encoding.rows(observations, self.n_envs))
