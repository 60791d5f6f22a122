"""What SAC, DDPG and DQN share: filling the replay buffer, and scheduling updates."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from proctor.agents.agent import Agent, EncodedEpisode
from proctor.agents.algorithms.overlap import Overlap
from proctor.agents.algorithms.replay_buffer import ReplayBuffer, Transitions
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.vector import Step
from proctor.agents.settings import AgentSettings, Precision, Share

_STEPS_BETWEEN_CALLBACKS = 200
_MOST_BYTES_FOR_CANDIDATES = 4 * 10**9
_ROWS_PER_NORMALISER_UPDATE = 16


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
    layer_norm: bool = False
    """Whether the hidden layers of the Q-networks are normalised."""
    precision: Precision = "auto"
    """That of the products in layers of 128 or more. `auto` is bfloat16 where the CPU has it."""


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

    @contextmanager
    def _learning(self) -> Iterator[None]:
        # A network that torch runs may draw from generators that the environment also uses.
        with closing(Overlap(enabled=self._is_manual)) as self._overlap:
            yield

    def _train_iteration(self) -> None:
        pause = min(self._goal, (self.steps // _STEPS_BETWEEN_CALLBACKS + 1) * _STEPS_BETWEEN_CALLBACKS)
        while self.steps < pause:
            self._round()

    def _round(self) -> None:
        """Play `train_freq` steps. The updates go beside the last, so they do not see its transitions yet."""
        settings = self.settings
        environments = self._environments
        for left in reversed(range(settings.train_freq)):
            rows = environments.rows
            tokens = self._explore(rows)
            if left:
                step = environments.step(tokens)
            else:
                self.steps += settings.n_envs
                step = self._overlap.run(environments.step, tokens, self._update_for_round)
            self._store(rows, tokens, step, environments.steps)

    def _store(self, rows: Array, tokens: Array, step: Step, steps: int) -> None:
        replay = self._replay
        before = replay.added
        self.steps = steps
        self._after_env_step(replay.add(rows, tokens, step))
        if self.settings.normalize_observations:
            start, stop = (each - each % _ROWS_PER_NORMALISER_UPDATE for each in (before, replay.added))
            if stop > start:
                self._inputs.update(self._tensor(replay.rows.take(range(start, stop), 0, mode="wrap")))

    def _update_for_round(self, collected: int | None = None) -> None:
        """Make the updates that are due after a round, or after this many new transitions."""
        settings = self.settings
        if self.steps <= settings.learning_starts or not self._replay.added:
            return
        self._follow_schedule()
        collected = collected or settings.train_freq * settings.n_envs
        with np.errstate(all="ignore"):
            for _ in range(collected if settings.gradient_steps == -1 else settings.gradient_steps):
                self.updates += 1
                self._update_from_replay()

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
            self._store(episode.rows[own], episode.tokens[own], step, self.steps + 1)
            # A trained agent may come without its buffer, and a few outcomes must not undo what it knows.
            if len(self._replay) > settings.learning_starts and self.steps % settings.train_freq == 0:
                self._update_for_round(settings.train_freq)

    def _sample_batch(self, indices: Array | None = None) -> Transitions:
        if indices is None:
            # This is several times as quick as drawing integers.
            indices = (self._rng.random(self.settings.batch_size) * len(self._replay)).astype(np.intp)
        return self._replay.gather(indices, self.settings.gamma, self.settings.n_steps)

    def _forget_episodes(self) -> None:
        self._replay.latest[:] = 0

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"replay": self._replay.state()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if "replay" in state:
            self._replay.restore(state["replay"])
