"""Collecting the expert's episodes, and keeping the good ones."""

import json
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from proctor.core.episode import Episode, EpisodeState, Turn
from proctor.core.errors import InputError
from proctor.core.rollouts.collect import RunningEpisode, collect_rollouts
from proctor.core.rollouts.deadline import Deadline
from proctor.core.rollouts.guard import draw
from proctor.core.rollouts.scripted import scripted_caller
from proctor.core.settings import Settings
from proctor.core.splits import ProblemRef, split_of
from proctor.core.task import Env, Split
from proctor.core.text import Replies
from proctor.runs.profile import span
from proctor.runs.ui.terminal import note
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.training.context import RunContext
from proctor.training.supervised.datasets import cached_records

STAGE = "demonstrations"


class DemonstrationSettings(Settings):
    file: Path | None = None
    """Logged episodes to use in place of the expert's: a table, an NPZ file or a Minari data set's folder."""
    problems: PositiveInt = 1000
    """The number of problems that the expert solves for training."""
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
    """Return the training and the validation episodes that pass the quality check."""
    if settings.file:
        found = _logged(context, settings.file)
    else:
        counts: dict[Split, int] = {"train": settings.problems, "validation": settings.validation_problems}
        found = {
            split: list(map(_episode, cached_records(context, STAGE, split, count, _record)))
            for split, count in counts.items()
        }
    kept = {
        split: [episode for episode in episodes if _passes(episode, settings)]
        for split, episodes in found.items()
    }
    for split, episodes in found.items():
        if not kept[split]:
            raise InputError(
                f"none of the expert's {len(episodes)} {split} episodes passed the quality check; "
                "draw more problems, lower demonstrations.min_reward and min_metrics, or set keep_failures"
            )
    held_out = f", and {len(kept['validation'])} more for validation"
    note(f"kept {len(kept['train'])} of {len(found['train'])} demonstrations{held_out}")
    return kept["train"], kept["validation"]


def _logged(context: RunContext, file: Path) -> dict[Split, list[Episode]]:
    """Split logged episodes by the hash of their content, and leave out those that begin as an exam's problem
    does."""
    from proctor.training.supervised.logged_episodes import read_episodes

    task_and_policy = context.task_and_policy
    if isinstance(task_and_policy.actions, Replies):
        raise InputError("demonstrations.file is not for a language model, which clones completions")
    episodes = read_episodes(file, task_and_policy.observations, task_and_policy.actions)
    starts = list(context.workers.map(_first_observations, context.exam_problems()))
    # Where most problems begin alike, a beginning does not tell which problem it is.
    exam_starts = set(starts) if len(set(starts)) > len(starts) / 2 else set()
    unseen = [episode for episode in episodes if _identity(episode.turns[0].observation) not in exam_starts]
    if left_out := len(episodes) - len(unseen):
        noun = "episode" if left_out == 1 else "episodes"
        note(f"{file}: left out {left_out} {noun} with the first observation of an exam problem")
    found: dict[Split, list[Episode]] = {"train": [], "validation": []}
    for episode in unseen:
        split = split_of(_identity([(turn.observation, turn.action) for turn in episode.turns]))
        found["validation" if split == "validation" else "train"].append(episode)
    if not all(found.values()):
        if len(unseen) < 2:
            raise InputError(
                f"{file}: cloning needs two episodes, so that one can be held out for validation"
            )
        found = {"train": unseen[:-1], "validation": unseen[-1:]}
    return found


def _identity(value: Any) -> str:
    """Write a value to six significant digits, which a log keeps even if it was saved as text."""
    shortened = np.vectorize(lambda number: f"{number:.6g}", otypes=[str])
    return json.dumps(
        value, default=lambda array: shortened(np.asarray(array, np.float32)).tolist(), sort_keys=True
    )


def _first_observations(task_and_policy: TaskAndPolicy, refs: Sequence[ProblemRef]) -> list[str]:
    task = task_and_policy.task
    episodes = [RunningEpisode(task, ref, draw(task, ref), Deadline(None)) for ref in refs]
    for episode in episodes:
        episode.env.close()
    return [_identity(episode.observation) for episode in episodes]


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
