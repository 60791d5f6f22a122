"""What PPO, A3C and the options agent share: the actor-critic network, and rollouts with their advantages."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from proctor.agents.agent import Agent, EncodedEpisode
from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.observation_encoder import Array, ObservationEncoder
from proctor.agents.envs.vector import Environments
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


class ActorCritic(nn.Module):
    """An actor and a critic that read rows. The last `context` columns of a row, if any, bypass the encoder.

    With `own_logits`, an encoder that gives logits is the actor, and the critic reads its other features.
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
        sizes = [encoder.size + context - self.given, *settings.net_arch]
        self.trunk = None
        if settings.shared_trunk:
            self.trunk = Mlp(sizes, settings.activation, gain=1.0, layer_norm=True, headless=True)
            sizes = sizes[-1:]
        self.actor = None if self.given else Mlp([*sizes, actions.outputs], settings.activation, gain=0.01)
        self.critic = Mlp([*sizes, 1], settings.activation, gain=1.0)
        # Looking up a child module is slow, and this is done at every step.
        self._encode = encoder.forward
        self._act: Callable[[Tensor], Tensor] = (
            self._given_logits if self.actor is None else self.actor.forward
        )

    def _given_logits(self, features: Tensor) -> Tensor:
        return features[:, : self.given]

    def features(self, rows: Tensor) -> Tensor:
        features = self._encode(self.prepare(rows))
        if self.context:
            features = torch.cat([features, rows[:, -self.context :].float()], dim=1)
        return features if self.trunk is None else self.trunk(features)

    def policy(self, rows: Tensor, features: Tensor | None = None) -> Tensor:
        outputs = self._act(self.features(rows) if features is None else features)
        return outputs if self.mask is None else self.actions.masked(outputs, rows[:, self.mask])

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distribution's outputs, [batch, outputs], and the values, [batch]."""
        features = self.features(rows)
        rest = features[:, self.given :] if self.given else features
        return self.policy(rows, features), self.critic(rest).squeeze(1)

    def choose(self, rows: Tensor, rng: np.random.Generator | None) -> Tensor:
        noise = None if rng is None else self.actions.noise(rng, len(rows)).to(rows.device)
        return self.actions.sample(self.policy(rows), noise)


class RolloutValues(NamedTuple):
    """A network's log-probabilities, entropies and values on a rollout. Each is [steps, envs]."""

    log_probs: Tensor
    entropies: Tensor
    values: Tensor
    next_values: Tensor


class Rollout(NamedTuple):
    """Consecutive steps of several environments. Each array is [steps, envs, ...], apart from `tails`."""

    rows: Array
    tokens: Array
    rewards: Array
    terminated: Array
    ended: Array
    valid: Array
    needs_bootstrap: Array
    """Where a step's next observation is not the next row."""
    final_rows: Array
    """The next observations at those places, in order."""
    log_probs: Array | None = None
    """Those of the policy that chose the actions, if that was not the agent as it is now."""


class RolloutBuffer:
    """Preallocated steps of every environment. Each array is [steps, envs, ...]."""

    def __init__(self, steps: int, envs: int, encoding: ObservationEncoder, tokens: int) -> None:
        self.rows = np.zeros((steps, envs, encoding.size), encoding.dtype)
        self.tokens = np.zeros((steps, envs, tokens), np.float32)
        self.rewards = np.zeros((steps, envs), np.float32)
        self.terminated, self.ended, self.valid = np.zeros((3, steps, envs), bool)
        self._tails: list[Array] = []

    def collect(self, environments: Environments, choose: Callable[[int, Array], Array]) -> Rollout:
        """Step the environments until the buffer is full. `choose` maps a step's number and its rows to
        tokens.
        """
        self._tails = []
        for step in range(len(self.rows)):
            rows = self.rows[step] = environments.rows
            tokens = self.tokens[step] = choose(step, rows)
            next_rows, rewards, terminated, ended, valid = environments.step(tokens)
            self.rewards[step] = rewards
            self.terminated[step] = terminated
            self.ended[step] = ended
            self.valid[step] = valid
            self._tails.append(next_rows if step == len(self.rows) - 1 else next_rows[ended])
        needs_bootstrap = self.ended.copy()
        needs_bootstrap[-1] = True
        return Rollout(
            self.rows,
            self.tokens,
            self.rewards,
            self.terminated,
            self.ended,
            self.valid,
            needs_bootstrap,
            np.concatenate(self._tails),
        )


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
