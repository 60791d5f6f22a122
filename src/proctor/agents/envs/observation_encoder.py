"""Observations as flat rows of numbers, which is how buffers hold them and networks read them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.rollouts.step_info import MASK, action_mask_in

Array: TypeAlias = NDArray[Any]
_NARROWEST = 2e-6
"""A range that is this share of its bounds holds about 20 values of float32."""
_FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class TooManyCandidates(InputError):
    """An observation has more candidates than a row has room for. The agent then makes more room."""

    def __init__(self, key: str, count: int) -> None:
        super().__init__(f"'{key}' has {count} candidates, which is more than there is room for")
        self.key = key
        self.count = count


@dataclass(frozen=True)
class Part:
    """One leaf of the observation space, and its columns in a row."""

    path: tuple[Any, ...]
    space: spaces.Space[Any]
    columns: slice
    capacity: int = 0
    """For a set of candidates, how many there is room for. Their features come first, and then a flag for
    each."""

    @property
    def features(self) -> int:
        """The numbers in one candidate, or 0 if this is no set."""
        return spaces.flatdim(self.space.feature_space) if isinstance(self.space, spaces.Sequence) else 0

    def members(self, rows: Any) -> tuple[Any, Any]:
        """Return views of a set's candidates, [batch, capacity, ...], and of their flags, [batch,
        capacity]."""
        assert isinstance(self.space, spaces.Sequence)
        columns = rows[:, self.columns]
        shape = self.space.feature_space.shape or ()
        return columns[:, : -self.capacity].reshape(rows.shape[0], self.capacity, *shape), columns[
            :, -self.capacity :
        ]

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"

    @property
    def is_image(self) -> bool:
        """Whether this is bytes in two or three dimensions, or floats in three with few channels at one
        end."""
        shape = self.space.shape or ()
        if not isinstance(self.space, spaces.Box) or len(shape) not in (2, 3):
            return False
        if len(shape) == 2:
            return self.space.dtype == np.uint8 and min(shape) >= 8
        return self.space.dtype == np.uint8 or (min(shape[0], shape[2]) <= 4 and sorted(shape)[1] >= 8)

    def is_convolved(self, min_side: int) -> bool:
        """Say whether this is an image whose longest side has at least so many pixels."""
        shape = sorted(self.space.shape or ())
        return self.is_image and shape[1] >= min_side

    def of(self, observation: Any) -> Any:
        try:
            for key in self.path:
                observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise InputError(f"the observation has no entry '{self.name}'") from None
        return observation


class ObservationEncoder:
    """Writes observations as rows: the parts, with discrete ones one-hot and sets padded, and then the masks.

    The mask of a `Choice` comes first, and then the one that the environment gives.
    """

    def __init__(
        self,
        space: spaces.Space[Any],
        given_mask_size: int,
        capacities: Mapping[str, int],
        layout: ActionLayout,
    ) -> None:
        choice = layout.choice
        self._layout = layout
        self.space = space
        self.parts: list[Part] = []
        self.width = 0
        for path, leaf in leaves(space, ()):
            if path != (MASK,):
                capacity = (
                    capacities[path[0] if path else "observation"] if isinstance(leaf, spaces.Sequence) else 0
                )
                size = (
                    capacity * (spaces.flatdim(leaf.feature_space) + 1)
                    if isinstance(leaf, spaces.Sequence)
                    else spaces.flatdim(leaf)
                )
                self.parts.append(Part(path, leaf, slice(self.width, self.width + size), capacity))
                self.width += size
        if not self.parts:
            raise InputError(f"{space} holds nothing to observe")
        self._chosen_from = next(
            (part for part in self.parts if choice and part.capacity and part.name == choice.among), None
        )
        if choice and not self._chosen_from:
            raise InputError(f"{choice} needs Candidates under that key in the observation space")
        self.choices = self._chosen_from.capacity if self._chosen_from else 0
        self.given_mask_size = given_mask_size
        self.mask_size = self.choices + given_mask_size
        self.size = self.width + self.mask_size
        self.mask = slice(self.width, self.size)
        self.given_mask = slice(self.width + self.choices, self.size)
        # Images stay bytes, which take a quarter of the memory.
        self.dtype = np.uint8 if all(part.space.dtype == np.uint8 for part in self.parts) else np.float32
        self._plain = isinstance(space, spaces.Box) and not self.mask_size
        self.vector_shape = space.shape if self._plain and space.shape == (self.size,) else None
        """The shape of an observation that is its own row, if the space has such observations."""
        self._states = range(0)
        if isinstance(space, spaces.Discrete) and not self.mask_size and not space.start:
            self._states = range(space.n)

    def rows(self, observations: Any, count: int, masks: Any = None) -> Array:
        """Return rows of [count, size] for observations that are batched as a vector environment's are."""
        if self._plain and np.shape(observations) == (count, *(self.space.shape or ())):
            return np.array(observations, self.dtype).reshape(count, -1)
        rows = np.zeros((count, self.size), self.dtype)
        if isinstance(self.space, spaces.Dict) and isinstance(observations, list):
            for index, observation in enumerate(observations):
                self.write(rows[index], observation, None if masks is None else masks[index])
            return rows
        for part in self.parts:
            _fill(rows[:, part.columns], part, np.asarray(part.of(observations)), (count,))
        self._fill_mask(rows, observations, masks)
        return rows

    def write(self, row: Array, observation: Any, mask: Any = None) -> None:
        """Put one observation into a row."""
        if self._plain and getattr(observation, "shape", None) == self.space.shape:
            row[:] = observation if self.vector_shape else observation.reshape(-1)
            return
        row[:] = 0
        if isinstance(observation, int | np.integer) and int(observation) in self._states:
            row[int(observation)] = 1
            return
        for part in self.parts:
            if part.capacity:
                _fill_set(row[part.columns], part, part.of(observation))
            else:
                _fill(row[None, part.columns], part, np.asarray(part.of(observation)), ())
        if self._chosen_from:
            allowed = row[self.width : self.width + self.choices]
            allowed[:] = row[self._chosen_from.columns][-self.choices :]
            if (mask := action_mask_in(None, observation, {MASK: mask})) is not None:
                flags, mask = self._layout.split_mask(mask, int(allowed.sum()))
                allowed[: 0 if flags is None else len(flags)] = () if flags is None else flags
        self._fill_mask(row[None], observation, mask)

    def check_resolution(self) -> None:
        """Refuse a `Box` whose values are so far from zero that float32 merges them."""
        for part in (each for each in self.parts if isinstance(each.space, spaces.Box)):
            low, high = (np.ravel(getattr(part.space, bound)).astype(float) for bound in ("low", "high"))
            merged = (high > low) & (high - low < _NARROWEST * np.maximum(abs(low), abs(high)))
            if part.space.dtype != np.float32 and merged.any():
                raise InputError(
                    f"'{part.name}' goes from {low[merged][0]:.12g} to {high[merged][0]:.12g}, which a "
                    "network's float32 cannot tell apart; subtract the offset in the environment"
                )

    def batch_size(self, observations: Any) -> int | None:
        """Return how many observations these are, or None for a single one."""
        return batch_size(self.space, observations)

    def _fill_mask(self, rows: Array, observations: Any, masks: Any) -> None:
        if not self.given_mask_size:
            return
        if masks is None and isinstance(observations, dict):
            masks = observations.get(MASK)
        if masks is not None and np.size(masks) != len(rows) * self.given_mask_size:
            raise InputError(
                f"the action mask has {np.size(masks) // len(rows)} entries, not {self.given_mask_size}"
            )
        rows[:, self.given_mask] = 1 if masks is None else np.reshape(masks, (len(rows), -1)) != 0


def batch_size(space: spaces.Space[Any], observations: Any) -> int | None:
    """Return how many observations these are, or None for a single one.

    A batch has a leading axis on each part. With sets of candidates, it is a list of observations.
    """
    if isinstance(space, spaces.Sequence):
        is_batch = len(observations) and np.ndim(observations[0]) > len(space.feature_space.shape or ())
        return len(observations) if is_batch else None
    if isinstance(space, spaces.Dict) and any(isinstance(part, spaces.Sequence) for part in space.values()):
        return len(observations) if isinstance(observations, list | tuple) else None
    if isinstance(space, spaces.Dict) and isinstance(observations, list):
        return len(observations)
    path, leaf = next(each for each in leaves(space, ()) if each[0] != (MASK,))
    shape = np.shape(Part(path, leaf, slice(0)).of(observations))
    return shape[0] if len(shape) == len(leaf.shape or ()) + 1 else None


def leaves(
    space: spaces.Space[Any], path: tuple[Any, ...]
) -> Iterator[tuple[tuple[Any, ...], spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(child, (*path, key))
    elif isinstance(space, _FLAT) or (
        _is_set(space) and all(isinstance(key, str) for key in path) and len(path) < 2
    ):
        yield path, space
    else:
        raise InputError(
            f"no agent can observe {space}. They take Box, Discrete, MultiDiscrete, MultiBinary, a Dict or "
            "Tuple of those, and Candidates alone or in a Dict."
        )


def _is_set(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Sequence) and isinstance(space.feature_space, spaces.Box)


def _fill_set(columns: Array, part: Part, members: Any) -> None:
    count = len(members)
    if count > part.capacity:
        raise TooManyCandidates(part.name, count)
    values = np.ravel(members)
    if len(values) != count * part.features:
        raise InputError(
            f"'{part.name}' has shape {np.shape(members)}, and each candidate needs {part.features} numbers"
        )
    columns[: len(values)] = values
    columns[-part.capacity :][:count] = 1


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
