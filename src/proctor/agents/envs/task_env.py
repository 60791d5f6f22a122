"""A task as one Gymnasium environment, which draws a new problem at each reset."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym

from proctor.core.episode import Group, Turn
from proctor.core.rollouts.collect import RunningEpisode
from proctor.core.rollouts.deadline import Deadline
from proctor.core.rollouts.guard import draw
from proctor.core.rollouts.step_info import MASK
from proctor.core.splits import LevelMix, sample_problems, split_of_seed
from proctor.core.task import Split, Task

RECORD = "episode_record"
"""The key of `info` under which an episode's last step gives its record."""


@dataclass
class TrainingMix:
    """What the curriculum and the monitor change while an agent learns."""

    levels: LevelMix
    factors: Mapping[str, float] = field(default_factory=dict)
    """The factors on reward components."""


class TaskEnv(gym.Env[Any, Any]):
    """Plays a task's problems. The seed of a reset picks the split, and a reset without one stays in the last
    split.
    """

    def __init__(self, task: Task[Any], mix: TrainingMix) -> None:
        self.task = task
        self.mix = mix
        self.split: Split = "train"
        self.episode: RunningEpisode | None = None
        self.reset(seed=0)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        self.split = self.split if seed is None else split_of_seed(seed)
        number = int(self.np_random.integers(2**62))
        (ref,) = sample_problems(self.split, self.mix.levels, 1, "agent", number)
        ref = replace(ref, place=number % len(self.task.listed(ref.level, ref.split) or [None]))
        problem = draw(self.task, ref)
        with Deadline(self.task.step_timeout) as deadline:
            self.episode = episode = RunningEpisode(self.task, ref, problem, deadline)
        self.observation_space = episode.env.observation_space
        self.action_space = episode.env.action_space
        return episode.observation, _mask_info(episode)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode = self.episode
        assert episode is not None
        with episode.deadline:
            earned = episode.step(Turn(None, action))
        reward = sum(value * self.mix.factors.get(name, 1.0) for name, value in earned.items())
        info = _mask_info(episode)
        if episode.is_over:
            info[RECORD] = Group(episode.ref.level, (episode.record().reweighted(self.mix.factors),))
        return episode.observation, reward, episode.is_over and not episode.truncated, episode.truncated, info

    def close(self) -> None:
        if self.episode is not None and not self.episode.is_over:
            self.episode.env.close()
        self.episode = None


def _mask_info(episode: RunningEpisode) -> dict[str, Any]:
    return {} if episode.action_mask is None else {MASK: episode.action_mask}
