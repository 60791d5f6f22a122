"""Asynchronous advantage actor-critic (Mnih et al., arXiv 1602.01783).

Each worker process copies the shared weights, plays a few steps, and applies its gradient to the shared
weights and Adam moments without a lock. The order of those updates varies, so runs are not repeatable.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from proctor.agents.algorithms.a3c_workers import WorkerGroup
from proctor.agents.algorithms.on_policy import (
    ActorCriticAgent,
    OnPolicySettings,
    evaluate_actions,
)
from proctor.agents.algorithms.rollout_buffer import Rollout, RolloutBuffer
from proctor.agents.envs.make import EnvSource
from proctor.agents.envs.observation_encoder import Array
from proctor.core.episode import Group
from proctor.core.errors import InputError
from proctor.core.nets.device import one_blas_thread
from proctor.core.splits import digest
from proctor.ops.returns import explained_variance, generalised_advantages

_STATS = ("policy_loss", "value_loss", "entropy", "explained_variance", "grad_norm")
_STEPS_BETWEEN_REPORTS = 500


class A3CSettings(OnPolicySettings):
    n_workers: int = Field(default=2, ge=1, le=256)
    n_envs: int = Field(default=8, ge=1, le=4096)
    """The number of environments in each worker."""
    n_steps: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-3
    reward_scale: PositiveFloat = 1.0
    """A factor on the rewards. The critic learns best where returns are of the order of one."""
    normalize_observations: Literal[False] = False
    """This is always off, as each worker would have statistics of its own."""


@dataclass(frozen=True)
class _Shared:
    """What the workers share in memory. Each counts its steps in a place of its own."""

    weights: Tensor
    moments: dict[str, Tensor]
    steps: Tensor


class _Report(NamedTuple):
    """What a worker has done since its last report."""

    finished: list[tuple[float, int]]
    records: list[Group]
    updates: int
    stats: dict[str, float]


class A3C(ActorCriticAgent[A3CSettings]):
    name = "a3c"
    schema = A3CSettings

    def __init__(self, env: Any, *, device: str | torch.device = "cpu", **options: Any) -> None:
        if str(device) not in ("auto", "cpu"):
            raise InputError("A3C's workers share weights in main memory; use device='cpu', or PPO on a GPU")
        super().__init__(env, device="cpu", **options)
        if self._source.count not in (None, 1):
            raise InputError("A3C's workers each make their own environments; pass an id or a factory")

    def _build(self) -> None:
        self._build_policy(self.settings.n_steps * self.settings.n_envs)
        self._adam = self._optimiser("policy", self._policy, eps=1e-5)

    @contextmanager
    def _learning(self) -> Iterator[None]:
        counts = torch.zeros(self.settings.n_workers + 1, dtype=torch.int64)
        counts[-1] = self.steps
        moments = {name: moment.clone().share_memory_() for name, moment in self._adam.state.items()}  # type: ignore[no-untyped-call]
        self._shared = _Shared(self._adam.weights.clone().share_memory_(), moments, counts.share_memory_())  # type: ignore[no-untyped-call]
        work = partial(
            _work, self._source, self.settings, self._network, self.seed, self._goal, self._lr_scale
        )
        with closing(WorkerGroup(work, self._shared, self.settings.n_workers)) as self._workers:
            yield

    def _train_iteration(self) -> None:
        """Hear from the workers, and take a copy of what they have learned."""
        heard = False
        # At the goal, wait for each worker's last update.
        while not heard or (self._workers.running and self._shared.steps.sum() >= self._goal):
            heard = True
            for report in self._workers.reports():
                self._count_episodes(report.finished)
                self._records.extend(report.records)
                self.updates += report.updates
                self._figures |= report.stats
        self.steps = int(self._shared.steps.sum())
        self._adam.weights.copy_(self._shared.weights)
        for name, moment in self._adam.state.items():
            moment.copy_(self._shared.moments[name])
        self._figures["worker_restarts"] = float(self._workers.restarts)

    def _update(self, rollout: Rollout) -> None:
        self._apply(rollout, self._adam.weights)

    def _apply(self, rollout: Rollout, weights: Tensor) -> None:
        """Differentiate the rollout's loss at this agent's weights, and apply the gradient to `weights`."""
        settings = self.settings
        rows, tokens, rewards, terminated, ended, valid, needs_bootstrap, final_rows = map(
            torch.from_numpy, rollout[:8]
        )
        now = evaluate_actions(self._policy, rows, tokens, needs_bootstrap, final_rows)
        with torch.no_grad():
            advantages = generalised_advantages(
                rewards * settings.reward_scale,
                now.values,
                now.next_values,
                terminated,
                ended,
                settings.gamma,
                settings.gae_lambda,
            )[valid]
        values = now.values[valid]
        log_probs = now.log_probs[valid]
        returns = advantages + values.detach()
        if rollout.log_probs is not None:
            ratios = (log_probs.detach() - torch.from_numpy(rollout.log_probs)[valid]).exp()
            advantages = advantages * ratios.clamp(max=1).float()
        policy_loss = -(advantages * log_probs).mean()
        value_loss = functional.mse_loss(values, returns)
        entropy = now.entropies[valid].mean()
        gradient = self._adam.differentiate(
            policy_loss + settings.vf_coef * value_loss - settings.ent_coef * entropy
        )
        norm = self._adam.apply(gradient, weights)
        explained = explained_variance(values.detach(), returns)
        self._record(_STATS, torch.stack([policy_loss, value_loss, entropy, explained, norm]).detach())
        self.updates += 1


def _work(
    source: EnvSource,
    settings: A3CSettings,
    network: Any,
    seed: int,
    goal: int,
    lr_scale: float,
    shared: _Shared,
    index: int,
) -> Iterator[_Report]:
    """In a worker, play short rollouts and apply their gradients to the shared weights, until the goal."""
    torch.set_num_threads(1)
    counts = shared.steps.numpy()
    own = A3C(
        source, seed=digest(seed, index, counts.sum()), network=network, preset=False, **settings.model_dump()
    )
    own._adam.state = shared.moments
    own._lr_scale = lr_scale
    buffer = RolloutBuffer(settings.n_steps, settings.n_envs, own._observations, own._actions.tokens)

    def choose(step: int, rows: Array) -> Array:
        return own._policy.choose(torch.from_numpy(rows), own._rng).numpy()

    with closing(own), one_blas_thread():
        environments = own._environments
        while counts.sum() < goal:
            own.steps = environments.steps = int(counts.sum())
            own._follow_schedule()
            own._adam.weights.copy_(shared.weights)
            with own._acting():
                rollout = buffer.collect(environments, choose)
            if rollout.valid.any():
                own._apply(rollout, shared.weights)
            counts[index] += rollout.valid.size
            if own.updates * rollout.valid.size >= _STEPS_BETWEEN_REPORTS or counts.sum() >= goal:
                finished = list(environments.finished)
                records = list(environments.records)
                own._flush_metrics()
                yield _Report(finished, records, own.updates, own._figures)
                own.updates = 0
