"""Deep Q-learning (arXiv 1312.5602), with double targets (1509.06461) and dueling heads (1511.06581).

Each iteration collects ε-greedy steps, samples a batch from the replay buffer, and moves its values towards
bootstrapped targets.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from proctor.agents.algorithms.off_policy import OffPolicy, OffPolicySettings
from proctor.agents.algorithms.q_network import STATS, QAgent, QSettings
from proctor.agents.algorithms.replay_buffer import Priorities, Transitions
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.q_learning import ManualQ
from proctor.agents.nets.flat_adam import Target
from proctor.agents.settings import Share
from proctor.ops.returns import bootstrapped


class DQNSettings(QSettings, OffPolicySettings):
    learning_rate: PositiveFloat = 5e-4
    batch_size: PositiveInt = 64
    train_freq: PositiveInt = 4
    tau: Share = 1.0
    target_update_interval: PositiveInt = 500
    """The number of environment steps between updates of the target network."""
    double: bool = True
    prioritized_replay: bool = False
    prioritized_replay_alpha: Share = 0.6
    prioritized_replay_beta: Share = 0.4
    """The importance weights' exponent at first. It rises to 1 over `schedule_steps`."""


class DQN(QAgent[DQNSettings], OffPolicy[DQNSettings]):
    name = "dqn"
    schema = DQNSettings

    def _build(self) -> None:
        super()._build()
        settings = self.settings
        self._build_q(settings.precision)
        self._target = self._add("target", Target(self._q, self._q_optimiser))
        self._priorities = Priorities(self._replay.capacity) if settings.prioritized_replay else None
        self._gradient_step = self._as_cuda_graph(self._update)
        if self._is_manual:
            (layers,) = self._target.network.layers.on_arrays(None, settings.precision)
            self._manual_target = ManualQ(layers, dueling=settings.dueling)

    def _explore(self, rows: Array) -> Array:
        return self._epsilon_greedy(
            rows, 1.0 if self.steps < self.settings.learning_starts else self._epsilon, self._rng
        )

    def _after_env_step(self, indices: Sequence[int]) -> None:
        if self._priorities is not None and indices:
            self._priorities.set(np.array(indices), self._priorities.highest)
        if self.steps % self.settings.target_update_interval < self.settings.n_envs:
            self._target.polyak_update(self.settings.tau)

    def _update_from_replay(self) -> None:
        settings = self.settings
        indices = weights = None
        if self._priorities is not None:
            beta = 1 - (1 - settings.prioritized_replay_beta) * settings.remaining("linear", self.steps)
            indices, weights = self._priorities.draw(self._rng, settings.batch_size, beta)
        batch = self._sample_batch(indices)
        if self._is_manual:
            errors: Any = self._minimise_manually(
                batch.rows, batch.tokens, self._manual_targets(batch), weights
            )
        else:
            stats, errors = self._gradient_step(*batch, *([] if weights is None else [weights]))
            self._record(STATS, stats)
        if self._priorities is not None and indices is not None:
            sizes = np.abs(errors if self._is_manual else errors.cpu().numpy())
            self._priorities.set(indices, (sizes + 1e-6) ** settings.prioritized_replay_alpha)

    def _update(
        self,
        rows: Tensor,
        tokens: Tensor,
        rewards: Tensor,
        discounts: Tensor,
        next_rows: Tensor,
        weights: Tensor | None = None,
    ) -> Sequence[Tensor]:
        with torch.no_grad():
            next_inputs = self._inputs(next_rows)
            next_values = self._target.network(next_inputs)
            scores = self._q(next_inputs) if self.settings.double else next_values
            choices = self._allowed(scores, next_rows).argmax(dim=1, keepdim=True)
            targets = bootstrapped(rewards, discounts, next_values.gather(1, choices).squeeze(1))
        return self._minimise_td_loss(rows, tokens, targets, weights)

    def _manual_targets(self, batch: Transitions) -> Array:
        next_inputs = self._inputs.on_arrays(batch.next_rows)
        next_values = self._manual_target(next_inputs)
        scores = self._manual_q(next_inputs) if self.settings.double else next_values.copy()
        choices = self._allowed_in_place(scores, batch.next_rows).argmax(1)
        choices += np.arange(0, scores.size, scores.shape[1])
        targets: Array = batch.rewards + batch.discounts * next_values.take(choices)
        return targets

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"priorities": self._priorities and dict(vars(self._priorities))}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if self._priorities is None or not self._replay.added:
            return
        saved = state.get("priorities")
        if (
            saved
            and saved["side"] == self._priorities.side
            and self._replay.added == state["replay"]["added"]
        ):
            vars(self._priorities).update(saved)
        else:
            self._priorities.set(np.arange(len(self._replay)), 1.0)
