"""A task together with the networks that are being trained on it."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import torch
from numpy.typing import NDArray
from torch import nn

from proctor.core.device import seeded
from proctor.core.errors import InputError
from proctor.core.policy import NetworkPolicy, Policy
from proctor.core.problems import tickets
from proctor.training.registry import TaskSpec

Weights: TypeAlias = Mapping[str, NDArray[Any]]
_RESERVED = ("demonstrations", "cloning", "grpo", "exam")


class Trainee:
    """Each process has one. Built from the same spec and seed, they start with the same weights."""

    def __init__(self, spec: TaskSpec, seed: int) -> None:
        self.spec, self.seed = spec, seed
        with seeded(seed, "weights"):
            self.task = spec.kind(**spec.settings)
            self.stages = {stage.name: stage for stage in self.task.stages()}
            env = self.task.env(tickets("train", self.task.levels, 1, "spaces")[0].draw(self.task))
            self.policy: Policy = NetworkPolicy(env.observation_space, env.action_space, self.task.network())
            env.close()
        for name in self.stages:
            if name in _RESERVED or not name.isidentifier():
                raise InputError(f"a task's own stage cannot be called '{name}'")
        self.networks = nn.ModuleList(
            [self.policy, *(stage.network for stage in self.stages.values())]
        ).eval()


def weights_of(network: nn.Module) -> Weights:
    """A copy as arrays, which cross to another process without torch's shared memory."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def set_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
