"""Observations as flat rows of numbers, which is how buffers hold them and networks read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor.core.errors import InputError

Array: TypeAlias = NDArray[Any]
MASK = "action_mask"
_FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Part:
    """One leaf of the observation space, and its columns in a row."""

    path: tuple[Any, ...]
    space: spaces.Space[Any]
    columns: slice

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"

    @property
    def is_image(self) -> bool:
        """Bytes in two or three dimensions, or floats in three with few channels at one end."""
        shape = self.space.shape or ()
        if not isinstance(self.space, spaces.Box) or len(shape) not in (2, 3):
            return False
        if len(shape) == 2:
            return self.space.dtype == np.uint8 and min(shape) >= 8
        return self.space.dtype == np.uint8 or (min(shape[0], shape[2]) <= 4 and sorted(shape)[1] >= 8)

    def of(self, observation: Any) -> Any:
        try:
            for key in self.path:
                observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise InputError(f"the observation has no entry '{self.name}'") from None
        return observation


class ObservationEncoder:
    """A row is the observation's parts, discrete ones one-hot, and then the action mask if there is one."""

    def __init__(self, space: spaces.Space[Any], mask_size: int) -> None:
        self.space = space
        self.mask_size = mask_size
        self.parts: list[Part] = []
        self.width = 0
        for path, leaf in _leaves(space, ()):
            if path != (MASK,):
                self.parts.append(Part(path, leaf, slice(self.width, self.width + spaces.flatdim(leaf))))
                self.width = self.parts[-1].columns.stop
        if not self.parts:
            raise InputError(f"{space} holds nothing to observe")
        self.size = self.width + mask_size
        self.mask = slice(self.width, self.size)
        # Images stay bytes, a quarter of the memory.
        self.dtype = np.uint8 if all(part.space.dtype == np.uint8 for part in self.parts) else np.float32
        self._plain = isinstance(space, spaces.Box) and not mask_size

    def rows(self, observations: Any, count: int, masks: Any = None) -> Array:
        """[count, size], from observations that are batched as a vector environment's are."""
        if self._plain and np.shape(observations) == (count, *(self.space.shape or ())):
            return np.array(observations, self.dtype).reshape(count, -1)
        rows = np.zeros((count, self.size), self.dtype)
        for part in self.parts:
            _fill(rows[:, part.columns], part, np.asarray(part.of(observations)), (count,))
        self._fill_mask(rows, observations, masks)
        return rows

    def write(self, row: Array, observation: Any, mask: Any = None) -> None:
        """Put one observation into a row."""
        if self._plain and getattr(observation, "shape", None) == self.space.shape == row.shape:
            row[:] = observation
            return
        row[:] = 0
        for part in self.parts:
            _fill(row[None, part.columns], part, np.asarray(part.of(observation)), ())
        self._fill_mask(row[None], observation, mask)

    def batch_size(self, observations: Any) -> int | None:
        """How many observations these are, or None for a single one."""
        shape = np.shape(self.parts[0].of(observations))
        own = self.parts[0].space.shape or ()
        return shape[0] if len(shape) == len(own) + 1 else None

    def _fill_mask(self, rows: Array, observations: Any, masks: Any) -> None:
        if not self.mask_size:
            return
        if masks is None and isinstance(observations, dict):
            masks = observations.get(MASK)
        if masks is not None and np.size(masks) != len(rows) * self.mask_size:
            raise InputError(
                f"the action mask has {np.size(masks) // len(rows)} entries, not {self.mask_size}"
            )
        rows[:, self.mask] = 1 if masks is None else np.reshape(masks, (len(rows), -1)) != 0


def _leaves(
    space: spaces.Space[Any], path: tuple[Any, ...]
) -> Iterator[tuple[tuple[Any, ...], spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(child, (*path, key))
    elif isinstance(space, _FLAT):
        yield path, space
    else:
        raise InputError(
            f"no agent can observe {space}. They take Box, Discrete, MultiDiscrete, MultiBinary, and Dict or "
            "Tuple of those; for sets of varying size, write a proctor.Task."
        )


def _fill(columns: Array, part: Part, values: Array, batch: tuple[int, ...]) -> None:
    space = part.space
    if values.shape != (*batch, *(space.shape or ())):
        raise InputError(
            f"'{part.name}' has shape {values.shape[len(batch) :]}, and the agent was built for {space.shape}"
        )
    values = values.reshape(len(columns), -1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        places = values - np.ravel(space.start)
        if not ((places >= 0) & (places < sizes)).all():
            raise InputError(f"'{part.name}' is {values.squeeze()}, which is outside {space}")
        np.put_along_axis(columns, places.astype(np.int64) + np.cumsum(sizes) - sizes, 1, axis=1)
    else:
        columns[:] = values
