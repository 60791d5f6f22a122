"""Choosing tokens from a large vocabulary, and scoring them in little memory."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Truncation(NamedTuple):
    """Which of the likeliest tokens may be sampled. They apply in this order, as in transformers."""

    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None


def truncated(probabilities: Tensor, truncation: Truncation) -> Tensor:
    """Zero the probabilities of the tokens that may not be sampled. [rows, vocabulary] -> the same."""
    top_k, top_p, min_p = truncation
    size = probabilities.shape[1]
    if top_k and top_k < size:
        probabilities = _at_least(probabilities, probabilities.topk(top_k).values[:, -1:])
    if top_p and top_p < 1:
        total = probabilities.sum(dim=1, keepdim=True)
        # All rarer tokens together hold less than 1 − p, so they need no sorting.
        count = int((probabilities >= total * (1 - top_p) / size).sum(dim=1).max())
        best = probabilities.topk(count).values
        last = (best.cumsum(dim=1) < total * top_p).sum(dim=1, keepdim=True).clamp(max=count - 1)
        probabilities = _at_least(probabilities, best.gather(1, last))
    if min_p:
        probabilities = _at_least(probabilities, min_p * probabilities.amax(dim=1, keepdim=True))
    return probabilities


def sample_tokens(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """Invert the cumulative distribution at points in (0, 1]. [rows, vocabulary], [rows] -> [rows]."""
    cumulative = probabilities.cumsum(dim=1)
    return torch.searchsorted(cumulative, uniform.unsqueeze(1) * cumulative[:, -1:]).squeeze(1)


def token_log_probs(logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
    """Return log softmax(logits)[rows, tokens]. [any, vocabulary], [count], [count] -> [count].

    The logits are overwritten. Autograd's own way would hold three more tensors of their size.
    """
    scores: Tensor = _InPlaceLogProbs.apply(logits, rows, tokens)  # type: ignore[no-untyped-call]
    return scores


class _InPlaceLogProbs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        shifted = logits.data.sub_(logits.amax(dim=1, keepdim=True))
        chosen = shifted[rows, tokens]
        totals = shifted.exp_().sum(dim=1)
        ctx.kept = shifted, totals, rows, tokens
        return chosen - totals.log()[rows]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        exponentials, totals, rows, tokens = ctx.kept
        del ctx.kept
        by_row = torch.zeros_like(totals).index_add_(0, rows, gradients[0])
        exponentials.mul_(-(by_row / totals).unsqueeze(1))
        return exponentials.index_put_((rows, tokens), gradients[0], accumulate=True), None, None


def _at_least(probabilities: Tensor, least: Tensor) -> Tensor:
    return probabilities.masked_fill(probabilities < least, 0.0)
