"""Proximal policy optimisation (Schulman et al., arXiv 1707.06347).

Each iteration collects a rollout, estimates its advantages, and makes several epochs of clipped updates.
"""

from typing import Generic, TypeVar

from torch import Tensor

from proctor.agents.agent import Agent
from proctor.agents.algorithms.on_policy import (
    ActorCriticAgent,
)
from proctor.agents.algorithms.ppo_updater import PPOSettings, PPOUpdater
from proctor.agents.algorithms.rollout_buffer import Rollout, RolloutBuffer
from proctor.agents.nets.normalisers import RewardScaler
from proctor.ops.returns import generalised_advantages

Config = TypeVar("Config", bound=PPOSettings)


class ClippedPolicyAgent(Agent[Config], Generic[Config]):
    """The rollout buffer and the reward scaling that PPO and the options agent share."""

    def _build(self) -> None:
        settings = self.settings
        steps = settings.n_steps or max(1, settings.rollout_size // settings.n_envs)
        self._buffer = RolloutBuffer(steps, settings.n_envs, self._observations, self._actions.tokens)
        self._scaler = self._add("rewards", RewardScaler(settings.n_envs, settings.gamma))

    def _scaled_rewards(self, rollout: Rollout) -> Tensor:
        if not self.settings.normalize_rewards:
            return self._tensor(rollout.rewards)
        is_external = rollout.log_probs is not None
        scaled: Tensor = self._scaler(
            rollout.rewards, rollout.ended, rollout.valid, whole_episodes=is_external
        )
        return scaled


class PPO(ClippedPolicyAgent[PPOSettings], ActorCriticAgent[PPOSettings]):
    name = "ppo"
    schema = PPOSettings

    def _build(self) -> None:
        super()._build()
        self._build_policy(self._buffer.rewards.size)
        self._updater = PPOUpdater(self, "policy", self._policy)

    def _train_iteration(self) -> None:
        self._update(self._collect())

    def _collect(self) -> Rollout:
        environments = self._environments
        self._follow_schedule()
        choose = self._updater.sampler(self._actions.noise(self._rng, *self._buffer.rewards.shape))
        with self._acting():
            rollout = self._buffer.collect(environments, choose)
        self.steps = environments.steps
        return rollout

    def _update(self, rollout: Rollout) -> None:
        rows = self._tensor(rollout.rows)
        tokens = self._tensor(rollout.tokens)
        old = self._updater.evaluate(
            rows, tokens, self._tensor(rollout.needs_bootstrap), self._tensor(rollout.final_rows)
        )
        if rollout.log_probs is not None:
            old = old._replace(log_probs=self._tensor(rollout.log_probs).float())
        advantages = generalised_advantages(
            self._scaled_rewards(rollout),
            old.values,
            old.next_values,
            self._tensor(rollout.terminated),
            self._tensor(rollout.ended),
            self.settings.gamma,
            self.settings.gae_lambda,
        )
        self._updater.update(rows, tokens, old, advantages, rollout.valid)
        # This comes last, so that the updates saw the observations as the acting policy did.
        self._inputs.update(self._tensor(rollout.rows[rollout.valid]))
