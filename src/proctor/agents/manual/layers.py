"""A perceptron's forward and backward passes on arrays."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.products import WIDE, wide_product
from proctor.agents.settings import Precision

ACTIVATIONS = ("tanh", "relu")
Layers = Sequence[tuple[Array, Array]]
"""Each layer's weight, [outputs, inputs], and bias, [1, outputs]."""
_MANY = 2**14
"""From this many numbers on, torch's kernels are worth their cost of dispatch."""
_MINUS_ONE = torch.tensor(-1.0)
_LAYER_NORM_EPS = 1e-5


class Trail(NamedTuple):
    """What a forward pass leaves for the backward pass."""

    inputs: list[Array]
    """What went into each layer."""
    normalised: list[Array]
    gains: list[Array]
    """With layer normalisation, the reciprocal of each row's deviation."""

    def of_rows(self, rows: Array) -> "Trail":
        return Trail(*([array.take(rows, 0) for array in arrays] for arrays in self))


class ArrayMlp:
    """One perceptron, on views of its weights and, if it is to learn, of their gradients."""

    def __init__(
        self,
        layers: Layers,
        activation: str,
        *,
        layer_norm: bool,
        gradients: Layers = (),
        precision: Precision = "float32",
    ) -> None:
        self.weights = [weight for weight, _ in layers]
        self.gradients = gradients
        self.is_relu = activation == "relu"
        self.layer_norm = layer_norm
        self.precision = precision
        self._is_wide = [min(weight.shape) >= WIDE for weight in self.weights]
        *self._hidden, self._last = [(weight.T, bias, min(weight.shape) >= WIDE) for weight, bias in layers]

    def __call__(self, values: Array, trail: Trail | None = None) -> Array:
        """Map [batch, inputs] to [batch, outputs], and fill the trail if there is one."""
        for weight, bias, is_wide in self._hidden:
            if trail:
                trail.inputs.append(values)
            if is_wide and len(values) >= WIDE:
                values = wide_product(self.precision)(values, weight)
            else:
                values = values.dot(weight)
            if not self.layer_norm and values.size >= _MANY:
                _activate_many(values, bias, is_relu=self.is_relu)
                continue
            values += bias
            out = values
            if self.layer_norm:
                gains = _normalise(values)
                if trail:
                    trail.normalised.append(values)
                    trail.gains.append(gains)
                    out = np.empty_like(values)
            # NumPy compares with a whole array of zeros several times as quickly as with a single one.
            values = (
                np.maximum(values, filled(values.shape, 0), out=out) if self.is_relu else np.tanh(values, out)
            )
        if trail:
            trail.inputs.append(values)
        outputs: Array = values.dot(self._last[0])
        outputs += self._last[1]
        return outputs

    def traced(self, values: Array) -> tuple[Array, Trail]:
        trail = Trail([], [], [])
        return self(values, trail), trail

    def backward(self, gradient: Array, trail: Trail, into: Layers | None = None) -> Array:
        """Write the weights' gradients, given that of the outputs, and return that of the first sums.

        They go `into` those arrays, or else the perceptron's own. An empty `into` skips them.
        """
        into = self.gradients if into is None else into
        ones = filled((1, len(gradient)), 1)
        for depth in range(len(self.weights) - 1, -1, -1):
            inputs = trail.inputs[depth]
            is_wide = self._is_wide[depth] and len(inputs) >= WIDE
            product = wide_product(self.precision) if is_wide else np.dot
            if into:
                product(gradient.T, inputs, into[depth][0])
                ones.dot(gradient, into[depth][1])
            if not depth:
                break
            gradient = product(gradient, self.weights[depth])
            if gradient.size >= _MANY:
                _through_many(gradient, inputs, is_relu=self.is_relu)
            elif self.is_relu:
                gradient *= inputs > 0
            else:
                slope = np.square(inputs)
                gradient *= np.subtract(1, slope, out=slope)
            if self.layer_norm:
                _through_normalisation(gradient, trail.normalised[depth - 1], trail.gains[depth - 1])
        return gradient


@lru_cache(maxsize=64)
def _filled(shape: tuple[int, ...], value: float) -> Array:
    return np.full(shape, value, np.float32)


def filled(shape: tuple[int, int], value: float) -> Array:
    """Return a shared array of one value, which broadcasts to this shape and must not be changed."""
    return _filled(shape if shape[0] * shape[1] <= 2**16 else (1, shape[1]), value)


def _activate_many(sums: Array, bias: Array, *, is_relu: bool) -> None:
    """Add the bias and activate, in place. 2·sigmoid(2x) − 1 takes half the time of either library's tanh."""
    values = torch.from_numpy(sums)
    if is_relu:
        values.add_(torch.from_numpy(bias)).relu_()
        return
    torch.add(torch.from_numpy(bias + bias), values, alpha=2, out=values).sigmoid_()
    torch.add(_MINUS_ONE, values, alpha=2, out=values)


def _through_many(gradient: Array, outputs: Array, *, is_relu: bool) -> None:
    own = torch.from_numpy(gradient)
    if is_relu:
        torch.ops.aten.threshold_backward.grad_input(own, torch.from_numpy(outputs), 0, grad_input=own)
    else:
        torch.ops.aten.tanh_backward.grad_input(own, torch.from_numpy(outputs), grad_input=own)


def _normalise(values: Array) -> Array:
    """Give each row a mean of 0 and a variance of 1, in place, and return the factors that did it."""
    width = values.shape[1]
    values -= values.dot(_filled((width, 1), 1 / width))
    gains: Array = (np.vecdot(values, values)[:, None] / width + _LAYER_NORM_EPS) ** -0.5
    values *= gains
    return gains


def _through_normalisation(gradient: Array, normalised: Array, gains: Array) -> None:
    width = gradient.shape[1]
    along = np.vecdot(gradient, normalised)[:, None] / width
    gradient -= gradient.dot(_filled((width, 1), 1 / width))
    gradient -= normalised * along
    gradient *= gains
