"""The loop that SAC, DDPG and DQN share: act, store, and every few steps learn from replayed transitions."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from proctor.agents.agent import Agent
from proctor.agents.algorithms.replay_buffer import ReplayBuffer, Transitions
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.nets.encoders import Encoder
from proctor.agents.nets.mlp import Mlp
from proctor.agents.settings import AgentSettings, Share

_STEPS_BETWEEN_CALLBACKS = 200


class OffPolicySettings(AgentSettings):
    buffer_size: PositiveInt = 1_000_000
    learning_starts: NonNegativeInt = 100
    """Steps of random actions before the first update."""
    batch_size: PositiveInt = 256
    train_freq: PositiveInt = 1
    """Steps of each environment between rounds of updates."""
    gradient_steps: PositiveInt | Literal[-1] = 1
    """Updates in a round. -1 is one for each step collected."""
    n_steps: PositiveInt = 1
    """Rewards summed before the target bootstraps."""
    tau: Share = 0.005
    """How far target networks move towards their leaders."""


Config = TypeVar("Config", bound=OffPolicySettings)


class OffPolicy(Agent[Config], Generic[Config]):
    def _build(self) -> None:
        self._replay = ReplayBuffer(
            self.settings.buffer_size, self._observations, self._actions.tokens, self.settings.n_envs
        )

    @abstractmethod
    def _explore(self, rows: Array) -> Array:
        """The tokens to play while learning."""

    @abstractmethod
    def _train(self) -> None:
        """One update."""

    def _collected(self, places: Sequence[int]) -> None:
        """Called with the places of the transitions that one step stored."""

    def _train_iteration(self) -> None:
        settings = self.settings
        environments = self._environments
        replay = self._replay
        pause = min(self._goal, (self.steps // _STEPS_BETWEEN_CALLBACKS + 1) * _STEPS_BETWEEN_CALLBACKS)
        while self.steps < pause:
            fresh = []
            with self._acting():
                for _ in range(settings.train_freq):
                    rows = environments.rows
                    tokens = self._explore(rows)
                    places = replay.add(rows, tokens, environments.step(tokens))
                    self.steps = environments.steps
                    self._collected(places)
                    fresh += places
            if settings.normalize_observations:
                self._inputs.update(self._tensor(replay.rows[fresh]))
            if self.steps > settings.learning_starts:
                self._follow_schedule()
                for _ in range(len(fresh) if settings.gradient_steps == -1 else settings.gradient_steps):
                    self.updates += 1
                    self._train()

    def _sample(self, places: Array | None = None) -> Transitions:
        places = (
            self._rng.integers(len(self._replay), size=self.settings.batch_size) if places is None else places
        )
        return self._replay.gather(places, self.settings.gamma, self.settings.n_steps)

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

    def __init__(self, encoder: Encoder, tokens: int, count: int, settings: AgentSettings) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = Mlp([encoder.size + tokens, *settings.net_arch, 1], settings.activation, members=count)

    def forward(self, features: Tensor, tokens: Tensor, *, frozen: bool = False) -> Tensor:
        """[critics, batch]."""
        return self.heads(torch.cat([features, tokens], dim=1), frozen=frozen).squeeze(2)

    __call__ = forward
