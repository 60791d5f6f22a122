"""Soft actor-critic with automatic temperature (Haarnoja et al., arXiv 1812.05905).

Each iteration collects steps, samples a batch from the replay buffer, estimates its soft targets, and updates
the critics, the actor and the temperature.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.algorithms.off_policy import Critics, OffPolicy, OffPolicySettings
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.nets.flat_adam import Target
from proctor.agents.nets.mlp import Mlp
from proctor.ops.returns import bootstrapped
from proctor.ops.squashing import squashed_sample

_STATS = ("critic_loss", "actor_loss", "entropy", "ent_coef")
_MIN_STD = 0.1


class SACSettings(OffPolicySettings):
    net_arch: tuple[PositiveInt, ...] = (256, 256)
    ent_coef: NonNegativeFloat | Literal["auto"] = "auto"
    initial_ent_coef: PositiveFloat = 1.0
    """The value at which the automatic temperature starts."""
    target_entropy: float | Literal["auto"] = "auto"
    """The entropy that the temperature aims for. `auto` is minus the number of action dimensions."""
    n_critics: PositiveInt = 2


class SAC(OffPolicy[SACSettings]):
    name = "sac"
    schema = SACSettings
    _has_logits = False

    def _build(self) -> None:
        super()._build()
        settings = self.settings
        tokens = self._actions.tokens
        self._critics = self._add("critics", Critics(self._encoder(), tokens, settings.n_critics, settings))
        self._actor = self._add(
            "actor", Mlp([self._critics.encoder.size, *settings.net_arch, 2 * tokens], settings.activation)
        )
        start = settings.initial_ent_coef if settings.ent_coef == "auto" else settings.ent_coef
        self._log_temperature = self._add("temperature", nn.ParameterList([torch.tensor(start).log()]))[0]
        self._critics_optimiser = self._optimiser("critics", self._critics)
        self._actor_optimiser = self._optimiser("actor", self._actor)
        self._temperature_optimiser = self._optimiser("temperature", self.networks["temperature"])
        self._target = self._add("target", Target(self._critics, self._critics_optimiser))
        self._target_entropy = -tokens if settings.target_entropy == "auto" else settings.target_entropy
        self._gradient_step = self._as_cuda_graph(self._update)

    def _policy(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._actor(features).chunk(2, dim=1)
        return mean, log_std.clamp(-20, 2)

    def _decide(self, rows: Tensor, memory: Array | None, rng: np.random.Generator | None) -> Tensor:
        mean, log_std = self._policy(self._critics.encoder(self._inputs(rows)))
        if rng is not None:
            mean = mean.addcmul(log_std.exp(), self._normal_noise(rng, len(rows)).to(self.device))
        return mean.tanh()

    def _train_iteration(self) -> None:
        for collected in self._collect_rounds():
            for _ in self._gradient_steps(collected):
                self._update_from_replay()

    def _explore(self, rows: Array) -> Array:
        if self.steps < self.settings.learning_starts:
            return self._random_tokens(len(rows))
        return self._decide(self._tensor(rows), None, self._rng).cpu().numpy()

    def _update_from_replay(self) -> None:
        (stats,) = self._gradient_step(
            *self._sample_batch(), self._normal_noise(self._rng, 2, self.settings.batch_size)
        )
        self._record(_STATS, stats)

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
            self._target.polyak_update(self.settings.tau)
            return [torch.stack([critic_loss, actor_loss, entropy, temperature])]

    def _sample(self, rows: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        mean, log_std = self._policy(self._critics.encoder(self._inputs(rows)))
        return squashed_sample(mean, log_std, self._normal_noise(rng, len(rows)).to(self.device))

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """Return minus the squared error of tanh(mean), with a term that fits the deviation to that error.

        A true log-likelihood would be infinite for an action on a bound.
        """
        mean, log_std = self._policy(self._critics.encoder(self._inputs(rows)))
        error = mean.tanh() - tokens.clamp(-1, 1)
        spread_error = log_std - (error.detach().abs() + _MIN_STD).log()
        return -(error.square() + 0.01 * spread_error.square()).sum(dim=1)
