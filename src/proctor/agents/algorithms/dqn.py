"""Deep Q-learning (arXiv 1312.5602), with double targets (1509.06461) and dueling heads (1511.06581).

Each iteration collects ε-greedy steps, samples a batch from the replay buffer, and moves its values towards
bootstrapped targets.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.algorithms.off_policy import OffPolicy, OffPolicySettings
from proctor.agents.algorithms.replay_buffer import Priorities
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.nets.encoders import Encoder
from proctor.agents.nets.flat_adam import Target
from proctor.agents.nets.mlp import Mlp
from proctor.agents.nets.task_encoder import TaskEncoder
from proctor.agents.settings import Share
from proctor.ops.returns import bootstrapped

_STATS = ("loss", "q_value", "grad_norm")


class DQNSettings(OffPolicySettings):
    learning_rate: PositiveFloat = 5e-4
    batch_size: PositiveInt = 64
    train_freq: PositiveInt = 4
    max_grad_norm: PositiveFloat | None = 10.0
    tau: Share = 1.0
    target_update_interval: PositiveInt = 500
    """The number of environment steps between updates of the target network."""
    exploration_initial_eps: Share = 1.0
    exploration_final_eps: Share = 0.05
    exploration_fraction: PositiveFloat = 0.1
    """The share of `schedule_steps` over which ε falls."""
    loss: Literal["huber", "mse"] = "mse"
    """The loss on the TD error. Huber's bounds each error's pull, so it learns slowly from rare ones."""
    double: bool = True
    dueling: bool = False
    prioritized_replay: bool = False
    prioritized_replay_alpha: Share = 0.6
    prioritized_replay_beta: Share = 0.4
    """The importance weights' exponent at first. It rises to 1 over `schedule_steps`."""


class QNetwork(nn.Module):
    """Gives Q-values. On a task, they are the logits of the task's network plus a learned state value."""

    def __init__(self, encoder: Encoder | TaskEncoder, actions: int, settings: DQNSettings) -> None:
        super().__init__()
        self.encoder = encoder
        self.dueling = settings.dueling
        self.policy_logits = encoder.logits if isinstance(encoder, TaskEncoder) else 0
        outputs = 1 if self.policy_logits else actions + self.dueling
        self.layers = Mlp(
            [encoder.size - self.policy_logits, *settings.net_arch, outputs], settings.activation
        )
        # Looking up a child module is slow, and this is done at every step.
        self._encode = encoder.forward
        self._layers = self.layers.forward

    def forward(self, inputs: Tensor) -> Tensor:
        features = self._encode(inputs)
        if self.policy_logits:
            return features[:, : self.policy_logits] + self._layers(features[:, self.policy_logits :])
        outputs = self._layers(features)
        if not self.dueling:
            return outputs
        value = outputs[:, :1]
        advantages = outputs[:, 1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))

    __call__ = forward


class DQN(OffPolicy[DQNSettings]):
    name = "dqn"
    schema = DQNSettings

    def _build(self) -> None:
        super()._build()
        self._q = self._add("q", QNetwork(self._encoder(logits=True), self._actions.outputs, self.settings))
        self._q_optimiser = self._optimiser("q", self._q)
        self._target = self._add("target", Target(self._q, self._q_optimiser))
        self._priorities = Priorities(self._replay.capacity) if self.settings.prioritized_replay else None
        self._gradient_step = self._as_cuda_graph(self._update)

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"exploration_rate": self._epsilon}

    @property
    def _epsilon(self) -> float:
        settings = self.settings
        progress = min(1.0, self.steps / (settings.exploration_fraction * settings.schedule_steps))
        return settings.exploration_initial_eps + progress * (
            settings.exploration_final_eps - settings.exploration_initial_eps
        )

    def _allowed(self, values: Tensor, rows: Tensor) -> Tensor:
        if not self._observations.mask_size:
            return values
        return values.masked_fill(rows[:, self._observations.mask] == 0, -torch.inf)

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        epsilon = 0.0 if rng is None else self._epsilon
        return torch.from_numpy(self._epsilon_greedy(rows.cpu().numpy(), epsilon, rng or self._acting_rng))

    def _train_iteration(self) -> None:
        for collected in self._collect_rounds():
            for _ in self._gradient_steps(collected):
                self._update_from_replay()

    def _explore(self, rows: Array) -> Array:
        return self._epsilon_greedy(
            rows, 1.0 if self.steps < self.settings.learning_starts else self._epsilon, self._rng
        )

    def _epsilon_greedy(self, rows: Array, epsilon: float, rng: np.random.Generator) -> Array:
        at_random = [index for index, draw in enumerate(rng.random(len(rows)).tolist()) if draw < epsilon]
        tokens = np.empty((len(rows), 1), np.float32)
        if len(at_random) < len(rows):
            seen = self._tensor(rows)
            tokens[:, 0] = self._allowed(self._q(self._inputs(seen)), seen).cpu().numpy().argmax(axis=1)
        for index in at_random:
            mask = rows[index, self._observations.mask]
            allowed = mask.nonzero()[0] if len(mask) else range(self._actions.outputs)
            tokens[index] = allowed[int(rng.random() * len(allowed))]
        return tokens

    def _after_env_step(self, indices: Sequence[int]) -> None:
        if self._priorities is not None and indices:
            self._priorities.set(np.array(indices), self._priorities.highest)
        if self.steps % self.settings.target_update_interval < self.settings.n_envs:
            self._target.polyak_update(self.settings.tau)

    def _update_from_replay(self) -> None:
        settings = self.settings
        if self._priorities is None:
            stats, _ = self._gradient_step(*self._sample_batch())
            self._record(_STATS, stats)
            return
        beta = 1 - (1 - settings.prioritized_replay_beta) * settings.remaining("linear", self.steps)
        indices, weights = self._priorities.draw(self._rng, settings.batch_size, beta)
        stats, errors = self._gradient_step(*self._sample_batch(indices), torch.from_numpy(weights))
        self._record(_STATS, stats)
        self._priorities.set(
            indices, (np.abs(errors.cpu().numpy()) + 1e-6) ** settings.prioritized_replay_alpha
        )

    def _update(
        self,
        rows: Tensor,
        tokens: Tensor,
        rewards: Tensor,
        discounts: Tensor,
        next_rows: Tensor,
        weights: Tensor | None = None,
    ) -> Sequence[Tensor]:
        double = self.settings.double
        with torch.no_grad():
            next_inputs = self._inputs(next_rows)
            next_values = self._target.network(next_inputs)
            best, choices = self._allowed(self._q(next_inputs) if double else next_values, next_rows).max(
                dim=1
            )
            best = next_values.gather(1, choices.unsqueeze(1)).squeeze(1) if double else best
            targets = bootstrapped(rewards, discounts, best)
        values = self._q(self._inputs(rows)).gather(1, tokens.long()).squeeze(1)
        loss_fn: Any = functional.mse_loss if self.settings.loss == "mse" else functional.smooth_l1_loss
        if weights is None:
            loss = loss_fn(values, targets)
        else:
            loss = (weights * loss_fn(values, targets, reduction="none")).mean()
        norm = self._q_optimiser.minimise(loss)
        values = values.detach()
        return torch.stack([loss.detach(), values.mean(), norm]), values - targets

    def _action_scores(self, rows: Tensor) -> Tensor:
        return self._allowed(self._q(self._inputs(rows)), rows)

    def _probabilities(self, scores: Tensor) -> Array:
        allowed = scores.isfinite().numpy()
        shares: Array = self._epsilon * allowed / allowed.sum()
        shares[int(scores.argmax())] += 1 - self._epsilon
        return shares

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        return -functional.cross_entropy(self._action_scores(rows), tokens[:, 0].long(), reduction="none")

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"priorities": self._priorities and dict(vars(self._priorities))}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if self._priorities is not None:
            saved = state["priorities"]
            self._priorities.values = saved["values"]
            self._priorities.sums = saved["sums"]
            self._priorities.highest = saved["highest"]
