"""A task together with the networks that are being trained on it."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import nn

from proctor.core.errors import InputError
from proctor.core.nets.device import seeded
from proctor.core.policy import NetworkPolicy, Policy
from proctor.core.rollouts.guard import draw, fresh_copy
from proctor.core.secrets import redact_in_errors
from proctor.core.splits import sample_problems
from proctor.core.task import Task
from proctor.core.text import Replies
from proctor.runtime.task_registry import TaskSpec
from proctor.runtime.text_task import TextTask, default_view

Weights: TypeAlias = Mapping[str, NDArray[Any]]
_RESERVED = ("demonstrations", "cloning", "grpo", "agent", "start", "exam")


@dataclass(frozen=True)
class WorkerSpec:
    """What a worker process needs to build the same task and policy."""

    spec: TaskSpec
    seed: int
    rewards: Mapping[str, float] = field(default_factory=dict)
    step_timeout: float | None = None
    max_turns: int | None = None
    lm_factory: Callable[[], Policy] | None = None
    """Makes a language model, which then plays the task in words."""
    agent_factory: Callable[[Task[Any], str], Policy] | None = None
    """Makes an agent for the task, on a device. With neither factory, the policy is the task's own
    network."""
    is_constrained: bool = False
    """Whether a language model is held to the task's legal replies."""


class TaskAndPolicy:
    """A task with the networks that are trained on it. Each process builds one, with the same first
    weights."""

    policy: Policy

    def __init__(self, worker_spec: WorkerSpec, device: str = "cpu") -> None:
        self.worker_spec = worker_spec
        self.spec = worker_spec.spec
        self.seed = worker_spec.seed
        redact_in_errors(self.spec.secrets)
        with seeded(self.seed, "weights"):
            self.task = task = self.spec.kind(**self.spec.settings)
            self.stages = {stage.name: stage for stage in task.stages()}
            if worker_spec.step_timeout:
                task.step_timeout = worker_spec.step_timeout
            if worker_spec.max_turns:
                task.max_turns = worker_spec.max_turns
            (first,) = sample_problems("train", task.levels[:1], 1, "spaces")
            with closing(task.env(fresh_copy(task, first, draw(task, first)))) as env:
                self.actions = env.action_space
            if worker_spec.lm_factory:
                self._put_into_words()
                self.policy = worker_spec.lm_factory()
            elif isinstance(self.actions, Replies | spaces.Text):
                raise InputError(f"{self.spec.name} is played in words; name a language model under 'model'")
            elif worker_spec.agent_factory:
                self.policy = worker_spec.agent_factory(task, device)
            else:
                self.policy = NetworkPolicy(env.observation_space, self.actions, task.network())
        self.observations = env.observation_space
        self.unknown_rewards = worker_spec.rewards.keys() - self.task.weights.keys()
        """The recipe's weights for components that the task does not declare."""
        self.task.weights = {**self.task.weights, **worker_spec.rewards}
        for name in self.stages:
            if name in _RESERVED or not name.isidentifier():
                raise InputError(f"a task's own stage cannot be called '{name}'")
        self.networks = nn.ModuleList(
            [self.policy, *(stage.network for stage in self.stages.values())]
        ).eval()

    def _put_into_words(self) -> None:
        if isinstance(self.actions, Replies):
            return
        if (view := self.task.text() or default_view(self.actions)) is None:
            raise InputError(f"{self.spec.name} has no text(), so a language model cannot play it")
        self.task = TextTask(self.task, view, self.actions, is_constrained=self.worker_spec.is_constrained)
        self.actions = Replies()


def weights_as_arrays(network: nn.Module) -> Weights:
    """Copy the weights into arrays, which cross to another process without torch's shared memory."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def restore_arrays(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
