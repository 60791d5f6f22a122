"""Actions in batches: sampling and scoring their tokens, masking them, and handing them to environments."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from proctor.agents.envs.observation_encoder import Array
from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import MASKED, Bernoulli, Categorical, ClippedNormal, Distribution
from proctor.core.spaces import Choice


class _DirectNormal(ClippedNormal):
    """A clipped normal distribution whose outputs are the means and then the log-deviations themselves."""

    @staticmethod
    def _moments(outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, dim=1)
        return mean, log_std


class ActionCodec:
    """Converts between a network's outputs, action tokens and actions.

    A mask has an entry for each value of each categorical part, in order, and may cover flags too.
    """

    def __init__(self, space: spaces.Space[Any], mask_size: int, choices: int = 0) -> None:
        self.space = space
        self.layout = ActionLayout(space)
        self.tokens = self.layout.tokens
        own = self.layout.parts
        self.parts = [Categorical(choices), *own] if choices else own
        self.outputs = sum(part.size for part in self.parts)
        self._sizes = [part.size for part in self.parts]
        self._widths = [part.tokens for part in self.parts]
        self._lone_choice = isinstance(space, spaces.Discrete | Choice)
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None
        self._is_unit = isinstance(space, spaces.Box) and (space.low == -1).all() and (space.high == 1).all()
        categorical = sum(part.size for part in own if isinstance(part, Categorical))
        discrete = categorical + sum(part.size for part in own if isinstance(part, Bernoulli))
        if mask_size not in (0, categorical, discrete):
            raise InputError(f"the action mask has {mask_size} entries, and {space} needs {discrete}")
        kinds = (Categorical, Bernoulli) if mask_size == discrete else (Categorical,)
        self._masks: list[slice | None] = [slice(0, choices)] if choices else []
        start = choices
        for part in own:
            masked = bool(mask_size) and isinstance(part, kinds)
            self._masks.append(slice(start, start + part.size) if masked else None)
            start += part.size * masked

    def take_log_std_directly(self) -> None:
        """Read the second half of a Box's outputs as log-deviations, with no bounds."""
        self.parts = [_DirectNormal(self.tokens)]

    def masked(self, outputs: Tensor, masks: Tensor) -> Tensor:
        """Return the outputs with each forbidden logit at a probability of zero."""
        pieces = [
            own if span is None else own.masked_fill(masks[:, span] == 0, MASKED)
            for (_, own), span in zip(self._split(outputs), self._masks, strict=True)
        ]
        return _joined(pieces)

    def dead_ends(self, masks: Array) -> Array:
        """Say which of these masks leave some categorical part with no value."""
        empty = np.zeros(len(masks), bool)
        for part, span in zip(self.parts, self._masks, strict=True):
            if span is not None and isinstance(part, Categorical):
                empty |= ~masks[:, span].any(axis=1)
        return empty

    def noise(self, rng: np.random.Generator, *shape: int) -> Tensor:
        """Return noise for `sample`. It is uniform, or for a lone categorical action Gumbel's, which is
        quicker.
        """
        if self._lone_choice:
            waits = rng.standard_exponential((*shape, self.outputs), np.float32)
            return torch.from_numpy(-np.log(np.maximum(waits, 1e-30)))
        return torch.from_numpy(rng.random((*shape, self.tokens), np.float32)).clamp(1e-7, 1 - 1e-7)

    def sample(self, outputs: Tensor, noise: Tensor | None) -> Tensor:
        """Return tokens as [batch, tokens]. Without noise they are the likeliest."""
        if self._lone_choice and noise is not None:
            return (outputs + noise).argmax(1, True).float()
        noises = [None] * len(self.parts) if noise is None else self._by_token(noise)
        return _joined(
            [part.sample(own, each) for (part, own), each in zip(self._split(outputs), noises, strict=True)]
        )

    def sampler(self, noise: Tensor) -> Callable[[int, Tensor], Array]:
        """Given a whole rollout's noise, return a function from a step's number and its outputs to its
        tokens.
        """
        if self._lone_choice and noise.is_cpu:
            gumbels = noise.numpy()
            return lambda step, outputs: (outputs.numpy() + gumbels[step]).argmax(1)[:, None]
        steps = noise.unbind()
        return lambda step, outputs: self.sample(outputs, steps[step]).cpu().numpy()

    def log_prob(self, outputs: Tensor, tokens: Tensor) -> Tensor:
        pairs = zip(self._split(outputs), self._by_token(tokens), strict=True)
        log_probs = _joined([part.log_prob(own, each) for (part, own), each in pairs])
        return log_probs.squeeze(1) if self.tokens == 1 else log_probs.sum(dim=1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return _joined([part.entropy(own) for part, own in self._split(outputs)]).sum(dim=1)

    def each(self, tokens: Array) -> Sequence[Any]:
        """Return one action for each row of tokens."""
        if (first := self._first) is not None:
            values = tokens.astype(np.intp, copy=False).ravel()
            return list((values + first if first else values).tolist())
        if isinstance(self.space, spaces.Box):
            return list(self.batched(tokens))
        return [self.layout.decode(row) for row in tokens]

    def batched(self, tokens: Array) -> Any:
        """Return the actions as a vector environment takes them."""
        space = self.space
        if isinstance(space, spaces.Discrete):
            values = tokens[:, 0].astype(space.dtype)
            return values + space.start if space.start else values
        if isinstance(space, spaces.Box):
            if self._is_unit:
                return tokens.reshape(-1, *space.shape).astype(space.dtype)
            share = tokens.reshape(-1, *space.shape) * 0.5 + 0.5
            values = (1 - share) * space.low + share * space.high
            return np.minimum(np.maximum(values, space.low), space.high).astype(space.dtype, copy=False)
        return stack_actions(space, self.each(tokens))

    def _split(self, outputs: Tensor) -> Iterator[tuple[Distribution, Tensor]]:
        return zip(self.parts, _pieces(outputs, self._sizes), strict=True)

    def _by_token(self, values: Tensor) -> Sequence[Tensor]:
        return _pieces(values, self._widths)


def stack_actions(space: spaces.Space[Any], actions: Sequence[Any]) -> Any:
    """Return actions as a vector environment takes them, with an array for each part of the space."""
    if isinstance(space, spaces.Dict):
        return {key: stack_actions(part, [each[key] for each in actions]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(stack_actions(part, [each[at] for each in actions]) for at, part in enumerate(space))
    return np.array(actions, space.dtype)


def _pieces(whole: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    return [whole] if len(sizes) == 1 else whole.split_with_sizes(sizes, 1)


def _joined(pieces: list[Tensor]) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=1)
