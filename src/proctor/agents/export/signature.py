"""An exported graph's inputs and outputs, and how they stand for observations and actions."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from proctor.agents.envs.observation_encoder import Array, Part, leaves
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import Categorical
from proctor.core.rollouts.step_info import MASK
from proctor.core.spaces import Choice

MEMORY = "memory"
_MOST_CANDIDATES_DRAWN = 7
_FOR_INFINITY = 1e4


@dataclass(frozen=True)
class Signature:
    """The spaces of a policy. `mask_size` counts a mask's entries for all but the candidates of a
    `Choice`."""

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    mask_size: int
    masks_candidates: bool

    @property
    def parts(self) -> dict[str, Part]:
        """The observation's parts by the names of their inputs. A mask is not among them."""
        found = [
            Part(path, leaf, slice(0)) for path, leaf in leaves(self.observation_space, ()) if path != (MASK,)
        ]
        return {input_name(part.path): part for part in found}

    @property
    def has_mask(self) -> bool:
        return bool(self.mask_size or self.masks_candidates or self._mask_space)

    @property
    def _mask_space(self) -> spaces.Space[Any] | None:
        space = self.observation_space
        return space.spaces.get(MASK) if isinstance(space, spaces.Dict) else None

    def examples(self, count: int, rng: np.random.Generator) -> tuple[list[Any], list[Any]]:
        """Draw observations, and for each a mask that allows some action, or None."""
        space = copy.deepcopy(self.observation_space)
        space.seed(int(rng.integers(2**31)))
        layout = ActionLayout(self.action_space)
        observations = [_drawn(space, rng) for _ in range(count)]
        if not self.has_mask:
            return observations, [None] * count
        masks = []
        for observation in observations:
            own = rng.random(self.mask_size) < 0.6
            sizes = (
                [part.size for part in layout.parts if isinstance(part, Categorical)]
                if self.mask_size
                else []
            )
            own[np.cumsum(sizes, dtype=int) - 1] = True
            if layout.choice and self.masks_candidates:
                among = self.parts[input_name((layout.choice.among,))]
                length = len(among.of(observation))
                room = spaces.flatdim(self._mask_space) - self.mask_size if self._mask_space else length
                own = np.concatenate([[True], rng.random(room - 1) < 0.6, own])
            if self._mask_space:
                observation[MASK] = own = own.astype(self._mask_space.dtype)
            masks.append(own)
        return observations, masks

    def feeds(self, observations: Sequence[Any], masks: Sequence[Any]) -> dict[str, Array]:
        """Return the graph's inputs for these observations. Shorter sets are padded with rows of NaN."""
        found = {}
        for name, part in self.parts.items():
            values: list[Array] = [
                np.asarray(part.of(each), _input_type(part.space)) for each in observations
            ]
            found[name] = _stacked(values, np.nan) if part.features else np.stack(values)
        if self.has_mask:
            ends = [len(mask) - self.mask_size for mask in masks]
            first = _stacked(
                [np.asarray(mask[:end], bool) for mask, end in zip(masks, ends, strict=True)], False
            )
            rest = np.array([mask[end:] for mask, end in zip(masks, ends, strict=True)], bool)
            found[MASK] = np.concatenate([first, rest], axis=1)
        return found

    def varying_axes(self, name: str) -> dict[int, Any]:
        is_set = name in self.parts and self.parts[name].features
        varies = is_set or (name == MASK and self.masks_candidates and not self._mask_space)
        return dict.fromkeys(range(2 if varies else 1), torch.export.Dim.DYNAMIC)

    def split_mask(
        self, inputs: Mapping[str, Tensor], present: Tensor | None
    ) -> tuple[Tensor | None, Tensor]:
        """Return which of the `present` candidates may be chosen, and the mask of the action's other
        parts."""
        mask = (
            inputs[MASK] if self.has_mask else next(iter(inputs.values())).new_zeros(1, 0, dtype=torch.bool)
        )
        if present is not None and self.masks_candidates:
            present = present & mask.index_select(1, torch.arange(present.shape[1]))
        return present, mask.index_select(1, torch.arange(self.mask_size) + (mask.shape[1] - self.mask_size))


def input_name(path: Sequence[Any]) -> str:
    """Name an input after its key. That of a `Tuple`, or one that the graph has another use for, is
    prefixed."""
    name = ".".join(map(str, path))
    is_plain = path and isinstance(path[0], str) and path[0] not in ("action", MEMORY, f"next_{MEMORY}")
    return name if is_plain else f"observation.{name}".rstrip(".")


def finite(values: Tensor) -> Tensor:
    """Return floats without NaN or infinity. A graph cannot refuse those, and they would undo its mask."""
    return values.float().nan_to_num(0.0, _FOR_INFINITY, -_FOR_INFINITY)


def flattened(space: spaces.Space[Any], values: Tensor) -> Tensor:
    """Return a batch of one part as [batch, size] floats, with discrete values one-hot."""
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return finite(values).reshape(values.shape[0], spaces.flatdim(space))
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    places = values.reshape(values.shape[0], len(sizes)) - torch.tensor(np.ravel(space.start).tolist())
    return torch.cat(
        [functional.one_hot(places[:, at], size) for at, size in enumerate(sizes)], dim=1
    ).float()


def members_of(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return a padded set with zeros in place of its padding, and which of its rows are real."""
    padding = values.isnan()
    return values.masked_fill(padding, 0.0), ~padding.reshape(*values.shape[:2], -1)[:, :, 0]


def action_parts(space: spaces.Space[Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[str, Part]]:
    """Yield each leaf of an action space under the name of its output."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from action_parts(child, (*path, key))
    else:
        yield ".".join(map(str, ("action", *path))), Part(path, space, slice(0))


def decoded(space: spaces.Space[Any], tokens: Tensor) -> list[Tensor]:
    """Return a batch of each part of the action, as `ActionLayout.decode` gives them one at a time."""
    start = int(ActionLayout(space).choice is not None)
    found = []
    for _, part in action_parts(space):
        leaf: Any = part.space
        if isinstance(leaf, Choice):
            found.append(tokens[:, 0].long())
            continue
        size = int(np.prod(leaf.shape))
        values = tokens[:, start : start + size].reshape(tokens.shape[0], *leaf.shape)
        start += size
        if isinstance(leaf, spaces.Box):
            low, high = (torch.tensor(bound.tolist(), dtype=torch.float32) for bound in (leaf.low, leaf.high))
            share = values * 0.5 + 0.5
            found.append(((1 - share) * low + share * high).maximum(low).minimum(high))
        else:
            found.append(values.long() + torch.tensor(np.asarray(getattr(leaf, "start", 0)).tolist()))
    return found


def _input_type(space: spaces.Space[Any]) -> type:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.int64
    return np.uint8 if isinstance(space, spaces.Box) and space.dtype == np.uint8 else np.float32


def _stacked(arrays: Sequence[Array], padding: Any) -> Array:
    stacked = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), padding, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


def _drawn(space: spaces.Space[Any], rng: np.random.Generator) -> Any:
    if isinstance(space, spaces.Dict):
        most = min(_MOST_CANDIDATES_DRAWN, spaces.flatdim(space[MASK]) // 2) if MASK in space.spaces else None
        return {
            key: _drawn(part, rng)[:most] if isinstance(part, spaces.Sequence) else _drawn(part, rng)
            for key, part in space.items()
        }
    if isinstance(space, spaces.Sequence):
        return np.stack(
            [_drawn(space.feature_space, rng) for _ in range(rng.integers(2, _MOST_CANDIDATES_DRAWN))]
        )
    if isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.floating):
        # Bounds of 1e38 stand for none, and no real observation is near them.
        low, high = space.low.astype(float), space.high.astype(float)
        middle = np.clip(0, low, high)
        return rng.uniform(np.maximum(low, middle - 3), np.minimum(high, middle + 3)).astype(space.dtype)
    return space.sample()
