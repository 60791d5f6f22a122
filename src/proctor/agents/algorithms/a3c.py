"""Asynchronous advantage actor-critic (Mnih et al., arXiv 1602.01783).

Each worker process copies the shared weights, plays a few steps, and applies its gradient to the shared
weights and Adam moments without a lock. The order of those updates varies, so runs are not repeatable.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from proctor.agents.agent import Agent
from proctor.agents.algorithms.a3c_workers import WorkerGroup
from proctor.agents.algorithms.on_policy import ActorCritic, OnPolicySettings, RolloutBuffer, evaluate_actions
from proctor.agents.envs.make import EnvSource
from proctor.agents.envs.observation_encoder import Array
from proctor.core.errors import InputError
from proctor.core.nets.device import one_blas_thread
from proctor.core.splits import digest
from proctor.ops.returns import explained_variance, generalised_advantages

_FIGURES = ("policy_loss", "value_loss", "entropy", "explained_variance", "grad_norm")
_STEPS_BETWEEN_REPORTS = 500


class A3CSettings(OnPolicySettings):
    n_workers: int = Field(default=2, ge=1, le=256)
    n_envs: int = Field(default=8, ge=1, le=4096)
    """In each worker."""
    n_steps: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-3
    reward_scale: PositiveFloat = 1.0
    """Multiplies rewards. The critic learns best where returns are of the order of one."""
    normalize_observations: Literal[False] = False
    """Each worker would have statistics of its own."""


@dataclass(frozen=True)
class _Shared:
    """In shared memory. Each worker counts its steps in a place of its own."""

    weights: Tensor
    moments: dict[str, Tensor]
    steps: Tensor


class A3C(Agent[A3CSettings]):
    name = "a3c"
    schema = A3CSettings

    def __init__(self, env: Any, *, device: str | torch.device = "cpu", **options: Any) -> None:
        if str(device) not in ("auto", "cpu"):
            raise InputError("A3C's workers share weights in main memory; use device='cpu', or PPO on a GPU")
        super().__init__(env, device="cpu", **options)
        if self._source.count not in (None, 1):
            raise InputError("A3C's workers each make their own environments; pass an id or a factory")

    def _build(self) -> None:
        mask = self._observations.mask if self._observations.mask_size else None
        policy = ActorCritic(
            self._inputs, self._encoder(), self._actions, mask, self.settings, own_logits=True
        )
        self._policy = self._add("policy", policy)
        self._adam = self._optimiser("policy", self._policy, eps=1e-5)

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        tokens: Tensor = self._policy.choose(rows, rng)
        return tokens

    @contextmanager
    def _learning(self) -> Iterator[None]:
        counts = torch.zeros(self.settings.n_workers + 1, dtype=torch.int64)
        counts[-1] = self.steps
        moments = {name: moment.clone().share_memory_() for name, moment in self._adam.state.items()}  # type: ignore[no-untyped-call]
        self._shared = _Shared(self._adam.weights.clone().share_memory_(), moments, counts.share_memory_())  # type: ignore[no-untyped-call]
        work = partial(_work, self._source, self.settings, self._network, self.seed, self._goal)
        with closing(WorkerGroup(work, self._shared, self.settings.n_workers)) as self._workers:
            yield

    def _train_iteration(self) -> None:
        """Hear from the workers, and take a copy of what they have learned."""
        heard = False
        # At the goal, wait for each worker's last update.
        while not heard or (self._workers.running and self._shared.steps.sum() >= self._goal):
            heard = True
            for finished, updates, figures in self._workers.reports():
                self._count_episodes(finished)
                self.updates += updates
                self._figures |= figures
        self.steps = int(self._shared.steps.sum())
        self._adam.weights.copy_(self._shared.weights)
        for name, moment in self._adam.state.items():
            moment.copy_(self._shared.moments[name])
        self._figures["worker_restarts"] = float(self._workers.restarts)

    def _gradient(self, rollout: RolloutBuffer) -> tuple[Tensor, list[Tensor]]:
        """In a worker: play one short rollout, and differentiate its loss."""
        settings = self.settings
        policy = self._policy
        with self._acting():
            rollout.collect(
                self._environments,
                lambda step, rows: policy.choose(torch.from_numpy(rows), self._rng).numpy(),
            )
        rows, tokens, terminated, ended, places, tails = map(torch.from_numpy, rollout.arrays())
        rewards = torch.from_numpy(rollout.rewards * settings.reward_scale)
        valid = torch.from_numpy(rollout.valid)
        seen = evaluate_actions(policy, rows, tokens, places, tails)
        with torch.no_grad():
            advantages = generalised_advantages(
                rewards, seen.values, seen.next_values, terminated, ended, settings.gamma, settings.gae_lambda
            )[valid]
        values = seen.values[valid]
        returns = advantages + values.detach()
        policy_loss = -(advantages * seen.log_probs[valid]).mean()
        value_loss = functional.mse_loss(values, returns)
        entropy = seen.entropies[valid].mean()
        gradient = self._adam.differentiate(
            policy_loss + settings.vf_coef * value_loss - settings.ent_coef * entropy
        )
        return gradient, [policy_loss, value_loss, entropy, explained_variance(values.detach(), returns)]


def _work(
    source: EnvSource, settings: A3CSettings, network: Any, seed: int, goal: int, shared: _Shared, index: int
) -> Iterator[tuple[list[tuple[float, int]], int, dict[str, float]]]:
    """A worker's life. It yields the episodes, updates and figures since its last report."""
    torch.set_num_threads(1)
    counts = shared.steps.numpy()
    reported = 0
    own = A3C(
        source, seed=digest(seed, index, counts.sum()), network=network, preset=False, **settings.model_dump()
    )
    own._adam.state = shared.moments
    rollout = RolloutBuffer(settings.n_steps, settings.n_envs, own._observations, own._actions.tokens)
    with closing(own), one_blas_thread():
        environments = own._environments
        while counts.sum() < goal:
            own.steps = environments.steps = int(counts.sum())
            own._follow_schedule()
            own._adam.weights.copy_(shared.weights)
            gradient, figures = own._gradient(rollout)
            counts[index] += rollout.valid.size
            if not rollout.valid.any():
                continue
            norm = own._adam.apply(gradient, shared.weights)
            own._record(_FIGURES, torch.stack([*figures, norm]).detach())
            own.updates += 1
            if (
                own.updates - reported
            ) * rollout.valid.size >= _STEPS_BETWEEN_REPORTS or counts.sum() >= goal:
                finished = list(environments.finished)
                own._flush_metrics()
                yield finished, own.updates - reported, own._figures
                reported = own.updates
