"""Proximal policy optimisation (Schulman et al., arXiv 1707.06347)."""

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
    OnPolicySettings,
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
    """Steps of each environment in a rollout. By default they come to 1,024 in all."""
    batch_size: PositiveInt = 128
    n_epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 6e-4
    clip_range: PositiveFloat = 0.2
    clip_schedule: Schedule = "constant"
    target_kl: PositiveFloat | None = None
    """End a rollout's epochs once the policy has moved half as much again as this."""
    normalize_advantage: bool = True
    normalize_observations: bool = True
    normalize_rewards: bool = True


Config = TypeVar("Config", bound=PPOSettings)


class ClippedPolicyAgent(Agent[Config], Generic[Config]):
    """What learns by the clipped objective, with one network or with two."""

    def _build(self) -> None:
        settings = self.settings
        steps = settings.n_steps or max(1, 1024 // settings.n_envs)
        self._rollout = RolloutBuffer(steps, settings.n_envs, self._observations, self._actions.tokens)
        self._scaler = self._add("rewards", RewardScaler(settings.n_envs, settings.gamma))

    def _rewards(self) -> Tensor:
        rollout = self._rollout
        if not self.settings.normalize_rewards:
            return self._tensor(rollout.rewards)
        scaled: Tensor = self._scaler(rollout.rewards, rollout.ended, rollout.valid)
        return scaled

    def _learner(self, name: str, network: ActorCritic, prefix: str = "") -> "PPOUpdater":
        return PPOUpdater(self, name, self._add(name, network), prefix)


class PPOUpdater:
    """Several epochs of clipped updates to one network."""

    def __init__(
        self, agent: ClippedPolicyAgent[Config], name: str, network: ActorCritic, prefix: str
    ) -> None:
        self.agent = agent
        self.network = network
        self.settings = agent.settings
        self.optimiser = agent._optimiser(name, network, eps=1e-5)
        self.update = agent._as_cuda_graph(self._update)
        self.bounds = torch.zeros(2, device=agent.device).unbind()
        self.names = [tuple(prefix + name for name in names) for names in (_PER_UPDATE, _PER_ROLLOUT)]

    def update_on(
        self, rows: Tensor, tokens: Tensor, seen: RolloutValues, advantages: Tensor, used: Array
    ) -> None:
        """Learn from the `used` steps of a rollout. All are [steps, envs, ...]."""
        agent = self.agent
        settings = self.settings
        places = np.flatnonzero(used)
        if not len(places):
            return
        clip = settings.clip_range * settings.remaining(settings.clip_schedule, agent.steps)
        for bound, value in zip(self.bounds, (1 - clip, 1 + clip), strict=True):
            bound.fill_(value)
        returns = advantages + seen.values
        data = [each.flatten(0, 1) for each in (rows, tokens, seen.log_probs, advantages, returns)]
        # Reset steps leave gaps. Others fill them, so that minibatches keep one size.
        count = used.size if 2 * len(places) > used.size else len(places)
        for minibatch in self._minibatches(data, places, count):
            (figures,) = self.update(*minibatch)
            agent._record(self.names[0], figures)
            agent.updates += 1
            if settings.target_kl and figures[2] > 1.5 * settings.target_kl:
                break
        chosen = agent._tensor(used)
        explained = explained_variance(seen.values[chosen], returns[chosen])
        agent._record(self.names[1], torch.stack([seen.entropies[chosen].mean(), explained]))

    def _minibatches(self, data: Sequence[Tensor], places: Array, count: int) -> Iterator[Sequence[Tensor]]:
        for _ in range(self.settings.n_epochs):
            order = self.agent._tensor(np.resize(self.agent._rng.permutation(places), count))
            shuffled = [torch.split(each.index_select(0, order), self.settings.batch_size) for each in data]
            yield from zip(*shuffled, strict=True)

    def _update(
        self, rows: Tensor, tokens: Tensor, old: Tensor, advantages: Tensor, returns: Tensor
    ) -> Sequence[Tensor]:
        settings = self.settings
        actions = self.network.actions
        outputs, values = self.network.forward(rows)
        log_ratio = actions.log_prob(outputs, tokens) - old
        ratio = log_ratio.exp()
        advantages = standardised(advantages) if settings.normalize_advantage else advantages
        losses, clipped = clipped_surrogate(ratio, advantages, *self.bounds)
        policy_loss = losses.mean()
        value_loss = functional.mse_loss(values, returns)
        loss = policy_loss.add(value_loss, alpha=settings.vf_coef)
        if settings.ent_coef:
            loss = loss.sub(actions.entropy(outputs).mean(), alpha=settings.ent_coef)
        norm = self.optimiser.minimise(loss)
        with torch.no_grad():
            divergence = (log_ratio.expm1() - log_ratio).mean()
            share = clipped.mean(dtype=torch.float32)
            return [torch.stack([policy_loss, value_loss, divergence, share, norm])]


class PPO(ClippedPolicyAgent[PPOSettings]):
    name = "ppo"
    schema = PPOSettings

    def _build(self) -> None:
        super()._build()
        mask = self._observations.mask if self._observations.mask_size else None
        self._policy = ActorCritic(
            self._inputs, self._encoder(), self._actions, mask, self.settings, own_logits=True
        )
        self._updater = self._learner("policy", self._policy)

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        return self._policy.choose(rows, rng)

    def _train_iteration(self) -> None:
        rollout = self._rollout
        policy = self._policy
        environments = self._environments
        self._follow_schedule()
        sample = self._actions.sampler(self._actions.noise(self._rng, *rollout.rewards.shape).to(self.device))

        def choose(step: int, rows: Array) -> Array:
            return sample(step, policy.policy(self._tensor(rows)))

        with self._acting():
            rollout.collect(environments, choose)
            rows, tokens, terminated, ended, places, tails = map(self._tensor, rollout.arrays())
            seen = evaluate_actions(policy, rows, tokens, places, tails)
        self.steps = environments.steps
        gamma = self.settings.gamma
        lam = self.settings.gae_lambda
        advantages = generalised_advantages(
            self._rewards(), seen.values, seen.next_values, terminated, ended, gamma, lam
        )
        self._updater.update_on(rows, tokens, seen, advantages, rollout.valid)
        # Only now, so that the updates saw the observations as the acting policy did.
        self._inputs.update(self._tensor(rollout.rows[rollout.valid]))
