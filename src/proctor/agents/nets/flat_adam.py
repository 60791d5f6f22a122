"""Adam and target networks on one flat tensor, so that each is a single operation however many layers."""

import copy
import math
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from proctor.agents.envs.observation_encoder import Array

Network = TypeVar("Network", bound=nn.Module)
_USUAL: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


def flatten(parameters: Iterable[Tensor]) -> Tensor:
    """Return one tensor of which the parameters become views."""
    parameters = list(parameters)
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, view in zip(
        parameters, flat.split_with_sizes([each.numel() for each in parameters]), strict=True
    ):
        parameter.data = view.view_as(parameter)
    return flat


class FlatAdam:
    """Fused Adam with gradient clipping. It skips a gradient that is not finite, with no wait for a GPU."""

    def __init__(self, parameters: Iterable[Tensor], max_norm: float | None, eps: float = 1e-8) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.max_norm = max_norm
        self.eps = eps
        self.weights = flatten(self.parameters)
        self.gradient = torch.zeros_like(self.weights)
        self.rate = self.weights.new_zeros(())
        self.state = {
            "mean": self.gradient.clone(),
            "square": self.gradient.clone(),
            "step": self.rate.clone(),
        }
        if self.weights.is_cpu:
            self._gradient_view = self.gradient.numpy()
        self._frozen: list[slice] = []

    def follow_freezing(self) -> None:
        """Take note of the parameters that have been frozen since they were given, and stop them at once."""
        frozen = [each for each in self.parameters if not each.requires_grad]
        self._frozen = [slice(each.storage_offset(), each.storage_offset() + each.numel()) for each in frozen]
        for own in self._frozen:
            self.state["mean"][own] = 0

    def gradient_of(self, parameter: Tensor) -> Array:
        """Return the view of the flat gradient that belongs to this parameter, for `step` to apply."""
        start = int(parameter.storage_offset())
        return self._gradient_view[start : start + parameter.numel()].reshape(parameter.shape)

    def step(self) -> float:
        """Apply the gradient that was written into those views, and return its norm."""
        gradient = self._gradient_view
        for own in self._frozen:
            gradient[own] = 0
        norm = math.sqrt(gradient.dot(gradient))
        if not math.isfinite(norm):
            return norm
        if self.max_norm is not None and norm > self.max_norm:
            gradient *= self.max_norm / norm
        self.state["step"].numpy()[()] += 1
        self._fused_step(self.weights, self.gradient, lr=self.rate.item())
        return norm

    def minimise(self, loss: Tensor) -> Tensor:
        """Take one step, and return the gradient's norm."""
        return self.apply(self.differentiate(loss), self.weights)

    def differentiate(self, loss: Tensor) -> Tensor:
        if loss.ndim:
            raise ValueError(f"a loss must be a scalar, and this has shape {tuple(loss.shape)}")
        trained = [each for each in self.parameters if each.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, allow_unused=True) if trained else ())
        gradients = [next(found) if each.requires_grad else None for each in self.parameters]
        pieces = [
            own.new_zeros(own.numel()) if gradient is None else gradient.reshape(-1)
            for own, gradient in zip(self.parameters, gradients, strict=True)
        ]
        return torch.cat(pieces, out=self.gradient)

    def apply(self, gradient: Tensor, weights: Tensor) -> Tensor:
        norm = gradient.dot(gradient).sqrt_()
        state = self.state
        # norm − norm is NaN exactly when the norm is not finite.
        skip = (norm - norm).nan_to_num_(1.0)
        scale = None if self.max_norm is None else (norm / self.max_norm).clamp_min_(1.0)
        state["step"] += 1 - skip
        self._fused_step(weights, gradient, lr=self.rate, grad_scale=scale, found_inf=skip)
        return norm

    def _fused_step(self, weights: Tensor, gradient: Tensor, **options: Any) -> None:
        """Call Adam's kernel, which takes a fraction of the time of the checks that torch makes around it."""
        mean, square, step = ([self.state[name]] for name in ("mean", "square", "step"))
        torch._fused_adam_([weights], [gradient], mean, square, [], step, eps=self.eps, **options, **_USUAL)


class Target(nn.Module, Generic[Network]):
    """A copy of a network that trails it."""

    def __init__(self, network: Network, optimiser: FlatAdam) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval()
        self._own = flatten(parameter for parameter in self.network.parameters() if parameter.requires_grad)
        self._leader = optimiser.weights
        self._buffers_paired = list(zip(self.network.buffers(), network.buffers(), strict=True))
        self.network.requires_grad_(False)

    def train(self, mode: bool = True) -> "Target[Network]":
        """A target is always in evaluation mode."""
        return self

    def polyak_update(self, tau: float) -> None:
        self._own.lerp_(self._leader, tau)
        for own, leader in self._buffers_paired:
            own.copy_(leader)
