"""Deep deterministic policy gradient (Lillicrap et al., arXiv 1509.02971), and TD3 (arXiv 1802.09477)."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from proctor.agents.algorithms.continuous import ContinuousAgent, ContinuousSettings
from proctor.agents.algorithms.replay_buffer import Transitions
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.continuous import differentiate_actor
from proctor.agents.nets.flat_adam import Target
from proctor.core.nets.distributions import ClippedNormal
from proctor.ops.returns import bootstrapped


class DDPGSettings(ContinuousSettings):
    learning_rate: PositiveFloat = 1e-3
    action_noise: NonNegativeFloat = 0.1
    """The deviation of the exploration noise, where the action's range is [-1, 1]."""
    n_critics: PositiveInt = 1
    policy_delay: PositiveInt = 1
    target_policy_noise: NonNegativeFloat = 0.0
    target_noise_clip: NonNegativeFloat = 0.5


class TD3Settings(DDPGSettings):
    n_critics: PositiveInt = 2
    policy_delay: PositiveInt = 2
    target_policy_noise: NonNegativeFloat = 0.2


class DDPG(ContinuousAgent[DDPGSettings]):
    name = "ddpg"
    schema = DDPGSettings

    def _build(self) -> None:
        super()._build()
        self._build_networks(self._actions.tokens)
        self._target_critics = self._add("target_critics", Target(self._critics, self._critics_optimiser))
        self._target_actor = self._add("target_actor", Target(self._actor, self._actor_optimiser))
        self._critic_step = self._as_cuda_graph(self._update_critics)
        self._actor_step = self._as_cuda_graph(self._update_actor)
        if self._is_manual:
            self._manual_target_critics = self._on_arrays(self._target_critics.network)
            (self._manual_target_actor,) = self._target_actor.network.on_arrays(None, self.settings.precision)

    def _decide(self, rows: Tensor, memory: Array | None, rng: np.random.Generator | None) -> Tensor:
        tokens = self._actor_outputs(rows).tanh()
        if rng is None:
            return tokens
        noise = self._tensor(self._normal_noise(rng, len(rows)))
        return tokens.add(noise, alpha=self.settings.action_noise).clamp(-1, 1)

    def _with_noise(self, outputs: Array) -> Array:
        noise = self.settings.action_noise * self._normal_noise(self._rng, len(outputs))
        tokens: Array = (np.tanh(outputs) + noise).clip(-1, 1)
        return tokens

    def _update_from_replay(self) -> None:
        settings = self.settings
        batch = self._sample_batch()
        noise = settings.target_policy_noise * self._normal_noise(self._rng, len(batch.rows))
        smoothing = noise.clip(-settings.target_noise_clip, settings.target_noise_clip)
        if self._is_manual:
            self._record(("critic_loss",), [self._update_critics_manually(batch, smoothing)])
        else:
            self._record(("critic_loss",), *self._critic_step(*batch, smoothing))
        if self.updates % settings.policy_delay:
            return
        if self._is_manual:
            loss = differentiate_actor(
                self._manual_actor, self._manual_critics, self._inputs.on_arrays(batch.rows)
            )
            self._actor_optimiser.step()
            self._record(("actor_loss",), [loss])
        else:
            self._record(("actor_loss",), *self._actor_step(batch.rows))
        self._target_critics.polyak_update(settings.tau)
        self._target_actor.polyak_update(settings.tau)

    def _update_critics_manually(self, batch: Transitions, smoothing: Array) -> float:
        next_inputs = self._inputs.on_arrays(batch.next_rows)
        next_tokens = (np.tanh(self._manual_target_actor(next_inputs)) + smoothing).clip(-1, 1)
        targets = batch.rewards + batch.discounts * self._manual_target_critics.lowest(
            next_inputs, next_tokens
        )
        loss = self._manual_critics.differentiate(self._inputs.on_arrays(batch.rows), batch.tokens, targets)
        self._critics_optimiser.step()
        return loss

    def _update_critics(
        self,
        rows: Tensor,
        tokens: Tensor,
        rewards: Tensor,
        discounts: Tensor,
        next_rows: Tensor,
        smoothing: Tensor,
    ) -> Sequence[Tensor]:
        critics = self._critics
        target = self._target_critics.network
        with torch.no_grad():
            next_inputs = target.encoder(self._inputs(next_rows))
            next_tokens = (self._target_actor.network(next_inputs).tanh() + smoothing).clamp(-1, 1)
            targets = bootstrapped(rewards, discounts, target(next_inputs, next_tokens).amin(dim=0))
        values = critics(critics.encoder(self._inputs(rows)), tokens)
        loss = functional.mse_loss(values, targets.expand_as(values))
        self._critics_optimiser.minimise(loss)
        return [loss.detach().unsqueeze(0)]

    def _update_actor(self, rows: Tensor) -> Sequence[Tensor]:
        with torch.no_grad():
            features = self._critics.encoder(self._inputs(rows))
        loss = -self._critics(features, self._actor(features).tanh(), frozen=True)[0].mean()
        self._actor_optimiser.minimise(loss)
        return [loss.detach().unsqueeze(0)]

    def _sample(self, rows: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        mean = self._decide(rows, None, None)
        tokens = self._decide(rows, None, rng)
        if not self.settings.action_noise:
            return tokens, torch.zeros(())
        log_std = torch.full_like(mean, self.settings.action_noise).log()
        return tokens, ClippedNormal.log_density(mean, log_std, tokens).sum()

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        return -(self._decide(rows, None, None) - tokens.clamp(-1, 1)).square().sum(dim=1)


class TD3(DDPG):
    """DDPG with twin critics, a delayed actor and smoothed targets."""

    name = "td3"
    schema = TD3Settings
