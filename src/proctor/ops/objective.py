"""The group objective: a weighted sum, over tokens, of a surrogate, a KL penalty and an entropy bonus."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from proctor.core.errors import did_you_mean
from proctor.core.settings import Settings

PRESETS: Mapping[str, Mapping[str, Any]] = {
    "grpo": {},
    "dr_grpo": {"weights": "constant", "scale_advantages": False, "kl": 0},
    "dapo": {
        "weights": "token",
        "kl": 0,
        "clip_high": 0.28,
        "dynamic_sampling": True,
        "mask_truncated": True,
        "overlong_buffer": 0.2,
    },
    "gspo": {"ratio": "episode", "kl": 0, "clip_low": 3e-4, "clip_high": 4e-4},
    "dgro": {"surrogate": "dgro", "weights": "sum", "scale_advantages": False, "kl": 0},
    "flow_grpo": {"weights": "turn", "kl": 0.001},
}


class Objective(Settings):
    """A member of the GRPO family, as data. A preset gives the defaults, and each switch stands alone."""

    preset: str = "grpo"
    """The member of the GRPO family that gives the other keys their defaults."""
    scale_advantages: bool | Literal["batch"] = True
    """Divide advantages by their group's standard deviation, or by the whole `batch`'s."""
    surrogate: Literal["clipped", "dgro"] = "clipped"
    """The loss of a token."""
    ratio: Literal["token", "episode"] = "token"
    """Clip each token's probability ratio, or the episode's geometric mean of them."""
    clip_low: float = Field(default=0.2, gt=0, le=1)
    """How far the ratio may fall below 1."""
    clip_high: PositiveFloat = 0.2
    """How far the ratio may rise above 1."""
    dgro_gain: PositiveFloat = 1.0
    """DGRO's β₁, which multiplies the advantage after any scaling."""
    dgro_restraint: NonNegativeFloat = 0.1
    """DGRO's β₂, which penalises the squared log-ratio."""
    weights: Literal["episode", "turn", "token", "constant", "sum"] = "episode"
    """How tokens are weighted in the loss."""
    kl: NonNegativeFloat = 0.01
    """The weight of the KL penalty for leaving the policy that reinforcement learning started from."""
    kl_by_ratio: bool | None = None
    """Weight the KL penalty by the probability ratio, which makes its gradient unbiased."""
    entropy: NonNegativeFloat = 0.0
    """The bonus for each nat of a token's entropy. It keeps a policy trying alternatives."""
    discount: float = Field(default=1.0, gt=0, le=1)
    """A turn's advantage is multiplied by this once for each later turn."""
    dynamic_sampling: bool = False
    """Replace flat groups with new problems."""
    max_refills: NonNegativeInt = 3
    """The most further batches that dynamic sampling draws in one step."""
    mask_truncated: bool = False
    """Give a truncated episode no loss."""
    overlong_buffer: float = Field(default=0.0, ge=0, le=1)
    """The last share of `max_tokens`, over which the length penalty falls from 0 to −1."""
    max_tokens: PositiveInt | None = None
    """The most tokens in an episode. By default, the most in a turn times the most turns."""

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        given = {"preset": given} if isinstance(given, str) else given
        if not isinstance(given, Mapping):
            return given
        name = re.sub(r"[-. ]+", "_", str(given.get("preset", "grpo")).lower())
        if name not in PRESETS:
            raise ValueError(f"has no preset '{given['preset']}'; {did_you_mean(name, PRESETS)}")
        return {**PRESETS[name], **given, "preset": name}


def token_weights(
    objective: Objective, counts: Tensor, episodes: Tensor, truncated: Tensor | None = None
) -> Tensor:
    """Return the weight of each token in a turn. [turns], [turns], [episodes] -> [turns].

    `counts` are the turns' numbers of tokens, and `episodes` their episodes' indices, from 0 with no gaps.
    Among B episodes, for one of n tokens in T turns, w is 1/(B·n) by episode, 1/(B·T·count) by turn, 1/Σn by
    token, 1/(B·max_tokens) if constant, and 1/B as a sum. A masked episode counts in B, not in Σn.
    """
    turns = torch.bincount(episodes)
    kept = torch.ones_like(counts)
    if objective.mask_truncated and truncated is not None:
        kept = kept.masked_fill(truncated[episodes], 0.0)
    match objective.weights:
        case "token":
            return kept / (kept * counts).sum().clamp(min=1)
        case "turn":
            return kept / (len(turns) * turns[episodes] * counts)
        case "constant":
            assert objective.max_tokens is not None
            return kept / (len(turns) * objective.max_tokens)
        case "sum":
            return kept / len(turns)
    return kept / (len(turns) * _episode_sums(counts, episodes))


def turn_advantages(objective: Objective, advantages: Tensor, episodes: Tensor) -> Tensor:
    """Every turn gets its episode's advantage, times γ^(later turns). [episodes], [turns] -> [turns]."""
    last = torch.bincount(episodes).cumsum(dim=0) - 1
    later = last[episodes] - torch.arange(len(episodes), device=episodes.device)
    return advantages[episodes] * objective.discount ** later.to(advantages)


def overlong_penalty(objective: Objective, lengths: Tensor) -> Tensor:
    """Return 0 up to L_max − L_cache tokens, falling linearly to −1 at L_max. From DAPO, arXiv 2503.14476."""
    if not objective.overlong_buffer:
        return torch.zeros_like(lengths)
    assert objective.max_tokens is not None
    cache = objective.overlong_buffer * objective.max_tokens
    return ((objective.max_tokens - cache - lengths) / cache).clamp(-1, 0)


def token_losses(
    objective: Objective,
    log_probs: Tensor,
    sampled: Tensor,
    reference: Tensor | None,
    advantages: Tensor,
    mask: Tensor,
    episodes: Tensor,
    sampler: Tensor | None = None,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return each token's loss, and what to log of it. `advantages` and `episodes` are [turns].

    The rest are [turns, tokens]: log π now, when sampled and at the start, and which tokens are real. If
    the tokens came from a `sampler` that rounds differently, its log-probabilities correct for that.
    """
    log_probs = log_probs.masked_fill(~mask, 0.0)
    credit = advantages.unsqueeze(1)
    log_ratios = log_probs - sampled
    figures = {"drift": kl_estimate(sampled, log_probs.detach())}
    if objective.surrogate == "dgro":
        losses = dgro_surrogate(objective, log_probs, log_ratios, credit, mask, episodes)
    else:
        ratio = ratios(objective, log_ratios, mask, episodes)
        bounds = 1 - objective.clip_low, 1 + objective.clip_high
        losses, figures["clipped"] = clipped_surrogate(ratio, credit, *bounds)
    if sampler is not None:
        figures["sampler_gap"] = (sampled - sampler).abs()
        losses = losses * sampler_weights(sampled, sampler)
    if objective.entropy:
        # E[ρ·log π_old] has the gradient of minus the entropy, and needs only the sampled tokens.
        losses = losses + objective.entropy * log_ratios.exp() * sampled
    if reference is not None:
        figures["kl"] = kl_estimate(log_probs, reference)
        figures["kl"] = figures["kl"] * log_ratios.exp() if objective.kl_by_ratio else figures["kl"]
        losses = losses + objective.kl * figures["kl"]
    return losses, figures


def sampler_weights(log_probs: Tensor, sampler: Tensor, cap: float = 2.0) -> Tensor:
    """Return the truncated importance weights min(π/π_sampler, cap) of tokens. From Ionides, 2008."""
    return (log_probs - sampler).exp().clamp(max=cap)


def ratios(objective: Objective, log_ratios: Tensor, mask: Tensor, episodes: Tensor) -> Tensor:
    """Return ρ = π/π_old. [turns, tokens], [turns, tokens], [turns] -> [turns, tokens]."""
    log_ratios = log_ratios.masked_fill(~mask, 0.0)
    if objective.ratio == "episode":
        counts = mask.sum(dim=1).to(log_ratios.dtype)
        means = _episode_sums(log_ratios.sum(dim=1), episodes) / _episode_sums(counts, episodes)
        log_ratios = means.unsqueeze(1).expand_as(log_ratios)
    return log_ratios.exp()


def clipped_surrogate(
    ratio: Tensor, advantages: Tensor, lowest: float | Tensor, highest: float | Tensor
) -> tuple[Tensor, Tensor]:
    """Return −min(ρA, clip(ρ, lowest, highest)·A), and where the clip binds. From PPO, arXiv 1707.06347."""
    # Where it binds there is no gradient, so the clipped side stays out of the graph.
    costs = -advantages
    plain, clipped = ratio * costs, ratio.detach().clamp(lowest, highest) * costs  # type: ignore[arg-type]
    binds = clipped > plain
    return torch.where(binds, clipped, plain), binds


def dgro_surrogate(
    objective: Objective,
    log_probs: Tensor,
    log_ratios: Tensor,
    credit: Tensor,
    mask: Tensor,
    episodes: Tensor,
) -> Tensor:
    """Return terms whose sum over an episode is −β₁·A·log π(y) + β₂·log²(π(y)/π_old(y)). arXiv 2505.12951."""
    whole = _episode_sums(log_ratios.sum(dim=1), episodes)
    restraint = whole.square() / _episode_sums(mask.sum(dim=1).to(whole), episodes)
    return objective.dgro_restraint * restraint.unsqueeze(1) - objective.dgro_gain * credit * log_probs


def kl_estimate(log_probs: Tensor, reference: Tensor) -> Tensor:
    """Return e^d − d − 1 with d = log π_ref − log π: unbiased for KL(π ‖ π_ref), and never negative."""
    gap = reference - log_probs
    return gap.expm1() - gap


def _episode_sums(values: Tensor, episodes: Tensor) -> Tensor:
    """Return, for each turn, the sum of `values` over its episode."""
    return values.new_zeros(int(episodes.max()) + 1).index_add(0, episodes, values)[episodes]
