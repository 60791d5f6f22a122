"""PPO's epochs of clipped updates to one actor-critic network."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from proctor.agents.agent import Agent, Figures
from proctor.agents.algorithms.on_policy import ActorCritic, OnPolicySettings, RolloutValues, evaluate_actions
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.policy_gradient import CategoricalHead, ManualActorCritic, NormalHead
from proctor.agents.settings import Schedule
from proctor.ops.advantages import standardised
from proctor.ops.objective import clipped_surrogate
from proctor.ops.returns import explained_variance

_PER_UPDATE = ("policy_loss", "value_loss", "approx_kl", "clip_fraction", "grad_norm")
_PER_ROLLOUT = ("entropy", "explained_variance")
_ROWS_AT_ONCE = 512


class PPOSettings(OnPolicySettings):
    n_envs: int = Field(default=8, ge=1, le=4096)
    rollout_size: PositiveInt = 1024
    """The steps in a rollout, of all the environments together."""
    n_steps: PositiveInt | None = None
    """The steps of each environment in a rollout. This takes the place of `rollout_size`."""
    batch_size: PositiveInt = 128
    n_epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 6e-4
    clip_range: PositiveFloat = 0.2
    clip_range_vf: PositiveFloat | None = None
    """How far a value may move from the rollout's before its gradient stops."""
    clip_schedule: Schedule = "constant"
    target_kl: PositiveFloat | None = None
    """A rollout's epochs end once the KL divergence from the old policy is 1.5 times this."""
    normalize_advantage: bool = True
    normalize_observations: bool = True
    normalize_rewards: bool = True


class PPOUpdater:
    """Acts with one actor-critic network and updates it, with manual gradients where they suit it."""

    def __init__(self, agent: Agent[Any], name: str, network: ActorCritic, prefix: str = "") -> None:
        self.agent = agent
        self.network = network
        self.optimiser = agent._optimiser(name, network, eps=1e-5)
        self.gradient_step = agent._as_cuda_graph(self.minimise)
        self.clips = torch.zeros(3, device=agent.device)
        """The ratio's two bounds and the value's reach, as a tensor that a CUDA graph can read."""
        self.update_names = tuple(prefix + name for name in _PER_UPDATE)
        self.rollout_names = tuple(prefix + name for name in _PER_ROLLOUT)
        self.manual = self._on_arrays() if agent._suits_manual_gradients(network.encoder) else None

    def sampler(self, noise: Tensor) -> Callable[[int, Array], Array]:
        """Given a rollout's noise, return a function from a step's number and its rows to its tokens."""
        agent = self.agent
        if (manual := self.manual) is None:
            in_torch = self.network.actions.sampler(noise.to(agent.device))
            return lambda step, rows: in_torch(step, self.network.policy(agent._tensor(rows)))
        sample = manual.head.sampler(noise.numpy())
        return lambda step, rows: sample(step, manual.outputs(*self._inputs_and_masks(rows)))

    def evaluate(
        self, rows: Tensor, tokens: Tensor, needs_bootstrap: Tensor, final_rows: Tensor
    ) -> RolloutValues:
        """Return what the network says of a rollout before it learns from it."""
        if (manual := self.manual) is None:
            with self.agent._acting():
                return evaluate_actions(self.network, rows, tokens, needs_bootstrap, final_rows)
        count = needs_bootstrap.numel()
        inputs, masks = self._inputs_and_masks(torch.cat([rows.flatten(0, 1), final_rows]).numpy())
        # Pieces of this size stay in the processor's cache.
        pieces = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(inputs), _ROWS_AT_ONCE)]
        outputs = np.concatenate([manual.outputs(inputs[own], masks[own]) for own in pieces])
        every = torch.from_numpy(np.concatenate([manual.critic(inputs[own])[:, 0] for own in pieces]))
        log_probs, entropies, _ = manual.head.evaluate(outputs[:count], tokens.flatten(0, 1).numpy())
        values = every[:count].view_as(needs_bootstrap)
        return RolloutValues(
            torch.from_numpy(log_probs).view_as(values),
            torch.tensor(entropies()).view_as(values),
            values,
            values.roll(-1, 0).masked_scatter(needs_bootstrap, every[count:]),
        )

    def update(
        self, rows: Tensor, tokens: Tensor, old: RolloutValues, advantages: Tensor, valid: Array
    ) -> None:
        """Learn from the `valid` steps of a rollout. Every argument is [steps, envs, ...]."""
        steps = self._steps if self.manual is None else self._manual_steps
        targets = self.targets(old, advantages)
        self.run(steps(rows.flatten(0, 1), tokens.flatten(0, 1), targets, valid), old, advantages, valid)

    @staticmethod
    def targets(old: RolloutValues, advantages: Tensor) -> Tensor:
        """Return the old log-probabilities, advantages, returns and old values, as [4, steps × envs]."""
        return torch.stack([old.log_probs, advantages, advantages + old.values, old.values]).flatten(1)

    def run(self, steps: Iterator[Figures], old: RolloutValues, advantages: Tensor, valid: Array) -> None:
        """Draw gradient steps from an iterator until it ends or the policy has moved too far."""
        agent = self.agent
        settings = agent.settings
        if not valid.any():
            return
        clip = agent._scheduled("clip_range", settings.clip_schedule)
        value_clip = settings.clip_range_vf and agent._scheduled("clip_range_vf", "constant")
        self.clips.copy_(torch.tensor([1 - clip, 1 + clip, value_clip or 0.0]))
        with np.errstate(all="ignore"):
            for stats in steps:
                agent._record(self.update_names, stats)
                agent.updates += 1
                if settings.target_kl and stats[2] > 1.5 * settings.target_kl:
                    break
        is_valid = agent._tensor(valid)
        values = old.values[is_valid]
        explained = explained_variance(values, values + advantages[is_valid])
        agent._record(self.rollout_names, torch.stack([old.entropies[is_valid].mean(), explained]))

    def minimise(
        self, rows: Tensor, tokens: Tensor, targets: Tensor, features: Tensor | None = None
    ) -> Sequence[Tensor]:
        """Take one step on the clipped surrogate, the value loss and the entropy bonus."""
        settings = self.agent.settings
        actions = self.network.actions
        old_log_probs, advantages, returns, old_values = targets
        lowest, highest, value_clip = self.clips
        outputs, values = self.network.forward(rows, features)
        log_ratio = actions.log_prob(outputs, tokens) - old_log_probs
        if settings.normalize_advantage:
            advantages = standardised(advantages)
        losses, clipped = clipped_surrogate(log_ratio.exp(), advantages, lowest, highest)
        policy_loss = losses.mean()
        if settings.clip_range_vf:
            values = old_values + (values - old_values).clamp(-value_clip, value_clip)
        value_loss = functional.mse_loss(values, returns)
        loss = policy_loss.add(value_loss, alpha=settings.vf_coef)
        if settings.ent_coef:
            loss = loss.sub(actions.entropy(outputs).mean(), alpha=settings.ent_coef)
        norm = self.optimiser.minimise(loss)
        with torch.no_grad():
            approx_kl = (log_ratio.expm1() - log_ratio).mean()
            clip_fraction = clipped.mean(dtype=torch.float32)
            return [torch.stack([policy_loss, value_loss, approx_kl, clip_fraction, norm])]

    def _minibatches(self, valid: Array) -> Iterator[Array]:
        settings = self.agent.settings
        indices = np.flatnonzero(valid)
        # A step that only resets is not valid. Valid ones are repeated, so that minibatches keep one shape.
        count = valid.size if 2 * len(indices) > valid.size else len(indices)
        for _ in range(settings.n_epochs):
            order = np.resize(self.agent._rng.permutation(indices), count)
            yield from (order[at : at + settings.batch_size] for at in range(0, count, settings.batch_size))

    def _steps(self, rows: Tensor, tokens: Tensor, targets: Tensor, valid: Array) -> Iterator[Figures]:
        for own in map(self.agent._tensor, self._minibatches(valid)):
            yield self.gradient_step(
                rows.index_select(0, own), tokens.index_select(0, own), targets.index_select(1, own)
            )[0]

    def _manual_steps(self, rows: Tensor, tokens: Tensor, targets: Tensor, valid: Array) -> Iterator[Figures]:
        assert self.manual is not None
        settings = self.agent.settings
        inputs, masks = self._inputs_and_masks(rows.numpy())
        played = tokens.numpy()
        wanted = targets.numpy()
        _, highest, value_clip = self.clips.tolist()
        for own in self._minibatches(valid):
            stats = self.manual.differentiate_ppo_loss(
                inputs.take(own, 0),
                masks.take(own, 0) if masks.size else masks,
                played.take(own, 0),
                wanted.take(own, 1),
                clip=highest - 1,
                value_clip=value_clip if settings.clip_range_vf else None,
                normalize_advantage=settings.normalize_advantage,
                vf_coef=settings.vf_coef,
                ent_coef=settings.ent_coef,
            )
            yield (*stats, self.optimiser.step())

    def _inputs_and_masks(self, rows: Array) -> tuple[Array, Array]:
        inputs = self.agent._inputs.on_arrays(rows)
        if context := self.network.context:
            inputs = np.concatenate([inputs, rows[:, -context:]], axis=1)
        return inputs, rows[:, self.network.mask or slice(0)]

    def _on_arrays(self) -> ManualActorCritic | None:
        network = self.network
        space = network.actions.space
        is_simple = network.trunk is None and network.memory is None
        if network.actor is None or not is_simple or not isinstance(space, spaces.Discrete | spaces.Box):
            return None
        head: CategoricalHead | NormalHead = CategoricalHead()
        if network.log_std is not None:
            log_std = network.log_std.detach().numpy(), self.optimiser.gradient_of(network.log_std)
            head = NormalHead(
                log_std, None if network.rescaled else network.unit.numpy(), network.origin.numpy()
            )
        elif isinstance(space, spaces.Box):
            head = NormalHead(None, None, None)
        (actor,) = network.actor.on_arrays(self.optimiser)
        (critic,) = network.critic.on_arrays(self.optimiser)
        return ManualActorCritic(actor, critic, head)
