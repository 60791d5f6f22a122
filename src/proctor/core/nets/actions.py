"""An action space as a row of tokens, one for each discrete or continuous part."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor.core.errors import InputError
from proctor.core.nets.distributions import Bernoulli, Categorical, ClippedNormal, Distribution
from proctor.core.spaces import Choice


class ActionLayout:
    """Says which tokens and which network outputs belong to which part of an action.

    A Choice comes first among the tokens, wherever it stands in the space: the other parts depend on it.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        leaves = list(_leaves(space))
        choices = [leaf for leaf in leaves if isinstance(leaf, Choice)]
        if len(choices) > 1:
            raise InputError(f"an action can hold one Choice, and {space} holds {len(choices)}")
        self.choice = choices[0] if choices else None
        self.parts = [part for leaf in leaves for part in _distributions(leaf)]
        self.outputs = len(choices) + sum(part.size for part in self.parts)
        self.tokens = len(choices) + sum(part.tokens for part in self.parts)

    def split_mask(
        self, mask: Any, candidates: int
    ) -> tuple[NDArray[np.bool_] | None, NDArray[np.bool_] | None]:
        """Split an action mask into the entries for a Choice's candidates, which come first, and the rest."""
        flags = np.ravel(mask) != 0
        categorical = sum(part.size for part in self.parts if isinstance(part, Categorical))
        discrete = sum(part.size for part in self.parts if not isinstance(part, ClippedNormal))
        if not self.choice or (discrete and len(flags) in (categorical, discrete)):
            return None, flags
        rest = len(flags) - candidates
        if rest < 0 or (discrete and rest not in (0, categorical, discrete)):
            raise InputError(
                f"the action mask has {len(flags)} entries, and there are {candidates} candidates"
            )
        # A mask of fixed length may be longer than the list of candidates.
        return flags[:candidates], flags[candidates:] if discrete and rest else None

    def encode(self, action: Any) -> NDArray[np.float32]:
        pairs = zip(_leaves(self.space), _values(self.space, action), strict=True)
        choice_first = sorted(pairs, key=lambda pair: not isinstance(pair[0], Choice))
        return np.concatenate([np.ravel(_encode(*pair)) for pair in choice_first], dtype=np.float32)

    def decode(self, tokens: NDArray[np.float32]) -> Any:
        rest = iter(tokens[1:] if self.choice else tokens)
        return _decode(self.space, rest, int(tokens[0]))


def _leaves(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for child in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(child)
    else:
        yield space


def _values(space: spaces.Space[Any], action: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _values(child, action[key])
    else:
        yield action


def _distributions(leaf: spaces.Space[Any]) -> list[Distribution]:
    match leaf:
        case Choice():
            return []
        case spaces.Discrete():
            return [Categorical(int(leaf.n))]
        case spaces.MultiDiscrete():
            return [Categorical(int(size)) for size in leaf.nvec.flat]
        case spaces.MultiBinary():
            return [Bernoulli(int(np.prod(leaf.shape)))]
        case spaces.Box() if leaf.is_bounded() and np.issubdtype(leaf.low.dtype, np.floating):
            return [ClippedNormal(leaf.low.size)]
    raise InputError(
        f"{leaf} is not supported as an action. Use Choice, Discrete, MultiDiscrete, MultiBinary, "
        "a bounded Box of floats, or a Dict or Tuple of those."
    )


def _encode(leaf: spaces.Space[Any], value: Any) -> Any:
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return np.asarray(value) - leaf.start
    if isinstance(leaf, spaces.Box):
        width = np.where(leaf.high > leaf.low, leaf.high - leaf.low, 1)
        return 2 * (np.asarray(value, leaf.dtype) - leaf.low) / width - 1
    return value


def _decode(space: spaces.Space[Any], tokens: Iterator[float], chosen: int) -> Any:
    match space:
        case Choice():
            return chosen
        case spaces.Dict():
            return {key: _decode(child, tokens, chosen) for key, child in space.items()}
        case spaces.Tuple():
            return tuple(_decode(child, tokens, chosen) for child in space)
        case spaces.Discrete():
            return int(next(tokens)) + int(space.start)
    shape = space.shape or ()
    values = np.fromiter(tokens, np.float64, count=int(np.prod(shape))).reshape(shape)
    if isinstance(space, spaces.Box):
        share = (values + 1) / 2
        values = np.clip((1 - share) * space.low + share * space.high, space.low, space.high)
    elif isinstance(space, spaces.MultiDiscrete):
        values = values + space.start
    return np.asarray(values, space.dtype)
