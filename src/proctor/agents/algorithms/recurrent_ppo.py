"""PPO with an LSTM, for environments in which one observation does not tell the state.

The actor and the critic read the present features and the LSTM's output. A rollout is cut into sequences that
never cross a reset, so torch's fused LSTM can run a whole minibatch in one call. Each sequence starts from
the memory that the agent had when it played that step.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from proctor.agents.algorithms.on_policy import ActorCritic, RolloutValues
from proctor.agents.algorithms.ppo import ClippedPolicyAgent
from proctor.agents.algorithms.ppo_updater import PPOSettings, PPOUpdater
from proctor.agents.algorithms.rollout_buffer import Rollout
from proctor.agents.envs.observation_encoder import Array
from proctor.core.errors import InputError
from proctor.ops.returns import generalised_advantages


class RecurrentPPOSettings(PPOSettings):
    lstm_hidden_size: PositiveInt = 64
    """The number of units in the LSTM."""
    sequence_length: PositiveInt = 32
    """The most steps that a gradient goes back through. The memory itself lasts the whole episode."""
    n_epochs: PositiveInt = 6
    learning_rate: PositiveFloat = 2e-3
    net_arch: tuple[PositiveInt, ...] = (64,)


class Memory(nn.Module):
    """Adds an LSTM's output to features. Its state is one row: the output, and then the cell."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(inputs, size)
        self.lstm = nn.LSTM(size, size, batch_first=True)
        # However few the inputs, each unit starts with a signal of about 1.
        nn.init.orthogonal_(self.embedding.weight, max(1, size / inputs) ** 0.5)
        nn.init.zeros_(self.embedding.bias)
        for name, parameter in self.lstm.named_parameters():
            (nn.init.orthogonal_ if "weight" in name else nn.init.zeros_)(parameter)
        # With the forget gate open at first, a cue lasts long enough for a gradient to find it.
        nn.init.ones_(self.lstm.get_parameter("bias_ih_l0")[size : 2 * size])
        self.size = size

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Read one step. [batch, inputs], [batch, 2 × size] -> the features and the state, both of that
        size."""
        lstm: Any = self.lstm
        embedded = self.embedding(features).relu()
        output, cell = state.chunk(2, dim=1)
        gates = torch.addmm(lstm.bias_ih_l0 + lstm.bias_hh_l0, embedded, lstm.weight_ih_l0.T)
        gates = gates.addmm(output, lstm.weight_hh_l0.T)
        admit, keep, _, show = gates.sigmoid().chunk(4, dim=1)
        cell = keep * cell + admit * gates[:, 2 * self.size : 3 * self.size].tanh()
        output = show * cell.tanh()
        return torch.cat([embedded, output], dim=1), torch.cat([output, cell], dim=1)

    def forward(self, features: Tensor, state: Tensor, real: Tensor) -> Tensor:
        """Read sequences, whose steps lie end to end in `features` and fill the `real` places of a grid."""
        embedded = self.embedding(features).relu()
        places = real.flatten().nonzero()[:, 0]
        grid = embedded.new_zeros(real.numel(), self.size).index_copy(0, places, embedded)
        start = tuple(half.contiguous() for half in state.unsqueeze(0).chunk(2, dim=2))
        outputs, _ = self.lstm(grid.view(*real.shape, -1), start)
        return torch.cat([embedded, outputs.flatten(0, 1).index_select(0, places)], dim=1)


class RecurrentPPO(ClippedPolicyAgent[RecurrentPPOSettings]):
    """PPO with a memory. Pass `predict` its last state, or call `reset_memory` before an episode of `act`."""

    name = "recurrent-ppo"
    schema = RecurrentPPOSettings
    _has_logits = False

    def _build(self) -> None:
        super()._build()
        settings = self.settings
        if self._actions.layout.choice:
            raise InputError("RecurrentPPO does not choose among candidates; use PPO")
        encoder = self._encoder()
        mask = self._observations.mask if self._observations.mask_size else None
        memory = Memory(encoder.size, settings.lstm_hidden_size)
        policy = ActorCritic(
            self._inputs, encoder, self._actions, mask, settings, memory=(memory, 2 * memory.size)
        )
        self._policy: ActorCritic = self._add("policy", policy)
        self._lstm = memory
        self._updater = PPOUpdater(self, "policy", policy)
        self._running = self._blank_memory(settings.n_envs)
        """The memory of each training episode."""

    def _blank_memory(self, count: int) -> Array:
        return np.zeros((count, 2 * self.settings.lstm_hidden_size), np.float32)

    def _step(self, rows: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self._lstm.step(self._policy.features(rows), state)

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        features, state = self._step(rows, self._tensor(memory))
        memory[:] = state.cpu().numpy()
        return self._policy.choose(rows, rng, features)

    def _greedy(self, rows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        features, state = self._step(rows, memory)
        return self._policy.choose(rows, None, features), state

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        raise InputError("RecurrentPPO cannot be cloned from single steps; remove the recipe's cloning")

    def _train_iteration(self) -> None:
        self._update(self._collect())

    def _collect(self) -> Rollout:
        buffer = self._buffer
        environments = self._environments
        self._follow_schedule()
        sample = self._actions.sampler(self._actions.noise(self._rng, *buffer.rewards.shape).to(self.device))
        self._before = np.empty((len(buffer.rows), *self._running.shape), np.float32)
        self._after = np.empty_like(self._before)
        features = []

        def choose(step: int, rows: Array) -> Array:
            self._before[step] = self._carried(step - 1) if step else self._running
            seen = self._tensor(rows)
            own, state = self._step(seen, self._tensor(self._before[step]))
            self._after[step] = state.cpu().numpy()
            features.append(own)
            return sample(step, self._policy.policy(seen, own))

        with self._acting():
            rollout = buffer.collect(environments, choose)
        self._features = torch.cat(features)
        self._running = self._carried(-1)
        self.steps = environments.steps
        return rollout

    def _carried(self, step: int) -> Array:
        """Return the memory that a step of the rollout hands on, which is blank where its episode is over."""
        carried: Array = self._after[step] * (self._buffer.valid[step] & ~self._buffer.ended[step])[:, None]
        return carried

    def _update(self, rollout: Rollout) -> None:
        settings = self.settings
        rows, tokens, _, terminated, ended, _, needs_bootstrap, final_rows = map(self._tensor, rollout[:8])
        rows = rows.flatten(0, 1)
        tokens = tokens.flatten(0, 1)
        with self._acting():
            outputs, values = self._policy.forward(rows, self._features)
            final_features, _ = self._step(final_rows, self._tensor(self._after[rollout.needs_bootstrap]))
            values = values.view_as(ended)
            old = RolloutValues(
                self._actions.log_prob(outputs, tokens).view_as(ended),
                self._actions.entropy(outputs).view_as(ended),
                values,
                values.roll(-1, 0).masked_scatter(
                    needs_bootstrap, self._policy.forward(final_rows, final_features)[1]
                ),
            )
        advantages = generalised_advantages(
            self._scaled_rewards(rollout),
            old.values,
            old.next_values,
            terminated,
            ended,
            settings.gamma,
            settings.gae_lambda,
        )
        targets = self._updater.targets(old, advantages)
        starts = self._tensor(self._before).flatten(0, 1)
        sequences = _sequences(rollout, min(settings.sequence_length, settings.batch_size))

        def step(places: Array) -> Tensor:
            real = places >= 0
            own = self._tensor(places[real])
            features = self._lstm(
                self._policy.features(rows[own]), starts[self._tensor(places[:, 0])], self._tensor(real)
            )
            return self._updater.minimise(rows[own], tokens[own], targets[:, own], features)[0]

        batches = (each for _ in range(settings.n_epochs) for each in self._minibatches(sequences))
        self._updater.run(map(step, batches), old, advantages, rollout.valid)
        self._inputs.update(self._tensor(rollout.rows[rollout.valid]))

    def _minibatches(self, sequences: Array) -> list[Array]:
        """Deal the sequences into minibatches of about `batch_size` steps, each as long as its longest."""
        count = min(len(sequences), max(1, round((sequences >= 0).sum() / self.settings.batch_size)))
        dealt = np.array_split(self._rng.permutation(sequences), count) if count else []
        return [each[:, : (each >= 0).sum(axis=1).max()] for each in dealt]

    def _forget_episodes(self) -> None:
        self._running = self._blank_memory(self.settings.n_envs)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"memory": self._running}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._running = state["memory"]


def _sequences(rollout: Rollout, longest: int) -> Array:
    """Return runs of one episode's steps, as [sequences, longest] places in the flat rollout, padded with
    −1."""
    steps, envs = rollout.valid.shape
    found = []
    for env in range(envs):
        places = np.arange(steps) * envs + env
        for episode in np.split(places, np.flatnonzero(rollout.ended[:, env]) + 1):
            played = episode[rollout.valid.take(episode)]
            found += [played[start : start + longest] for start in range(0, len(played), longest)]
    sequences = np.full((len(found), longest), -1)
    for row, places in zip(sequences, found, strict=True):
        row[: len(places)] = places
    return sequences
