"""Proctor's agents as a model runs them: in its environment, on its schedules, and with its callbacks."""

import copy
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from proctor.agents.agent import Agent
from proctor.agents.algorithms import ddpg, dqn, ppo, ppo_updater, recurrent_ppo, sac
from proctor.agents.algorithms.off_policy import OffPolicy, OffPolicySettings
from proctor.agents.algorithms.replay_buffer import Transitions
from proctor.agents.algorithms.rollout_buffer import Rollout
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.vector import Environments, Step
from proctor.agents.settings import AgentSettings, Schedule
from proctor.core.errors import InputError
from proctor.sb3.envs import opened, vec_normalize_in


class Host(Protocol):
    """What an agent needs of the model that runs it."""

    env: Any
    seed: int | None
    train_freq: Any
    action_noise: Any

    @property
    def exploration_rate(self) -> float: ...

    def _scheduled(self, name: str) -> float: ...

    def _rollout_begins(self) -> None: ...

    def _stepped(self, tokens: Array, step: Step) -> None: ...

    def _rollout_ends(self) -> None: ...


Config = TypeVar("Config", bound=AgentSettings)
OffConfig = TypeVar("OffConfig", bound=OffPolicySettings)


class _Hosted(Agent[Config], Generic[Config]):
    host: Host

    def _scheduled(self, name: str, schedule: Schedule) -> float:
        return self.host._scheduled(name)

    def _open_environments(self) -> Environments:
        environments = opened(
            self.host.env, self._observations, self._actions, self.seed, is_seeded=self.host.seed is not None
        )
        environments.watch = self.host._stepped
        return environments


class _HostedOnPolicy(_Hosted[Config], Generic[Config]):
    def _collect(self) -> Rollout:
        self.host._rollout_begins()
        rollout: Rollout = super()._collect()  # type: ignore[misc]
        self.host._rollout_ends()
        self._follow_schedule()
        return rollout


class _HostedOffPolicy(_Hosted[OffConfig], OffPolicy[OffConfig], Generic[OffConfig]):
    """Under a `VecNormalize`, the buffer holds the original values, and batches get the latest statistics."""

    _noises: list[Any]
    _normalize: Any

    def _open_environments(self) -> Environments:
        self._normalize = vec_normalize_in(self.host.env)
        if self._normalize and self._normalize.norm_obs and self._observations.vector_shape is None:
            raise InputError(
                "VecNormalize with an off-policy algorithm is supported only for vector observations"
            )
        self._take_noise()
        return super()._open_environments()

    def _take_noise(self) -> None:
        """Give each environment a noise process of its own."""
        noise = self.host.action_noise
        count = self.settings.n_envs
        self._noises = (
            []
            if noise is None
            else getattr(noise, "noises", None) or [noise, *(copy.deepcopy(noise) for _ in range(count - 1))]
        )

    def _round(self) -> None:
        environments = self._environments
        wanted, unit = frequency_and_unit(self.host.train_freq)
        done = {"step": 0, "episode": 0}
        self.host._rollout_begins()
        while done[unit] < wanted:
            rows = environments.rows
            tokens = self._explore(rows)
            if self._noises:
                tokens = (tokens + [noise() for noise in self._noises]).clip(-1, 1).astype(np.float32)
            if self._normalize and self._normalize.norm_obs:
                rows = self._normalize.get_original_obs()
            step = environments.step(tokens)
            self._store(rows, tokens, self._original(step) if self._normalize else step, environments.steps)
            done["step"] += 1
            for index in step.ended.nonzero()[0]:
                done["episode"] += 1
                if self._noises:
                    self._noises[index].reset()
        self.host._rollout_ends()
        self._update_for_round(done["step"] * self.settings.n_envs)

    def _original(self, step: Step) -> Step:
        normalize = self._normalize
        step = step._replace(rewards=normalize.get_original_reward())
        if not normalize.norm_obs:
            return step
        finals = normalize.unnormalize_obs(step.next_rows)
        return step._replace(next_rows=np.where(step.ended[:, None], finals, normalize.get_original_obs()))

    def _sample_batch(self, indices: Array | None = None) -> Transitions:
        batch = super()._sample_batch(indices)
        if not (normalize := self._normalize):
            return batch
        return batch._replace(
            rows=normalize.normalize_obs(batch.rows),
            rewards=normalize.normalize_reward(batch.rewards).astype(np.float32),
            next_rows=normalize.normalize_obs(batch.next_rows),
        )


def frequency_and_unit(train_freq: Any) -> tuple[int, str]:
    count, unit = train_freq if isinstance(train_freq, tuple | list) else (train_freq, "step")
    unit = getattr(unit, "value", unit)
    if unit not in ("step", "episode"):
        raise InputError(f"the unit of train_freq is 'step' or 'episode', not {unit!r}")
    return count, unit


class HostedPPO(_HostedOnPolicy[ppo_updater.PPOSettings], ppo.PPO):
    pass


class HostedRecurrentPPO(_HostedOnPolicy[recurrent_ppo.RecurrentPPOSettings], recurrent_ppo.RecurrentPPO):
    pass


class HostedSAC(_HostedOffPolicy[sac.SACSettings], sac.SAC):
    pass


class HostedTD3(_HostedOffPolicy[ddpg.DDPGSettings], ddpg.TD3):
    pass


class HostedDQN(_HostedOffPolicy[dqn.DQNSettings], dqn.DQN):
    @property
    def _epsilon(self) -> float:
        return self.host.exploration_rate
