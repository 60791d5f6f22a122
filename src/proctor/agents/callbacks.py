"""Ready-made callbacks for `learn`."""

import math
from pathlib import Path
from statistics import fmean
from typing import Any

from proctor.agents.agent import Agent
from proctor.agents.evaluation import best_actions, play, seeds_for
from proctor.agents.saving import save_agent
from proctor.agents.sources import find_source
from proctor.core.errors import InputError


class KeepBest:
    """Every so many steps, plays validation episodes and saves the agent if it has never done better.

    `proctor.load(folder)` then gives that agent. With `stop_at`, learning ends once its return is reached.
    `env` is where to validate, if not in a copy of the agent's own environment.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        every: int = 10_000,
        episodes: int = 10,
        stop_at: float | None = None,
        env: Any = None,
        max_episode_steps: int = 10_000,
    ) -> None:
        if min(every, episodes, max_episode_steps) < 1:
            raise InputError("KeepBest's every, episodes and max_episode_steps must be at least 1")
        self.folder, self.every, self.episodes, self.stop_at = folder, every, episodes, stop_at
        self.max_episode_steps = max_episode_steps
        self.history: list[tuple[int, float]] = []
        """Each validation's step and mean return."""
        self._source = None if env is None else find_source(env)

    @property
    def best(self) -> float:
        return max((score for _, score in self.history), default=-math.inf)

    def __call__(self, agent: Agent[Any]) -> bool:
        if agent.steps // self.every <= (self.history[-1][0] // self.every if self.history else 0):
            return True
        seeds = seeds_for("validation", self.episodes, agent.seed)
        scores = play(
            agent, best_actions(agent), self._source or agent._source, seeds, self.max_episode_steps
        )
        score = fmean(each["reward"] for each in scores)
        if self.folder and score >= self.best:
            save_agent(agent, Path(self.folder), overwrite=False, which="best")
            agent._keeps_best_in.add(Path(self.folder).resolve())
        self.history.append((agent.steps, score))
        return self.stop_at is None or score < self.stop_at
