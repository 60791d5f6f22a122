"""Adam and target networks on one flat tensor, so that each is a single operation however many layers."""

import copy
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

Network = TypeVar("Network", bound=nn.Module)
_USUAL: dict[str, Any] = {
    "fused": True,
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

    def minimise(self, loss: Tensor) -> Tensor:
        """Take one step, and return the gradient's norm."""
        return self.apply(self.differentiate(loss), self.weights)

    def differentiate(self, loss: Tensor) -> Tensor:
        if loss.ndim:
            raise ValueError(f"a loss must be a scalar, and this has shape {tuple(loss.shape)}")
        gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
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
        adam(
            [weights],
            [gradient],
            [state["mean"]],
            [state["square"]],
            [],
            [state["step"]],
            grad_scale=scale,
            found_inf=skip,
            lr=self.rate,
            eps=self.eps,
            **_USUAL,
        )
        return norm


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
