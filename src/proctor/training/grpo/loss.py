"""The GRPO loss and its gradient, accumulated over micro-batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from proctor.core.episode import Episode
from proctor.core.parallel import distributed
from proctor.core.policy import Policy
from proctor.ops.objective import Objective, token_losses, token_weights, turn_advantages
from proctor.training.gradients import backward


@dataclass
class TrainingSample:
    """An episode to learn from. `ref_log_probs` are each turn's log-probabilities under the starting
    policy."""

    episode: Episode
    advantage: float
    ref_log_probs: Sequence[NDArray[Any]] | None = None
    old_log_probs: Sequence[NDArray[Any]] | None = None
    """Each turn's log-probabilities before this step's updates. The first pass of `accumulate` sets them."""


class ReferencePolicy:
    """The frozen starting policy of the KL term. It costs a copy of only those weights that are trained."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.weights = [parameter.detach().clone() for parameter in policy.parameters()]

    def with_ref_log_probs(
        self, samples: Sequence[TrainingSample], micro_batch: int | None
    ) -> list[TrainingSample]:
        with_ref_log_probs = []
        with torch.no_grad(), self._swapped_in():
            for part in _parts(list(range(len(samples))), micro_batch):
                turns = [turn for index in part for turn in samples[index].episode.turns]
                log_probs, mask = self.policy.log_probs(turns)
                rows = map(np.compress, mask.cpu().numpy(), log_probs.cpu().numpy())
                with_ref_log_probs += [
                    replace(samples[index], ref_log_probs=[next(rows) for _ in samples[index].episode.turns])
                    for index in part
                ]
        return with_ref_log_probs

    @contextmanager
    def _swapped_in(self) -> Iterator[None]:
        def swap() -> None:
            for parameter, other in zip(self.policy.parameters(), self.weights, strict=True):
                held = parameter.clone()
                parameter.copy_(other)
                other.copy_(held)

        swap()
        try:
            yield
            # The other ranks read this one's shards, so those stay in until all have finished.
            if distributed.WORLD.lockstep:
                distributed.WORLD.lockstep.finish()
        finally:
            swap()


def accumulate(
    policy: Policy, objective: Objective, samples: Sequence[TrainingSample], micro_batch: int | None
) -> dict[str, float]:
    """Add this rank's share of the objective's gradient, and return its share of the loss and of the logged
    means.

    Token weights are worked out over all the samples first, so the gradient does not depend on `micro_batch`.
    """
    counts = torch.tensor(
        [turn.length for each in samples for turn in each.episode.turns], dtype=torch.float64
    )
    owners = _owners(samples)
    truncated = torch.tensor([each.episode.truncated for each in samples])
    weights = token_weights(objective, counts, owners, truncated)
    advantages = torch.tensor([each.advantage for each in samples], dtype=torch.float64)
    credits = turn_advantages(objective, advantages, owners)

    # With no term but the surrogate, an episode of no advantage has no gradient and needs no pass.
    bare = not (objective.kl or objective.entropy) and objective.surrogate == "clipped"
    wanted = [index for index, each in enumerate(samples) if each.advantage or not bare]
    totals: dict[str, float] = defaultdict(float, loss=0.0)
    for part in _parts(list(distributed.local_shard(wanted)), micro_batch):
        own = [samples[index] for index in part]
        rows = torch.isin(owners, torch.tensor(part))
        turns = [turn for each in own for turn in each.episode.turns]
        log_probs, mask = policy.log_probs(turns)
        _keep_old_log_probs(own, log_probs, mask, from_this_pass=policy.rounds_coarsely)
        if not torch.is_grad_enabled():
            continue
        sampled = _padded([row for each in own for row in each.old_log_probs or ()], log_probs, mask)
        ref_log_probs = (
            _padded([row for each in own for row in each.ref_log_probs or ()], log_probs, mask)
            if objective.kl
            else None
        )
        sampler = (
            _padded([turn.log_probs for turn in turns], log_probs, mask) if policy.rounds_coarsely else None
        )
        losses, figures = token_losses(
            objective,
            log_probs,
            sampled,
            ref_log_probs,
            credits[rows].to(log_probs),
            mask,
            _owners(own).to(mask.device),
            sampler,
        )
        loss = (weights[rows].to(log_probs).unsqueeze(1) * mask * losses).sum()
        backward(loss)
        totals["loss"] += loss.item()
        for name, values in figures.items():
            totals[name] += values[mask].sum().item() / counts.sum().item()
    return dict(totals)


def _keep_old_log_probs(
    samples: Sequence[TrainingSample], log_probs: Tensor, mask: Tensor, *, from_this_pass: bool
) -> None:
    if from_this_pass:
        rows = map(np.compress, mask.cpu().numpy(), log_probs.detach().cpu().numpy())
    for sample in samples:
        own: list[Any] = [next(rows) if from_this_pass else turn.log_probs for turn in sample.episode.turns]
        sample.old_log_probs = sample.old_log_probs or own


def _owners(samples: Sequence[TrainingSample]) -> Tensor:
    return torch.tensor([index for index, each in enumerate(samples) for _ in each.episode.turns])


def _padded(rows: Sequence[Any], like: Tensor, mask: Tensor) -> Tensor:
    return like.new_zeros(like.shape).masked_scatter(mask, torch.from_numpy(np.concatenate(rows)).to(like))


def _parts(indices: list[int], size: int | None) -> list[list[int]]:
    size = size or max(1, len(indices))
    return [indices[start : start + size] for start in range(0, len(indices), size)]
