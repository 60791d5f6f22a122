"""Deep deterministic policy gradient (Lillicrap et al., arXiv 1509.02971), and TD3 (arXiv 1802.09477)."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from proctor.agents.algorithms.off_policy import Critics, OffPolicy, OffPolicySettings
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.nets.flat_adam import Target
from proctor.agents.nets.mlp import Mlp
from proctor.core.nets.distributions import ClippedNormal
from proctor.ops.returns import bootstrapped


class DDPGSettings(OffPolicySettings):
    net_arch: tuple[PositiveInt, ...] = (256, 256)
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


class DDPG(OffPolicy[DDPGSettings]):
    name = "ddpg"
    schema = DDPGSettings
    _has_logits = False

    def _build(self) -> None:
        super()._build()
        settings = self.settings
        tokens = self._actions.tokens
        self._critics = self._add("critics", Critics(self._encoder(), tokens, settings.n_critics, settings))
        self._actor = self._add(
            "actor", Mlp([self._critics.encoder.size, *settings.net_arch, tokens], settings.activation)
        )
        self._critics_optimiser = self._optimiser("critics", self._critics)
        self._actor_optimiser = self._optimiser("actor", self._actor)
        self._target_critics = self._add("target_critics", Target(self._critics, self._critics_optimiser))
        self._target_actor = self._add("target_actor", Target(self._actor, self._actor_optimiser))
        self._critic_step = self._as_cuda_graph(self._update_critics)
        self._actor_step = self._as_cuda_graph(self._update_actor)

    def _decide(self, rows: Tensor, memory: Array | None, rng: np.random.Generator | None) -> Tensor:
        tokens: Tensor = self._actor(self._critics.encoder(self._inputs(rows))).tanh()
        if rng is None:
            return tokens
        noise = self._normal_noise(rng, len(rows)).to(self.device)
        return tokens.add(noise, alpha=self.settings.action_noise).clamp(-1, 1)

    def _train_iteration(self) -> None:
        for collected in self._collect_rounds():
            for _ in self._gradient_steps(collected):
                self._update_from_replay()

    def _explore(self, rows: Array) -> Array:
        if self.steps < self.settings.learning_starts:
            return self._random_tokens(len(rows))
        return self._decide(self._tensor(rows), None, self._rng).cpu().numpy()

    def _update_from_replay(self) -> None:
        batch = self._sample_batch()
        self._record(
            ("critic_loss",), *self._critic_step(*batch, self._normal_noise(self._rng, len(batch.rows)))
        )
        if self.updates % self.settings.policy_delay == 0:
            self._record(("actor_loss",), *self._actor_step(batch.rows))

    def _update_critics(
        self,
        rows: Tensor,
        tokens: Tensor,
        rewards: Tensor,
        discounts: Tensor,
        next_rows: Tensor,
        noise: Tensor,
    ) -> Sequence[Tensor]:
        settings = self.settings
        critics = self._critics
        target = self._target_critics.network
        with torch.no_grad():
            next_inputs = target.encoder(self._inputs(next_rows))
            next_tokens = self._target_actor.network(next_inputs).tanh()
            if settings.target_policy_noise:
                smoothing = (noise * settings.target_policy_noise).clamp(
                    -settings.target_noise_clip, settings.target_noise_clip
                )
                next_tokens = (next_tokens + smoothing).clamp(-1, 1)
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
        self._target_critics.polyak_update(self.settings.tau)
        self._target_actor.polyak_update(self.settings.tau)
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
