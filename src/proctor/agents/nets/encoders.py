"""From rows of observations to the features that an agent's layers read."""

import copy
import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from proctor.agents.envs.observation_encoder import Array, ObservationEncoder, Part
from proctor.agents.nets.normalisers import LIMIT, Normaliser
from proctor.core.errors import InputError
from proctor.core.imports import import_named


class Inputs(nn.Module):
    """Turns rows into floats without the mask, scaling images and normalising the rest. `raw` rows pass
    whole.
    """

    def __init__(self, encoding: ObservationEncoder, *, normalise: bool, raw: bool, min_side: int) -> None:
        super().__init__()
        self.parts = encoding.parts
        self.width = encoding.size if raw else encoding.width
        self.pooled_width = sum(
            part.features or part.columns.stop - part.columns.start for part in self.parts
        )
        scales = torch.ones(self.width)
        measured = torch.zeros(self.width, dtype=torch.bool)
        for part in () if raw else encoding.parts:
            if not isinstance(part.space, spaces.Box):
                continue
            if normalise and not part.is_convolved(min_side):
                measured[part.columns] = True
            elif part.is_image and part.space.dtype == "uint8":
                scales[part.columns] = 1 / max(1, int(part.space.high.max()))
        self.scales = nn.Buffer(scales, persistent=False)
        self.measured = nn.Buffer(measured.nonzero()[:, 0], persistent=False)
        self.normaliser = Normaliser(len(self.measured))
        self._scaled = bool((scales != 1).any())
        self._measures = len(self.measured)
        self._views = [
            each.numpy() for each in (scales, self.measured, self.normaliser.mean, self.normaliser.gain)
        ]

    def forward(self, rows: Tensor) -> Tensor:
        values = rows if rows.shape[1] == self.width else rows[:, : self.width]
        values = values if values.dtype is torch.float32 else values.float()
        if self._measures == self.width:
            return self.normaliser.forward(values)
        if self._scaled:
            values = values * self.scales
        if self._measures:
            values = values.index_copy(1, self.measured, self.normaliser.forward(values[:, self.measured]))
        return values

    __call__ = forward

    def on_arrays(self, rows: Array) -> Array:
        """Do the same for an array, while the buffers are on the CPU."""
        values = rows if rows.shape[1] == self.width else rows[:, : self.width]
        scales, measured, mean, gain = self._views
        if self._measures == self.width:
            return _normalised(values, mean, gain)
        if self._scaled or self._measures or values.dtype != np.float32:
            values = values * scales
        if self._measures:
            values[:, measured] = _normalised(values[:, measured], mean, gain)
        return values

    def pooled(self, rows: Tensor) -> Tensor:
        """Return the inputs with each set of candidates replaced by its mean."""
        values = self.forward(rows)
        pieces = []
        for part in self.parts:
            if part.features:
                members, present = part.members(values)
                pieces.append(members.flatten(2).sum(dim=1) / present.sum(dim=1, keepdim=True).clamp(min=1))
            else:
                pieces.append(values[:, part.columns])
        return torch.cat(pieces, dim=1)

    def update(self, rows: Tensor) -> None:
        if self._measures:
            own = rows[:, : self.width] if self._measures == self.width else rows[:, self.measured]
            self.normaliser.update(own.float())


def _normalised(values: Array, mean: Array, gain: Array) -> Array:
    values = values - mean
    values *= gain
    return np.minimum(np.maximum(values, -LIMIT, out=values), LIMIT, out=values)


class Encoder(nn.Module):
    """Maps inputs to features of [batch, size]: as they are, with images through a CNN, or by the user's
    network.

    A user's network may return a pair, logits and features. They are joined, and `logits` counts the first.
    """

    def __init__(self, encoding: ObservationEncoder, network: Any, min_side: int) -> None:
        super().__init__()
        self.parts = encoding.parts
        self.own = None if network is None else built_network(network, encoding.space)
        images = [] if network is not None else [part for part in self.parts if part.is_convolved(min_side)]
        self.convolutions = nn.ModuleDict({str(part.columns.start): _Cnn(part) for part in images})
        self.passes = network is None and not images
        self.logits = 0
        with torch.no_grad():
            features = self.eval().forward(torch.zeros(2, encoding.width))
        if not isinstance(features, Tensor) or features.ndim != 2:
            raise InputError("the network must return features of shape [batch, size]")
        self.size = features.shape[1]
        self.train()

    def forward(self, inputs: Tensor) -> Tensor:
        if self.passes:
            return inputs
        shaped = {part.name: _shaped(part, inputs) for part in self.parts}
        if self.own is not None:
            features: Tensor = self.own(shaped if self.parts[0].path else shaped["observation"])
            if isinstance(features, tuple) and all(each.ndim == 2 for each in features):
                self.logits = features[0].shape[1]
                return torch.cat(features, dim=1)
            return features
        pieces = [
            self.convolutions[str(part.columns.start)](shaped[part.name])
            if str(part.columns.start) in self.convolutions
            else inputs[:, part.columns]
            for part in self.parts
        ]
        return torch.cat(pieces, dim=1)

    __call__ = forward


class _Cnn(nn.Module):
    """Applies strided convolutions until the image is small, and then gives 128 features."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        shape = part.space.shape or ()
        self.channels_last = len(shape) == 3 and shape[2] <= shape[0]
        shape = (shape[2], *shape[:2]) if self.channels_last else shape
        channels, *sides = (1, *shape) if len(shape) == 2 else shape
        layers: list[nn.Module] = []
        while not layers or max(sides) > 8:
            stride = 4 if max(sides) > 48 else 2 if max(sides) > 8 else 1
            outputs = 32 if layers else 16
            layers += [nn.Conv2d(channels, outputs, 2 * stride + 1, stride, padding=stride), nn.ReLU()]
            channels = outputs
            sides = [(side - 1) // stride + 1 for side in sides]
        self.layers = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(channels * math.prod(sides), 128), nn.ReLU()
        )

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim == 3:
            images = images.unsqueeze(1)
        elif self.channels_last:
            images = images.permute(0, 3, 1, 2)
        features: Tensor = self.layers(images)
        return features


def _shaped(part: Part, inputs: Tensor) -> Tensor:
    columns = inputs[:, part.columns]
    return columns.reshape(-1, *part.space.shape) if isinstance(part.space, spaces.Box) else columns


def built_network(network: Any, space: spaces.Space[Any]) -> nn.Module:
    """Return the agent's own copy on the CPU, where it is measured before it moves to the agent's device."""
    network = import_named(network, "network") if isinstance(network, str) else network
    if isinstance(network, nn.Module):
        return copy.deepcopy(network).cpu()
    module = network(space) if callable(network) else None
    if not isinstance(module, nn.Module):
        raise InputError("network must be a torch module, or a function from the observation space to one")
    return module.cpu()
