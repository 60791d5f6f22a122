"""What PPO, A3C and the options agent share: the actor-critic network, and rollouts with their advantages."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from gymnasium import spaces
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from proctor.agents.agent import Agent, EncodedEpisode
from proctor.agents.algorithms.rollout_buffer import Rollout
from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.nets.encoders import Encoder, Inputs
from proctor.agents.nets.mlp import Mlp
from proctor.agents.nets.task_encoder import TaskEncoder
from proctor.agents.settings import Activation, AgentSettings, Share
from proctor.core.errors import InputError

_ROWS_AT_ONCE = 4096


class OnPolicySettings(AgentSettings):
    gae_lambda: Share = 0.95
    ent_coef: NonNegativeFloat = 0.0
    vf_coef: NonNegativeFloat = 0.5
    max_grad_norm: PositiveFloat | None = 0.5
    activation: Activation = "tanh"
    shared_trunk: bool = False
    """Whether the actor and the critic share one layer-normalised trunk."""
    critic_arch: tuple[PositiveInt, ...] | None = None
    """The critic's hidden layers, if they differ from `net_arch`."""
    ortho_init: bool = True
    """Whether weights start orthogonal, with the actor's last layer near zero."""
    log_std_init: float | None = None
    """For a Box action, where its free log-deviations start. With None, the actor gives them for each
    state."""
    rescale_actions: bool = True
    """Whether free log-deviations and their means are for bounds of ±1, and not in the action's own units."""


class ActorCritic(nn.Module):
    """An actor and a critic that read rows. The last `context` columns of a row, if any, bypass the encoder.

    With `own_logits`, an encoder that gives logits is the actor, and the critic reads its other features.
    `memory` is a module that the owner puts between the features and the heads, and the size of its output.
    """

    def __init__(
        self,
        inputs: Inputs,
        encoder: Encoder | TaskEncoder,
        actions: ActionCodec,
        mask: slice | None,
        settings: OnPolicySettings,
        context: int = 0,
        *,
        own_logits: bool = False,
        memory: tuple[nn.Module, int] | None = None,
    ) -> None:
        super().__init__()
        # A bound method, so that the shared normaliser is not saved a second time as a child.
        self.prepare = inputs.forward
        self.encoder = encoder
        self.actions = actions
        self.mask = mask
        self.context = context
        self.given = encoder.logits if own_logits else 0
        if self.given and (self.given != actions.outputs or settings.shared_trunk):
            raise InputError(
                f"the network returns {self.given} logits; that needs {actions.outputs}, and no shared_trunk"
            )
        self.memory = memory[0] if memory else None
        width = memory[1] if memory else encoder.size + context - self.given
        hidden = settings.net_arch
        critic_hidden = hidden if settings.critic_arch is None else settings.critic_arch
        self.trunk = None
        if settings.shared_trunk:
            if memory:
                raise InputError("the actor and the critic already share the memory; remove shared_trunk")
            self.trunk = Mlp([width, *hidden], settings.activation, gain=1.0, layer_norm=True, headless=True)
            width = (width, *hidden)[-1]
            hidden = critic_hidden = ()
        self.log_std: nn.Parameter | None = None
        self.rescaled = settings.rescale_actions
        if settings.log_std_init is not None and isinstance(actions.space, spaces.Box) and not self.given:
            self._free_the_deviations(actions.space, settings.log_std_init)
        outputs = actions.outputs if self.log_std is None else actions.tokens
        gains = (0.01, 1.0) if settings.ortho_init else (None, None)
        self.actor = (
            None if self.given else Mlp([width, *hidden, outputs], settings.activation, gain=gains[0])
        )
        self.critic = Mlp([width, *critic_hidden, 1], settings.activation, gain=gains[1])
        # Looking up a child module is slow, and this is done at every step.
        self._encode = encoder.forward
        self._act: Callable[[Tensor], Tensor] = (
            self._given_logits if self.actor is None else self.actor.forward
        )

    def _free_the_deviations(self, space: spaces.Box, start: float) -> None:
        low, high = (torch.tensor(bound, dtype=torch.float32).flatten() for bound in (space.low, space.high))
        unit = torch.ones_like(low) if self.rescaled else 2 / (high - low).clamp(min=1e-6)
        self.unit = nn.Buffer(unit, persistent=False)
        self.origin = nn.Buffer(0 * unit if self.rescaled else -unit * (low + high) / 2, persistent=False)
        self.log_std = nn.Parameter(start + unit.log())
        self.actions.take_log_std_directly()

    def _given_logits(self, features: Tensor) -> Tensor:
        return features[:, : self.given]

    def features(self, rows: Tensor) -> Tensor:
        features = self._encode(self.prepare(rows))
        if self.context:
            features = torch.cat([features, rows[:, -self.context :].float()], dim=1)
        return features if self.trunk is None else self.trunk(features)

    def policy(self, rows: Tensor, features: Tensor | None = None) -> Tensor:
        outputs = self._act(self.features(rows) if features is None else features)
        if self.log_std is not None:
            means = torch.addcmul(self.origin, outputs, self.unit)
            outputs = torch.cat([means, self.log_std.expand_as(means)], dim=1)
        return outputs if self.mask is None else self.actions.masked(outputs, rows[:, self.mask])

    def forward(self, rows: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the distribution's outputs, [batch, outputs], and the values, [batch]."""
        features = self.features(rows) if features is None else features
        rest = features[:, self.given :] if self.given else features
        return self.policy(rows, features), self.critic(rest).squeeze(1)

    def choose(self, rows: Tensor, rng: np.random.Generator | None, features: Tensor | None = None) -> Tensor:
        noise = None if rng is None else self.actions.noise(rng, len(rows)).to(rows.device)
        return self.actions.sample(self.policy(rows, features), noise)


class RolloutValues(NamedTuple):
    """A network's log-probabilities, entropies and values on a rollout. Each is [steps, envs]."""

    log_probs: Tensor
    entropies: Tensor
    values: Tensor
    next_values: Tensor


def evaluate_actions(
    network: ActorCritic, rows: Tensor, tokens: Tensor, needs_bootstrap: Tensor, final_rows: Tensor
) -> RolloutValues:
    """Evaluate a whole rollout in one pass, in place of a pass of the critic at every step."""
    steps, envs = needs_bootstrap.shape
    pieces = [network(chunk) for chunk in torch.cat([rows.flatten(0, 1), final_rows]).split(_ROWS_AT_ONCE)]  # type: ignore[no-untyped-call]
    outputs, values = (torch.cat(each) for each in zip(*pieces, strict=True))
    count = steps * envs
    outputs, values, tail_values = outputs[:count], values[:count].view(steps, envs), values[count:]
    return RolloutValues(
        network.actions.log_prob(outputs, tokens.flatten(0, 1)).view(steps, envs),
        network.actions.entropy(outputs).view(steps, envs),
        values,
        values.roll(-1, 0).masked_scatter(needs_bootstrap, tail_values),
    )


Config = TypeVar("Config", bound=OnPolicySettings)


class ActorCriticAgent(Agent[Config], Generic[Config]):
    """An agent with one actor-critic network, which learns from whole rollouts."""

    def _build_policy(self, rollout_size: int) -> None:
        mask = self._observations.mask if self._observations.mask_size else None
        policy = ActorCritic(
            self._inputs, self._encoder(logits=True), self._actions, mask, self.settings, own_logits=True
        )
        self._policy: ActorCritic = self._add("policy", policy)
        self._rollout_size = rollout_size
        self._given: list[list[Array]] = []
        """The episodes that `learn_from` has been given since the last update."""

    @abstractmethod
    def _update(self, rollout: Rollout) -> None:
        """Estimate the rollout's advantages, and update the network."""

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        return self._policy.choose(rows, rng)

    def _action_scores(self, rows: Tensor) -> Tensor:
        return self._policy.policy(rows)

    def _sample(self, rows: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        tokens = self._policy.choose(rows, rng)
        return tokens, self._cloning_objective(rows, tokens)

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        return self._actions.log_prob(self._policy.policy(rows), tokens)

    def _learn_from(self, episode: EncodedEpisode) -> None:
        """Update once there is a rollout's worth. Ratios are against the given probabilities."""
        if episode.log_probs is None:
            return
        ended = np.arange(len(episode.rows)) == len(episode.rows) - 1
        steps = [
            episode.rows,
            episode.tokens,
            episode.rewards,
            ended,
            episode.log_probs,
            ended & episode.terminated,
        ]
        self._given.append([*steps, episode.final_row])
        if sum(len(each[0]) for each in self._given) < self._rollout_size:
            return
        *arrays, final_rows = map(np.concatenate, zip(*self._given, strict=True))
        rows, tokens, rewards, ended, log_probs, terminated = (each[:, None] for each in arrays)
        self._given = []
        self.steps += len(rows)
        self._follow_schedule()
        self._update(
            Rollout(
                rows, tokens, rewards, terminated, ended, np.ones_like(ended), ended, final_rows, log_probs
            )
        )

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"given": self._given}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._given = state.get("given", [])
