"""The multilayer perceptron that every agent is made of.

At these sizes torch spends about as long dispatching operations as computing them. So on one CPU thread
the layers run in NumPy, on views of the same weights, as one node of torch's graph. A test holds the two
ways to the same outputs and gradients.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.envs.observation_encoder import Array

Layers = Sequence[tuple[Array, Array]]
# Up to this many multiplications a layer, more threads would not help.
_SMALL_PRODUCT = 2**18
_SMALL_BATCH = 2**13


class _Activation(NamedTuple):
    in_torch: Callable[[Tensor], Tensor]
    in_numpy: Callable[..., Array]
    slope: Callable[[Array], Array]
    """The derivative, as a function of the output."""


def _relu(values: Array, out: Array) -> Array:
    """Apply ReLU against a row of zeros, which NumPy does twice as quickly as against a single one."""
    return np.maximum(values, np.zeros(values.shape[1], np.float32), out=out)


def _tanh(values: Array, out: Array) -> Array:
    """Apply tanh. On a batch, 2·sigmoid(2x) − 1 takes about half the time of either library's own."""
    if values.size < _SMALL_BATCH:
        return np.tanh(values, out=out)
    torch.from_numpy(np.add(values, values, out=out)).sigmoid_()
    out += out
    out -= 1
    return out


def _tanh_slope(outputs: Array) -> Array:
    squares = np.square(outputs)
    return np.subtract(1, squares, out=squares)


_ACTIVATIONS = {
    "tanh": _Activation(torch.tanh_, _tanh, _tanh_slope),
    "relu": _Activation(torch.relu_, _relu, lambda outputs: outputs > 0),
}


def _keep_freed_memory() -> None:
    """Once glibc has freed a large block, it stops handing smaller ones back to the system.

    Otherwise every update faults its temporaries in afresh, which costs SAC a fifth of its time.
    """
    np.empty(2**24, np.uint8)


class Mlp(nn.Module):
    """Maps [batch, inputs] to [batch, outputs] or, with several `members`, to [members, batch, outputs].

    Given a `gain`, weights start orthogonal and the last layer's have that scale. Otherwise they start as
    torch's own do. With `headless` the last layer is activated like the rest.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        *,
        members: int | None = None,
        gain: float | None = None,
        layer_norm: bool = False,
        headless: bool = False,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.members = members
        self.layer_norm = layer_norm
        self.hidden = len(sizes) - (1 if headless else 2)
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            weight = torch.empty(members or 1, outputs, inputs).uniform_(-(inputs**-0.5), inputs**-0.5)
            bias = torch.empty(members or 1, 1, outputs).uniform_(-(inputs**-0.5), inputs**-0.5)
            if gain is not None:
                bias.zero_()
                for matrix in weight:
                    nn.init.orthogonal_(matrix, math.sqrt(2) if depth < self.hidden else gain)
            self.register_parameter(f"weight{depth}", nn.Parameter(weight))
            self.register_parameter(f"bias{depth}", nn.Parameter(bias))
        self._flat = list(self.parameters())
        _keep_freed_memory()
        self._plain = bool(self._flat) and not (layer_norm or headless)
        self._small_batch = _SMALL_PRODUCT // max(map(math.prod, pairwise(sizes)), default=1)
        self._views: tuple[int, list[Layers]] = (0, [])

    def forward(self, values: Tensor, *, frozen: bool = False) -> Tensor:
        """Compute the outputs. `frozen` says that only the input's gradient will be asked for."""
        one_thread = values.shape[0] <= self._small_batch or torch.get_num_threads() == 1
        if not (self._plain and values.is_cpu and one_thread):
            return self.in_torch(values)
        if not torch.is_grad_enabled():
            return self.in_numpy(values.numpy())[0]
        return _InNumpy.apply(self, values, *(() if frozen else self._flat))  # type: ignore[no-any-return, no-untyped-call]

    __call__ = forward

    def in_torch(self, values: Tensor) -> Tensor:
        values = values.expand(self.members or 1, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self._flat[::2], self._flat[1::2], strict=True)):
            values = torch.baddbmm(bias, values, weight.mT)
            if depth < self.hidden:
                values = functional.layer_norm(values, values.shape[-1:]) if self.layer_norm else values
                values = _ACTIVATIONS[self.activation].in_torch(values)
        return values if self.members else values.squeeze(0)

    def in_numpy(self, inputs: Array) -> tuple[Tensor, list[list[Array]]]:
        """Return the output, and for each member what went into each layer."""
        activate = _ACTIVATIONS[self.activation].in_numpy
        outputs = []
        trails = []
        for layers in self.arrays():
            values = inputs
            trail = []
            for depth, (weight, bias) in enumerate(layers):
                trail.append(values)
                values = values.dot(weight.T)
                values += bias
                if depth < self.hidden:
                    activate(values, out=values)
            outputs.append(values)
            trails.append(trail)
        return torch.from_numpy(np.array(outputs) if self.members else outputs[0]), trails

    def arrays(self) -> list[Layers]:
        """Return each member's weights and biases, as views that are renewed when the parameters move."""
        if (place := self._flat[0].data_ptr()) != self._views[0]:
            members = zip(*(parameter.detach().numpy() for parameter in self._flat), strict=True)
            self._views = place, [list(zip(each[::2], each[1::2], strict=True)) for each in members]
        return self._views[1]


class _InNumpy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, network: Mlp, inputs: Tensor, *parameters: Tensor) -> Tensor:
        outputs, context.trails = network.in_numpy(inputs.detach().numpy())
        context.network = network
        context.frozen = not parameters
        return outputs

    @staticmethod
    def backward(context: Any, above: Tensor) -> Any:
        network = context.network
        trails = context.trails
        frozen = context.frozen
        slope = _ACTIVATIONS[network.activation].slope
        gradients = np.ascontiguousarray(above.numpy())
        below = np.zeros_like(trails[0][0]) if context.needs_input_grad[1] else None
        found = [] if frozen else [np.empty(each.shape, np.float32) for each in network._flat]
        ones = np.ones((1, len(trails[0][0])), np.float32)
        for member, layers in enumerate(network.arrays()):
            gradient = gradients[member] if network.members else gradients
            # Under a minimum over the members, each has a gradient for only some of the batch.
            rows = np.flatnonzero(gradient.any(axis=1)) if frozen else slice(None)
            gradient = gradient[rows]
            for depth in reversed(range(len(layers))):
                inputs = trails[member][depth][rows]
                weight = layers[depth][0]
                if not frozen:
                    np.dot(gradient.T, inputs, out=found[2 * depth][member])
                    np.dot(ones, gradient, out=found[2 * depth + 1][member])
                if depth:
                    gradient = gradient.dot(weight)
                    gradient *= slope(inputs)
                elif below is not None:
                    below[rows] += gradient.dot(weight)
        return None, None if below is None else torch.from_numpy(below), *map(torch.from_numpy, found)
