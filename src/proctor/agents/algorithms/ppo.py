"""Proximal policy optimisation (Schulman et al., arXiv 1707.06347).

Each iteration collects a rollout, estimates its advantages, and makes several epochs of clipped updates.
"""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from proctor.agents.agent import Agent
from proctor.agents.algorithms.on_policy import (
    ActorCritic,
    ActorCriticAgent,
    OnPolicySettings,
    Rollout,
    RolloutBuffer,
    RolloutValues,
    evaluate_actions,
)
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.nets.normalisers import RewardScaler
from proctor.agents.settings import Schedule
from proctor.ops.advantages import standardised
from proctor.ops.objective import clipped_surrogate
from proctor.ops.returns import explained_variance, generalised_advantages

_PER_UPDATE = ("policy_loss", "value_loss", "approx_kl", "clip_fraction", "grad_norm")
_PER_ROLLOUT = ("entropy", "explained_variance")


class PPOSettings(OnPolicySettings):
    n_envs: int = Field(default=8, ge=1, le=4096)
    n_steps: PositiveInt | None = None
    """The steps of each environment in a rollout. By default they come to 1,024 in all."""
    batch_size: PositiveInt = 128
    n_epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 6e-4
    clip_range: PositiveFloat = 0.2
    clip_schedule: Schedule = "constant"
    target_kl: PositiveFloat | None = None
    """A rollout's epochs end once the KL divergence from the old policy is 1.5 times this."""
    normalize_advantage: bool = True
    normalize_observations: bool = True
    normalize_rewards: bool = True


Config = TypeVar("Config", bound=PPOSettings)


class ClippedPolicyAgent(Agent[Config], Generic[Config]):
    """The rollout buffer and the reward scaling that PPO and the options agent share."""

    def _build(self) -> None:
        settings = self.settings
        steps = settings.n_steps or max(1, 1024 // settings.n_envs)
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
        policy = self._policy
        environments = self._environments
        self._follow_schedule()
        noise = self._actions.noise(self._rng, *self._buffer.rewards.shape)
        sample = self._actions.sampler(noise.to(self.device))
        with self._acting():
            rollout = self._buffer.collect(
                environments, lambda step, rows: sample(step, policy.policy(self._tensor(rows)))
            )
        self.steps = environments.steps
        return rollout

    def _update(self, rollout: Rollout) -> None:
        rows = self._tensor(rollout.rows)
        tokens = self._tensor(rollout.tokens)
        with self._acting():
            old = evaluate_actions(
                self._policy,
                rows,
                tokens,
                self._tensor(rollout.needs_bootstrap),
                self._tensor(rollout.final_rows),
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


class PPOUpdater:
    """Makes several epochs of clipped updates to one actor-critic network."""

    def __init__(
        self, agent: ClippedPolicyAgent[Config], name: str, network: ActorCritic, prefix: str = ""
    ) -> None:
        self.agent = agent
        self.network = network
        self.settings = agent.settings
        self.optimiser = agent._optimiser(name, network, eps=1e-5)
        self.gradient_step = agent._as_cuda_graph(self._minimise_ppo_loss)
        self.ratio_bounds = torch.zeros(2, device=agent.device).unbind()
        self.update_names = tuple(prefix + name for name in _PER_UPDATE)
        self.rollout_names = tuple(prefix + name for name in _PER_ROLLOUT)

    def update(
        self, rows: Tensor, tokens: Tensor, old: RolloutValues, advantages: Tensor, valid: Array
    ) -> None:
        """Learn from the `valid` steps of a rollout. Every argument is [steps, envs, ...]."""
        agent = self.agent
        settings = self.settings
        indices = np.flatnonzero(valid)
        if not len(indices):
            return
        clip = settings.clip_range * settings.remaining(settings.clip_schedule, agent.steps)
        for bound, value in zip(self.ratio_bounds, (1 - clip, 1 + clip), strict=True):
            bound.fill_(value)
        returns = advantages + old.values
        data = [each.flatten(0, 1) for each in (rows, tokens, old.log_probs, advantages, returns)]
        # A step that only resets is not valid. Valid ones are repeated, so that minibatches keep one shape.
        count = valid.size if 2 * len(indices) > valid.size else len(indices)
        for minibatch in self._minibatches(data, indices, count):
            (stats,) = self.gradient_step(*minibatch)
            agent._record(self.update_names, stats)
            agent.updates += 1
            if settings.target_kl and stats[2] > 1.5 * settings.target_kl:
                break
        is_valid = agent._tensor(valid)
        explained = explained_variance(old.values[is_valid], returns[is_valid])
        agent._record(self.rollout_names, torch.stack([old.entropies[is_valid].mean(), explained]))

    def _minibatches(self, data: Sequence[Tensor], indices: Array, count: int) -> Iterator[Sequence[Tensor]]:
        for _ in range(self.settings.n_epochs):
            order = self.agent._tensor(np.resize(self.agent._rng.permutation(indices), count))
            shuffled = [torch.split(each.index_select(0, order), self.settings.batch_size) for each in data]
            yield from zip(*shuffled, strict=True)

    def _minimise_ppo_loss(
        self, rows: Tensor, tokens: Tensor, old_log_probs: Tensor, advantages: Tensor, returns: Tensor
    ) -> Sequence[Tensor]:
        """Take one step on the clipped surrogate, the value loss and the entropy bonus."""
        settings = self.settings
        actions = self.network.actions
        outputs, values = self.network.forward(rows)
        log_ratio = actions.log_prob(outputs, tokens) - old_log_probs
        if settings.normalize_advantage:
            advantages = standardised(advantages)
        losses, clipped = clipped_surrogate(log_ratio.exp(), advantages, *self.ratio_bounds)
        policy_loss = losses.mean()
        value_loss = functional.mse_loss(values, returns)
        loss = policy_loss.add(value_loss, alpha=settings.vf_coef)
        if settings.ent_coef:
            loss = loss.sub(actions.entropy(outputs).mean(), alpha=settings.ent_coef)
        norm = self.optimiser.minimise(loss)
        with torch.no_grad():
            approx_kl = (log_ratio.expm1() - log_ratio).mean()
            clip_fraction = clipped.mean(dtype=torch.float32)
            return [torch.stack([policy_loss, value_loss, approx_kl, clip_fraction, norm])]
