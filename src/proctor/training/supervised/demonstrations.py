"""Collecting the expert's episodes, and keeping the good ones."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from proctor.core.episode import Episode, EpisodeState, Turn
from proctor.core.errors import InputError
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.rollouts.scripted import scripted_caller
from proctor.core.settings import Settings
from proctor.core.splits import ProblemRef
from proctor.core.task import Env, Split
from proctor.runs.profile import span
from proctor.runs.ui.terminal import note
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.training.context import RunContext
from proctor.training.supervised.datasets import cached_records

STAGE = "demonstrations"


class DemonstrationSettings(Settings):
    problems: PositiveInt = 1000
    validation_problems: PositiveInt = 200
    keep_failures: bool = False
    """Also clone episodes that the verifier failed, or that were cut short without a verdict."""
    min_reward: float | None = None
    """Leave out episodes that earned less."""
    min_metrics: dict[str, float] = Field(default_factory=dict)
    """Leave out episodes that lack one of these metrics, or have less of it."""


@span("demonstrations")
def collect_demonstrations(
    context: RunContext, settings: DemonstrationSettings
) -> tuple[list[Episode], list[Episode]]:
    """The training and the validation episodes that pass the quality check. All are stored."""
    counts: dict[Split, int] = {"train": settings.problems, "validation": settings.validation_problems}
    kept = {}
    for split, count in counts.items():
        episodes = [_episode(record) for record in cached_records(context, STAGE, split, count, _record)]
        kept[split] = [episode for episode in episodes if _passes(episode, settings)]
        if not kept[split]:
            raise InputError(
                f"none of the expert's {len(episodes)} {split} episodes passed the quality check; "
                "draw more problems, lower demonstrations.min_reward and min_metrics, or set keep_failures"
            )
        if split == "train":
            note(f"kept {len(kept[split])} of {len(episodes)} demonstrations")
    return kept["train"], kept["validation"]


def _passes(episode: Episode, settings: DemonstrationSettings) -> bool:
    failed = episode.truncated if episode.success is None else not episode.success
    poor = settings.min_reward is not None and episode.reward < settings.min_reward
    poor |= any(episode.metrics.get(name, -np.inf) < least for name, least in settings.min_metrics.items())
    return not poor and (settings.keep_failures or not failed)


def _record(task_and_policy: TaskAndPolicy, refs: Sequence[ProblemRef]) -> list[dict[str, Any]]:
    expert = task_and_policy.task.expert()
    assert expert is not None

    call = scripted_caller(expert)

    def checked(env: Env, observation: Any, rng: np.random.Generator, action_mask: Any) -> Any:
        action = call(env, EpisodeState(observation, action_mask), rng)
        if not env.action_space.contains(action):
            raise InputError(f"the expert's action {action!r:.80} is not in {env.action_space}")
        return action

    episodes = [group.episodes[0] for group in collect_rollouts(task_and_policy.task, checked, refs)]
    return [
        {
            **vars(episode),
            "turns": [(turn.observation, turn.action) for turn in episode.turns],
            "masks": [None if _holds_mask(turn) else turn.action_mask for turn in episode.turns],
            "level": ref.level,
            "seed": ref.seed,
        }
        for ref, episode in zip(refs, episodes, strict=True)
    ]


def _episode(record: dict[str, Any]) -> Episode:
    steps = zip(record["turns"], record.get("masks") or repeat(None), strict=False)
    turns = tuple(Turn(observation, action, action_mask=mask) for (observation, action), mask in steps)
    return Episode(turns, record["rewards"], record["metrics"], record["success"], record["truncated"])


def _holds_mask(turn: Turn) -> bool:
    return isinstance(turn.observation, dict) and "action_mask" in turn.observation
