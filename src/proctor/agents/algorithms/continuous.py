"""What SAC and DDPG share: an actor of a continuous action, and the critics that it climbs."""

from abc import abstractmethod
from typing import Generic, TypeVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from proctor.agents.algorithms.off_policy import OffPolicy, OffPolicySettings
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.continuous import ManualCritics
from proctor.agents.nets.encoders import Encoder
from proctor.agents.nets.flat_adam import FlatAdam
from proctor.agents.nets.mlp import Mlp
from proctor.agents.nets.task_encoder import TaskEncoder


class ContinuousSettings(OffPolicySettings):
    net_arch: tuple[PositiveInt, ...] = (256, 256)
    critic_arch: tuple[PositiveInt, ...] | None = None
    """The critics' hidden layers, if they differ from `net_arch`."""
    n_critics: PositiveInt = 2


class Critics(nn.Module):
    """Several Q functions of a continuous action. They own the encoder, whose features an actor reads."""

    def __init__(self, encoder: Encoder | TaskEncoder, tokens: int, settings: ContinuousSettings) -> None:
        super().__init__()
        self.encoder = encoder
        hidden = settings.net_arch if settings.critic_arch is None else settings.critic_arch
        self.heads = Mlp(
            [encoder.size + tokens, *hidden, 1],
            settings.activation,
            members=settings.n_critics,
            layer_norm=settings.layer_norm,
        )

    def forward(self, features: Tensor, tokens: Tensor, *, frozen: bool = False) -> Tensor:
        """Return the values as [critics, batch]."""
        return self.heads(torch.cat([features, tokens], dim=1), frozen=frozen).squeeze(2)

    __call__ = forward


Config = TypeVar("Config", bound=ContinuousSettings)


class ContinuousAgent(OffPolicy[Config], Generic[Config]):
    _has_logits = False

    def _build_networks(self, outputs: int) -> None:
        settings = self.settings
        self._critics = self._add("critics", Critics(self._encoder(), self._actions.tokens, settings))
        encoder = self._critics.encoder
        self._actor = self._add(
            "actor", Mlp([encoder.size, *settings.net_arch, outputs], settings.activation)
        )
        self._critics_optimiser = self._optimiser("critics", self._critics)
        self._actor_optimiser = self._optimiser("actor", self._actor)
        self._is_manual = self._suits_manual_gradients(encoder)
        if self._is_manual:
            self._manual_critics = self._on_arrays(self._critics, self._critics_optimiser)
            (self._manual_actor,) = self._actor.on_arrays(self._actor_optimiser, settings.precision)

    def _on_arrays(self, critics: Critics, optimiser: FlatAdam | None = None) -> ManualCritics:
        return ManualCritics(critics.heads.on_arrays(optimiser, self.settings.precision))

    @abstractmethod
    def _with_noise(self, outputs: Array) -> Array:
        """Return the tokens that explore, given the actor's outputs."""

    def _explore(self, rows: Array) -> Array:
        if self.steps < self.settings.learning_starts:
            return self._rng.uniform(-1, 1, (len(rows), self._actions.tokens)).astype(np.float32)
        if self._is_manual:
            return self._with_noise(self._manual_actor(self._inputs.on_arrays(rows)))
        with self._acting():
            return self._with_noise(self._actor_outputs(self._tensor(rows)).cpu().numpy())

    def _actor_outputs(self, rows: Tensor) -> Tensor:
        outputs: Tensor = self._actor(self._critics.encoder(self._inputs(rows)))
        return outputs

    def _normal_noise(self, rng: np.random.Generator, *shape: int) -> Array:
        return rng.standard_normal((*shape, self._actions.tokens), np.float32)
