"""What DQN and PQN share: a Q-network of a discrete action, ε-greedy acting, and the TD loss."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.agent import Agent
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.q_learning import ManualQ
from proctor.agents.nets.encoders import Encoder
from proctor.agents.nets.mlp import Mlp
from proctor.agents.nets.task_encoder import TaskEncoder
from proctor.agents.settings import AgentSettings, Precision, Share

STATS = ("loss", "q_value", "grad_norm")


class QSettings(AgentSettings):
    max_grad_norm: PositiveFloat | None = 10.0
    exploration_initial_eps: Share = 1.0
    exploration_final_eps: Share = 0.05
    exploration_fraction: PositiveFloat = 0.1
    """The share of `schedule_steps` over which ε falls."""
    loss: Literal["huber", "mse"] = "mse"
    """The loss on the TD error. Huber's bounds each error's pull, so it learns slowly from rare ones."""
    dueling: bool = False
    layer_norm: bool = False
    """Whether the hidden layers of the Q-networks are normalised."""


class QNetwork(nn.Module):
    """Gives Q-values. On a task, they are the logits of the task's network plus a learned state value."""

    def __init__(self, encoder: Encoder | TaskEncoder, actions: int, settings: QSettings) -> None:
        super().__init__()
        self.encoder = encoder
        self.dueling = settings.dueling
        self.policy_logits = encoder.logits if isinstance(encoder, TaskEncoder) else 0
        outputs = 1 if self.policy_logits else actions + self.dueling
        self.layers = Mlp(
            [encoder.size - self.policy_logits, *settings.net_arch, outputs],
            settings.activation,
            layer_norm=settings.layer_norm,
        )

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.encoder(inputs)
        if self.policy_logits:
            return features[:, : self.policy_logits] + self.layers(features[:, self.policy_logits :])
        outputs = self.layers(features)
        if not self.dueling:
            return outputs
        value = outputs[:, :1]
        advantages = outputs[:, 1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))

    __call__ = forward


Config = TypeVar("Config", bound=QSettings)


class QAgent(Agent[Config], Generic[Config]):
    """An agent that acts ε-greedily on a Q-network."""

    def _build_q(self, precision: Precision = "float32") -> None:
        self._q = self._add("q", QNetwork(self._encoder(logits=True), self._actions.outputs, self.settings))
        self._q_optimiser = self._optimiser("q", self._q)
        self._is_manual = self._suits_manual_gradients(self._q.encoder)
        if self._is_manual:
            (layers,) = self._q.layers.on_arrays(self._q_optimiser, precision)
            self._manual_q = ManualQ(layers, dueling=self.settings.dueling)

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

    def _allowed_in_place(self, values: Array, rows: Array) -> Array:
        if self._observations.mask_size:
            values[rows[:, self._observations.mask] == 0] = -np.inf
        return values

    def _q_values(self, rows: Array) -> Array:
        """Return each action's value, or minus infinity for a masked one."""
        if self._is_manual:
            return self._allowed_in_place(self._manual_q(self._inputs.on_arrays(rows)), rows)
        with self._acting():
            return self._action_scores(self._tensor(rows)).cpu().numpy()

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        if rng is None:
            return self._action_scores(rows).argmax(dim=1, keepdim=True).float()
        return torch.from_numpy(self._epsilon_greedy(rows.cpu().numpy(), self._epsilon, rng))

    def _epsilon_greedy(self, rows: Array, epsilon: float, rng: np.random.Generator) -> Array:
        draws = [rng.random()] if len(rows) == 1 else rng.random(len(rows)).tolist()
        if max(draws) < epsilon:
            tokens = np.empty((len(rows), 1), np.intp)
        else:
            tokens = self._q_values(rows).argmax(1)[:, None]
        for index, draw in enumerate(draws):
            if draw < epsilon:
                mask = rows[index, self._observations.mask]
                allowed = mask.nonzero()[0] if len(mask) else range(self._actions.outputs)
                tokens[index] = allowed[int(rng.random() * len(allowed))]
        return tokens

    def _minimise_td_loss(
        self, rows: Tensor, tokens: Tensor, targets: Tensor, weights: Tensor | None = None
    ) -> Sequence[Tensor]:
        """Take one step towards the targets, and return the update's figures and the TD errors."""
        values = self._q(self._inputs(rows)).gather(1, tokens.long()).squeeze(1)
        loss_fn: Any = functional.mse_loss if self.settings.loss == "mse" else functional.smooth_l1_loss
        if weights is None:
            loss = loss_fn(values, targets)
        else:
            loss = (weights * loss_fn(values, targets, reduction="none")).mean()
        norm = self._q_optimiser.minimise(loss)
        values = values.detach()
        return torch.stack([loss.detach(), values.mean(), norm]), values - targets

    def _minimise_manually(self, rows: Array, tokens: Array, targets: Array, weights: Array | None) -> Array:
        """Take the same step on arrays, record its figures, and return the TD errors."""
        loss, value, errors = self._manual_q.differentiate(
            self._inputs.on_arrays(rows),
            tokens[:, 0].astype(np.intp),
            targets,
            weights,
            huber=self.settings.loss == "huber",
        )
        self._record(STATS, (loss, value, self._q_optimiser.step()))
        return errors

    def _action_scores(self, rows: Tensor) -> Tensor:
        return self._allowed(self._q(self._inputs(rows)), rows)

    def _probabilities(self, scores: Tensor) -> Array:
        allowed = scores.isfinite().numpy()
        shares: Array = self._epsilon * allowed / allowed.sum(axis=1, keepdims=True)
        shares[np.arange(len(shares)), scores.argmax(dim=1).numpy()] += 1 - self._epsilon
        return shares

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        return -functional.cross_entropy(self._action_scores(rows), tokens[:, 0].long(), reduction="none")
