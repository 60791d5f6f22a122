"""Soft actor-critic with automatic temperature (Haarnoja et al., arXiv 1812.05905).

Each iteration collects steps, samples a batch from the replay buffer, estimates its soft targets, and updates
the critics, the actor and the temperature.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.algorithms.continuous import ContinuousAgent, ContinuousSettings
from proctor.agents.algorithms.replay_buffer import Transitions
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual import continuous as manual
from proctor.agents.nets.flat_adam import Target
from proctor.agents.settings import Share
from proctor.ops.returns import bootstrapped
from proctor.ops.squashing import squashed_sample

_STATS = ("critic_loss", "actor_loss", "entropy", "ent_coef")
_MIN_STD = 0.1


class SACSettings(ContinuousSettings):
    tau: Share = 0.02
    ent_coef: NonNegativeFloat | Literal["auto"] = "auto"
    initial_ent_coef: PositiveFloat = 0.2
    """The value at which the automatic temperature starts."""
    target_entropy: float | Literal["auto"] = "auto"
    """The entropy that the temperature aims for. `auto` is minus the number of action dimensions."""
    target_update_interval: PositiveInt = 1
    """The number of updates between those of the target network."""


class SAC(ContinuousAgent[SACSettings]):
    name = "sac"
    schema = SACSettings

    def _build(self) -> None:
        super()._build()
        settings = self.settings
        tokens = self._actions.tokens
        self._build_networks(2 * tokens)
        start = settings.initial_ent_coef if settings.ent_coef == "auto" else settings.ent_coef
        self._log_temperature = self._add("temperature", nn.ParameterList([torch.tensor(start).log()]))[0]
        self._temperature_optimiser = self._optimiser("temperature", self.networks["temperature"])
        self._target = self._add("target", Target(self._critics, self._critics_optimiser))
        self._target_entropy = -tokens if settings.target_entropy == "auto" else settings.target_entropy
        self._gradient_step = self._as_cuda_graph(self._update)
        if self._is_manual:
            self._manual_target = self._on_arrays(self._target.network)

    def _policy(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._actor(features).chunk(2, dim=1)
        return mean, log_std.clamp(*manual.LOG_STD_BOUNDS)

    def _decide(self, rows: Tensor, memory: Array | None, rng: np.random.Generator | None) -> Tensor:
        mean, log_std = self._policy(self._critics.encoder(self._inputs(rows)))
        if rng is not None:
            mean = mean.addcmul(log_std.exp(), self._tensor(self._normal_noise(rng, len(rows))))
        return mean.tanh()

    def _with_noise(self, outputs: Array) -> Array:
        mean, log_std = np.split(outputs, 2, axis=1)
        spread = np.exp(log_std.clip(*manual.LOG_STD_BOUNDS))
        tokens: Array = np.tanh(mean + spread * self._normal_noise(self._rng, len(outputs)))
        return tokens

    def _update_from_replay(self) -> None:
        settings = self.settings
        batch = self._sample_batch()
        noise = self._normal_noise(self._rng, 2, settings.batch_size)
        if self._is_manual:
            self._record(_STATS, self._update_manually(batch, noise))
        else:
            self._record(_STATS, *self._gradient_step(*batch, noise))
        if self.updates % settings.target_update_interval == 0:
            self._target.polyak_update(settings.tau)

    def _update_manually(self, batch: Transitions, noise: Array) -> Sequence[float]:
        """Take the same steps as `_update`, on arrays."""
        temperature = math.exp(self._log_temperature.item())
        inputs = self._inputs.on_arrays(batch.rows)
        next_inputs = self._inputs.on_arrays(batch.next_rows)
        next_tokens, next_log_probs, _ = manual.squashed_sample(self._manual_actor(next_inputs), noise[0])
        next_values = self._manual_target.lowest(next_inputs, next_tokens) - temperature * next_log_probs
        targets = batch.rewards + batch.discounts * next_values
        critic_loss = self._manual_critics.differentiate(inputs, batch.tokens, targets)
        self._critics_optimiser.step()
        actor_loss, entropy = manual.differentiate_soft_actor(
            self._manual_actor, self._manual_critics, inputs, noise[1], temperature
        )
        self._actor_optimiser.step()
        if self.settings.ent_coef == "auto":
            self._temperature_optimiser.gradient.fill_(entropy - self._target_entropy)
            self._temperature_optimiser.step()
        return critic_loss, actor_loss, entropy, temperature

    def _update(
        self,
        rows: Tensor,
        tokens: Tensor,
        rewards: Tensor,
        discounts: Tensor,
        next_rows: Tensor,
        noise: Tensor,
    ) -> Sequence[Tensor]:
        critics = self._critics
        target = self._target.network
        with torch.no_grad():
            temperature = self._log_temperature.exp()
            next_inputs = self._inputs(next_rows)
            next_tokens, next_log_probs = squashed_sample(
                *self._policy(critics.encoder(next_inputs)), noise[0]
            )
            next_values = (
                target(target.encoder(next_inputs), next_tokens).amin(dim=0) - temperature * next_log_probs
            )
            targets = bootstrapped(rewards, discounts, next_values)
        features = critics.encoder(self._inputs(rows))
        values = critics(features, tokens)
        critic_loss = functional.mse_loss(values, targets.expand_as(values))
        self._critics_optimiser.minimise(critic_loss)

        features = features.detach()
        chosen, log_probs = squashed_sample(*self._policy(features), noise[1])
        q_values = critics(features, chosen, frozen=True).min(dim=0).values
        actor_loss = (temperature * log_probs - q_values).mean()
        self._actor_optimiser.minimise(actor_loss)

        with torch.no_grad():
            entropy = -log_probs.mean()
            if self.settings.ent_coef == "auto":
                # The gradient of log α·(entropy − target) needs no backward pass.
                optimiser = self._temperature_optimiser
                optimiser.apply((entropy - self._target_entropy).unsqueeze(0), optimiser.weights)
            return [torch.stack([critic_loss, actor_loss, entropy, temperature])]

    def _sample(self, rows: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        mean, log_std = self._policy(self._critics.encoder(self._inputs(rows)))
        return squashed_sample(mean, log_std, self._tensor(self._normal_noise(rng, len(rows))))

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """Return minus the squared error of tanh(mean), with a term that fits the deviation to that error.

        A true log-likelihood would be infinite for an action on a bound.
        """
        mean, log_std = self._policy(self._critics.encoder(self._inputs(rows)))
        error = mean.tanh() - tokens.clamp(-1, 1)
        spread_error = log_std - (error.detach().abs() + _MIN_STD).log()
        return -(error.square() + 0.01 * spread_error.square()).sum(dim=1)

    def _weights_were_restored(self) -> None:
        if self.settings.ent_coef != "auto":
            self._log_temperature.data.fill_(self.settings.ent_coef).log_()
