"""Turning an environment's observations into a network's batched input."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from proctor.core.errors import InputError

Batch: TypeAlias = Mapping[str, torch.Tensor]


def entries(space: spaces.Space[Any]) -> Mapping[str, spaces.Space[Any]]:
    """Return the named parts of an observation. Anything but a Dict is one part, 'observation'."""
    return space.spaces if isinstance(space, spaces.Dict) else {"observation": space}


def entry(space: spaces.Space[Any], observation: Any, key: str) -> Any:
    return observation[key] if isinstance(space, spaces.Dict) else observation


def collate(space: spaces.Space[Any], observations: Sequence[Any], device: torch.device) -> Batch:
    """Stack observations into one tensor of [batch, ...] for each part.

    A Box keeps its shape. A set of candidates is padded with zeros to the longest, and `KEY_mask` marks the
    real ones. Anything else is flattened as Gymnasium does it, discrete values one-hot.
    """
    arrays: dict[str, NDArray[Any]] = {}
    for key, part in entries(space).items():
        values = [entry(space, observation, key) for observation in observations]
        if isinstance(part, spaces.Sequence):
            arrays[key], arrays[f"{key}_mask"] = _padded(key, part.feature_space, values)
        elif isinstance(part, spaces.Box):
            arrays[key] = np.stack([_checked(key, value, part.shape) for value in values], dtype=np.float32)
        else:
            arrays[key] = np.array([spaces.flatten(part, value) for value in values], dtype=np.float32)
    return {key: torch.from_numpy(array).to(device) for key, array in arrays.items()}


def snapshot(observation: Any) -> Any:
    """Copy an observation, so that it is safe from an environment that reuses its buffers.

    Read-only arrays are shared, not copied, so episodes in the same state share one forward pass.
    """
    if isinstance(observation, np.ndarray):
        return observation.copy() if observation.flags.writeable else observation
    if isinstance(observation, dict):
        return {key: snapshot(value) for key, value in observation.items()}
    if isinstance(observation, list | tuple):
        return type(observation)(snapshot(value) for value in observation)
    return observation


def distinct(observations: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Return the observations that are not made of the very same objects, and where each one is among
    them."""
    places: dict[Any, int] = {}
    unique: list[Any] = []
    inverse = []
    for observation in observations:
        key = tuple(map(id, observation.values())) if isinstance(observation, dict) else id(observation)
        if key not in places:
            places[key] = len(unique)
            unique.append(observation)
        inverse.append(places[key])
    return unique, inverse


def _padded(
    key: str, element: spaces.Space[Any], sets: Sequence[Any]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    shape = element.shape or ()
    lengths = np.array([len(members) for members in sets])
    longest = max(1, lengths.max())
    padded = np.zeros((len(sets), longest, *shape), np.int64 if element.dtype == np.int64 else np.float32)
    for row, members in enumerate(sets):
        if len(members):
            padded[row, : len(members)] = _checked(key, members, (len(members), *shape))
    return padded, np.arange(longest) < lengths[:, None]


def _checked(key: str, value: Any, shape: tuple[int, ...]) -> Any:
    if np.shape(value) != shape:
        raise InputError(f"'{key}' has shape {np.shape(value)}, but its space says {shape}")
    return value
