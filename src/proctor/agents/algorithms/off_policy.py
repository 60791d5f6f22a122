"""What SAC, DDPG and DQN share: filling the replay buffer, scheduling updates, and critics of continuous
actions.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from proctor.agents.agent import Agent, EncodedEpisode
from proctor.agents.algorithms.replay_buffer import ReplayBuffer, Transitions
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.vector import Step
from proctor.agents.nets.encoders import Encoder
from proctor.agents.nets.mlp import Mlp
from proctor.agents.nets.task_encoder import TaskEncoder
from proctor.agents.settings import AgentSettings, Share

_STEPS_BETWEEN_CALLBACKS = 200
_MOST_BYTES_FOR_CANDIDATES = 4 * 10**9


class OffPolicySettings(AgentSettings):
    buffer_size: PositiveInt = 1_000_000
    learning_starts: NonNegativeInt = 100
    """The number of steps of random actions before the first update."""
    batch_size: PositiveInt = 256
    train_freq: PositiveInt = 1
    """The number of steps of each environment between rounds of updates."""
    gradient_steps: PositiveInt | Literal[-1] = 1
    """The number of updates in a round. With -1 there is one for each step collected."""
    n_steps: PositiveInt = 1
    """The number of rewards that are summed before the target bootstraps."""
    tau: Share = 0.005
    """How far a target network moves towards the trained one at each update."""


Config = TypeVar("Config", bound=OffPolicySettings)


class OffPolicy(Agent[Config], Generic[Config]):
    def _build(self) -> None:
        # Rows with room for many candidates are wide, and the usual size is for narrow ones.
        room = (
            _MOST_BYTES_FOR_CANDIDATES // (8 * self._observations.size)
            if self._source.capacities
            else math.inf
        )
        self._replay = ReplayBuffer(
            int(min(self.settings.buffer_size, room)),
            self._observations,
            self._actions.tokens,
            self.settings.n_envs,
        )

    @abstractmethod
    def _explore(self, rows: Array) -> Array:
        """Return the tokens to play while learning."""

    @abstractmethod
    def _update_from_replay(self) -> None:
        """Make one update from a batch of replayed transitions."""

    def _after_env_step(self, indices: Sequence[int]) -> None:
        """Take note of the places in the replay buffer that one step has filled."""

    def _collect_rounds(self) -> Iterator[int]:
        """Store `train_freq` steps at a time until the callbacks are due, and yield each round's
        transitions."""
        settings = self.settings
        environments = self._environments
        pause = min(self._goal, (self.steps // _STEPS_BETWEEN_CALLBACKS + 1) * _STEPS_BETWEEN_CALLBACKS)
        while self.steps < pause:
            fresh = []
            with self._acting():
                for _ in range(settings.train_freq):
                    rows = environments.rows
                    tokens = self._explore(rows)
                    indices = self._replay.add(rows, tokens, environments.step(tokens))
                    self.steps = environments.steps
                    self._after_env_step(indices)
                    fresh += indices
            if settings.normalize_observations:
                self._inputs.update(self._tensor(self._replay.rows[fresh]))
            yield len(fresh)

    def _gradient_steps(self, collected: int) -> Iterator[None]:
        """Yield once for each update that is due after this many new transitions."""
        settings = self.settings
        if self.steps > settings.learning_starts:
            self._follow_schedule()
            for _ in range(collected if settings.gradient_steps == -1 else settings.gradient_steps):
                self.updates += 1
                yield

    def _learn_from(self, episode: EncodedEpisode) -> None:
        settings = self.settings
        next_rows = np.vstack([episode.rows[1:], episode.final_row])
        self._forget_episodes()
        for index in range(len(next_rows)):
            own = slice(index, index + 1)
            ended = np.array([index == len(next_rows) - 1])
            step = Step(
                next_rows[own], episode.rewards[own], ended & episode.terminated, ended, np.ones(1, bool)
            )
            self.steps += 1
            self._after_env_step(self._replay.add(episode.rows[own], episode.tokens[own], step))
            # A trained agent may come without its buffer, and a few outcomes must not undo what it knows.
            if len(self._replay) > settings.learning_starts and self.steps % settings.train_freq == 0:
                for _ in self._gradient_steps(settings.train_freq):
                    self._update_from_replay()
        if settings.normalize_observations:
            self._inputs.update(self._tensor(episode.rows))

    def _sample_batch(self, indices: Array | None = None) -> Transitions:
        if indices is None:
            indices = self._rng.integers(len(self._replay), size=self.settings.batch_size)
        return self._replay.gather(indices, self.settings.gamma, self.settings.n_steps)

    def _normal_noise(self, rng: np.random.Generator, *shape: int) -> Tensor:
        return torch.from_numpy(rng.standard_normal((*shape, self._actions.tokens), np.float32))

    def _random_tokens(self, count: int) -> Array:
        return self._rng.uniform(-1, 1, (count, self._actions.tokens)).astype(np.float32)

    def _forget_episodes(self) -> None:
        self._replay.latest[:] = 0

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"replay": self._replay.state()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._replay.restore(state["replay"])


class Critics(nn.Module):
    """Several Q functions of a continuous action, in one batched product a layer.

    They own the encoder. An actor reads its features, and does not train it.
    """

    def __init__(
        self, encoder: Encoder | TaskEncoder, tokens: int, count: int, settings: AgentSettings
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = Mlp([encoder.size + tokens, *settings.net_arch, 1], settings.activation, members=count)

    def forward(self, features: Tensor, tokens: Tensor, *, frozen: bool = False) -> Tensor:
        """Return the values as [critics, batch]."""
        return self.heads(torch.cat([features, tokens], dim=1), frozen=frozen).squeeze(2)

    __call__ = forward
