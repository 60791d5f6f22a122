"""Choosing the tokens of a batch of replies, one step at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from proctor.core.errors import InputError
from proctor.lm.chat.constraints import Constraint
from proctor.ops.tokens import Truncation, sample_tokens, truncated


@dataclass
class Draft:
    """A reply that is being written. Without a generator, it takes the likeliest tokens."""

    room: int
    constraint: Constraint | None
    rng: np.random.Generator | None
    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    """These are under the temperature and the constraint, and before any truncation, as in training."""
    is_whole: bool = False


@dataclass(frozen=True)
class Sampler:
    drafts: Sequence[Draft]
    temperature: float
    truncation: Truncation
    is_over: Callable[[Sequence[int]], bool]

    def __call__(self, live: Sequence[int], logits: Tensor) -> list[int | None]:
        """Add a token to each live draft. Return those tokens, with None where a reply has ended."""
        drafts = [self.drafts[index] for index in live]
        logits = logits.float() / self.temperature
        for row, draft in zip(logits, drafts, strict=True):
            if draft.constraint:
                row.masked_fill_(torch.from_numpy(~draft.constraint.allowed()).to(row.device), -torch.inf)
        log_probs = logits.log_softmax(dim=1)
        if log_probs[:, 0].isnan().any():
            raise InputError("the model's output is not finite; lower the learning rate")
        if rngs := [draft.rng for draft in drafts if draft.rng]:
            uniform = torch.tensor([rng.uniform(1e-7, 1) for rng in rngs], device=logits.device)
            picked = sample_tokens(truncated(log_probs.exp(), self.truncation), uniform)
        else:
            picked = log_probs.argmax(dim=1)
        scores = log_probs.gather(1, picked.unsqueeze(1)).ravel().tolist()
        return list(map(self._extend, drafts, picked.tolist(), scores))

    def _extend(self, draft: Draft, token: int, log_prob: float) -> int | None:
        draft.tokens.append(token)
        draft.log_probs.append(log_prob)
        draft.is_whole = self.is_over(draft.tokens)
        if draft.is_whole or len(draft.tokens) == draft.room:
            return None
        if draft.constraint:
            draft.constraint.advance(token)
        return token
