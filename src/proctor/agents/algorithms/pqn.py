"""The parallelised Q-network (Gallici et al., arXiv 2407.04811).

It is Q-learning with neither a replay buffer nor a target network. Layer normalisation keeps it stable, and
each iteration fits the λ-returns of one rollout of many environments.
"""

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from proctor.agents.algorithms.q_network import STATS, QAgent, QSettings
from proctor.agents.algorithms.rollout_buffer import Rollout, RolloutBuffer
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.nets.normalisers import RewardScaler
from proctor.agents.settings import Share
from proctor.ops.returns import generalised_advantages


class PQNSettings(QSettings):
    n_envs: int = Field(default=16, ge=1, le=4096)
    rollout_size: PositiveInt = 512
    """The steps in a rollout, of all the environments together."""
    batch_size: PositiveInt = 64
    n_epochs: PositiveInt = 4
    learning_rate: PositiveFloat = 1e-3
    q_lambda: Share = 0.65
    """How far a target follows the rollout's own rewards before it trusts the network."""
    exploration_fraction: PositiveFloat = 0.2
    """The share of `schedule_steps` over which ε falls."""
    layer_norm: bool = True
    normalize_observations: bool = True
    normalize_rewards: bool = True


class PQN(QAgent[PQNSettings]):
    name = "pqn"
    schema = PQNSettings

    def _build(self) -> None:
        settings = self.settings
        steps = max(1, settings.rollout_size // settings.n_envs)
        self._buffer = RolloutBuffer(steps, settings.n_envs, self._observations, self._actions.tokens)
        self._scaler = self._add("rewards", RewardScaler(settings.n_envs, settings.gamma))
        self._build_q()
        self._gradient_step = self._as_cuda_graph(self._minimise_td_loss)

    def _train_iteration(self) -> None:
        settings = self.settings
        environments = self._environments
        self._follow_schedule()
        epsilon = self._epsilon
        rollout = self._buffer.collect(
            environments, lambda _, rows: self._epsilon_greedy(rows, epsilon, self._rng)
        )
        self.steps = environments.steps
        rows = rollout.rows[rollout.valid]
        tokens = rollout.tokens[rollout.valid]
        self._inputs.update(self._tensor(rows))
        with np.errstate(all="ignore"):
            targets = self._lambda_returns(rollout)[rollout.valid]
            for _ in range(settings.n_epochs if len(rows) else 0):
                # Steps are repeated in place of those that only reset, so that minibatches keep one shape.
                order = np.resize(self._rng.permutation(len(rows)), rollout.valid.size)
                for start in range(0, len(order), settings.batch_size):
                    own = order[start : start + settings.batch_size]
                    self.updates += 1
                    if self._is_manual:
                        self._minimise_manually(rows[own], tokens[own], targets[own], None)
                    else:
                        self._record(STATS, self._gradient_step(rows[own], tokens[own], targets[own])[0])

    def _lambda_returns(self, rollout: Rollout) -> Array:
        """Return Peng's Q(λ) targets, which are GAE's returns when a state's value is its best action's."""
        rows = np.concatenate([rollout.rows.reshape(rollout.valid.size, -1), rollout.final_rows])
        # A final observation may allow no action.
        best = torch.from_numpy(self._q_values(rows).max(axis=1)).nan_to_num(torch.nan, torch.inf, 0.0)
        values = best[: rollout.valid.size].view(rollout.valid.shape)
        needs_bootstrap = torch.from_numpy(rollout.needs_bootstrap)
        rewards = torch.from_numpy(rollout.rewards)
        if self.settings.normalize_rewards:
            rewards = self._scaler(rollout.rewards, rollout.ended, rollout.valid).cpu()
        advantages = generalised_advantages(
            rewards,
            values,
            values.roll(-1, 0).masked_scatter(needs_bootstrap, best[rollout.valid.size :]),
            torch.from_numpy(rollout.terminated),
            torch.from_numpy(rollout.ended),
            self.settings.gamma,
            self.settings.q_lambda,
        )
        return (advantages + values).numpy()
