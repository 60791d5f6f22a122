"""The gradient of the group objective, accumulated over micro-batches."""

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
class Lesson:
    """An episode to learn from. `anchors` are each turn's log-probabilities under the starting policy."""

    episode: Episode
    advantage: float
    anchors: Sequence[NDArray[Any]] | None = None
    old_log_probs: Sequence[NDArray[Any]] | None = None
    """Each turn's, before this step's updates. The first pass of `accumulate` sets them."""


class Reference:
    """The weights that a policy had when this was made. It costs a copy of only those that are trained."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.weights = [parameter.detach().clone() for parameter in policy.parameters()]

    def anchored(self, lessons: Sequence[Lesson], micro_batch: int | None) -> list[Lesson]:
        anchored = []
        with torch.no_grad(), self._swapped_in():
            for part in _parts(list(range(len(lessons))), micro_batch):
                turns = [turn for index in part for turn in lessons[index].episode.turns]
                log_probs, mask = self.policy.log_probs(turns)
                rows = map(np.compress, mask.cpu().numpy(), log_probs.cpu().numpy())
                anchored += [
                    replace(lessons[index], anchors=[next(rows) for _ in lessons[index].episode.turns])
                    for index in part
                ]
        return anchored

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
    policy: Policy, objective: Objective, lessons: Sequence[Lesson], micro_batch: int | None
) -> dict[str, float]:
    """Add this rank's share of the objective's gradient, and return that of its value and token means.

    Weights are worked out over all the lessons first, so the gradient does not depend on `micro_batch`.
    """
    counts = torch.tensor(
        [turn.length for each in lessons for turn in each.episode.turns], dtype=torch.float64
    )
    owners, truncated = _owners(lessons), torch.tensor([each.episode.truncated for each in lessons])
    weights = token_weights(objective, counts, owners, truncated)
    advantages = torch.tensor([each.advantage for each in lessons], dtype=torch.float64)
    credits = turn_advantages(objective, advantages, owners)

    # With no term but the surrogate, an episode of no advantage has no gradient and needs no pass.
    bare = not (objective.kl or objective.entropy) and objective.surrogate == "clipped"
    wanted = [index for index, each in enumerate(lessons) if each.advantage or not bare]
    totals: dict[str, float] = defaultdict(float, loss=0.0)
    for part in _parts(list(distributed.share(wanted)), micro_batch):
        own, rows = [lessons[index] for index in part], torch.isin(owners, torch.tensor(part))
        turns = [turn for each in own for turn in each.episode.turns]
        log_probs, mask = policy.log_probs(turns)
        _keep_old_log_probs(own, log_probs, mask, from_this_pass=policy.rounds_coarsely)
        if not torch.is_grad_enabled():
            continue
        sampled = _padded([row for each in own for row in each.old_log_probs or ()], log_probs, mask)
        anchors = (
            _padded([row for each in own for row in each.anchors or ()], log_probs, mask)
            if objective.kl
            else None
        )
        losses, figures = token_losses(
            objective,
            log_probs,
            sampled,
            anchors,
            credits[rows].to(log_probs),
            mask,
            _owners(own).to(mask.device),
        )
        loss = (weights[rows].to(log_probs).unsqueeze(1) * mask * losses).sum()
        backward(loss)
        totals["loss"] += loss.item()
        for name, values in figures.items():
            totals[name] += values[mask].sum().item() / counts.sum().item()
    return dict(totals)


def _keep_old_log_probs(
    lessons: Sequence[Lesson], log_probs: Tensor, mask: Tensor, *, from_this_pass: bool
) -> None:
    if from_this_pass:
        rows = map(np.compress, mask.cpu().numpy(), log_probs.detach().cpu().numpy())
    for lesson in lessons:
        own: list[Any] = [next(rows) if from_this_pass else turn.log_probs for turn in lesson.episode.turns]
        lesson.old_log_probs = lesson.old_log_probs or own


def _owners(lessons: Sequence[Lesson]) -> Tensor:
    return torch.tensor([index for index, each in enumerate(lessons) for _ in each.episode.turns])


def _padded(rows: Sequence[Any], like: Tensor, mask: Tensor) -> Tensor:
    return like.new_zeros(like.shape).masked_scatter(mask, torch.from_numpy(np.concatenate(rows)).to(like))


def _parts(indices: list[int], size: int | None) -> list[list[int]]:
    size = size or max(1, len(indices))
    return [indices[start : start + size] for start in range(0, len(indices), size)]
