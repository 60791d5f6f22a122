"""Actions in batches: sampling and scoring their tokens, masking them, and handing them to environments."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import Tensor

from proctor.agents.envs.observation_encoder import Array
from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import MASKED, Bernoulli, Categorical, Distribution
from proctor.core.spaces import Choice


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
            return torch.from_numpy(rng.gumbel(size=(*shape, self.outputs)).astype(np.float32))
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
        if isinstance(self.space, spaces.Discrete):
            start = int(self.space.start)
            return [int(token) + start for (token,) in tokens.tolist()]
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
            share = tokens.reshape(-1, *space.shape) * 0.5 + 0.5
            values = (1 - share) * space.low + share * space.high
            return np.minimum(np.maximum(values, space.low), space.high).astype(space.dtype, copy=False)
        batch: Any = create_empty_array(space, len(tokens))
        return concatenate(space, self.each(tokens), batch)

    def _split(self, outputs: Tensor) -> Iterator[tuple[Distribution, Tensor]]:
        return zip(self.parts, _pieces(outputs, self._sizes), strict=True)

    def _by_token(self, values: Tensor) -> Sequence[Tensor]:
        return _pieces(values, self._widths)


def _pieces(whole: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    return [whole] if len(sizes) == 1 else whole.split_with_sizes(sizes, 1)


def _joined(pieces: list[Tensor]) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=1)
