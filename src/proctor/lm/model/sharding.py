"""A model split among the ranks by FSDP.

Each layer is gathered for each pass, so every rank must make every pass. Their replies and packs differ in
number, and a rank that has run out makes empty ones.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from proctor.core.parallel import distributed

_DONE, _BACKWARD, _READING, _LEARNING = range(4)


def shard(model: Any, replicated: Collection[nn.Parameter], device: torch.device) -> None:
    """Shard the model's layers. They reach the device one at a time, so that it never holds the whole
    model."""
    mesh = init_device_mesh(device.type, (distributed.WORLD.size,))
    layers = [each for each in model.modules() if type(each).__name__ in (model._no_split_modules or ())]
    for parameter in replicated:
        parameter.data = parameter.data.to(device)
    for module in (*layers, model):
        unit = fully_shard(module, mesh=mesh, reshard_after_forward=True, ignored_params=set(replicated))
        # The trainers weight each token for the whole batch, so the ranks' gradients add up.
        unit.set_gradient_divide_factor(1.0)
        unit.set_force_sum_reduction_for_comms(True)


class Passes:
    """Keeps the ranks in step: before each pass they say what they want, and all do the most urgent thing."""

    def __init__(self, model: Any, computing: Callable[[], AbstractContextManager[None]]) -> None:
        self.model = model
        self.computing = computing
        self._empty: list[Tensor] = []
        self._helping = False
        model.register_forward_pre_hook(self._announce, prepend=True)

    def backward(self, loss: Any) -> None:
        self._wait_for(_BACKWARD)
        self._go_back([loss])

    def finish(self) -> None:
        self._wait_for(_DONE)

    def _announce(self, *details: Any) -> None:
        if not self._helping:
            self._wait_for(_LEARNING if torch.is_grad_enabled() else _READING)

    def _wait_for(self, wanted: int) -> None:
        while (due := distributed.all_reduce_max(wanted)) != wanted:
            if due == _BACKWARD:
                self._go_back([])
            else:
                self._help(learning=due == _LEARNING)

    def _help(self, *, learning: bool) -> None:
        self._helping = True
        tokens = torch.zeros((1, 2), dtype=torch.long, device=self.model.device)
        try:
            with torch.set_grad_enabled(learning), self.computing():
                logits = self.model(input_ids=tokens, use_cache=False).logits
                self._empty += [0 * logits.sum()] if learning else []
        finally:
            self._helping = False

    def _go_back(self, losses: list[Tensor]) -> None:
        losses = [*losses, *self._empty]
        self._empty = []
        if losses:
            torch.autograd.backward(losses)
