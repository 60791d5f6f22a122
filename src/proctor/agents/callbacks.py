"""Ready-made callbacks for `learn`."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from proctor.agents.agent import Agent
from proctor.agents.envs.make import find_source
from proctor.agents.evaluation import validation_return
from proctor.agents.saving import AgentState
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
        self.folder = folder
        self.every = every
        self.episodes = episodes
        self.stop_at = stop_at
        self.max_episode_steps = max_episode_steps
        self.history: list[tuple[int, float]] = []
        """Each validation's step and mean return."""
        self._stored_score = -math.inf
        self._source = None if env is None else find_source(env)

    @property
    def best(self) -> float:
        return max([self._stored_score, *(score for _, score in self.history)])

    def __call__(self, agent: Agent[Any]) -> bool:
        if agent.steps // self.every <= (self.history[-1][0] // self.every if self.history else 0):
            return True
        validate = partial(
            validation_return, agent, self._source or agent._source, self.episodes, self.max_episode_steps
        )
        score = validate()
        if self.folder:
            self._keep(agent, Path(self.folder), score, validate)
        self.history.append((agent.steps, score))
        return self.stop_at is None or score < self.stop_at

    def _keep(self, agent: Agent[Any], folder: Path, score: float, validate: Callable[[], float]) -> None:
        state = AgentState(agent)
        state.validation = (
            None if self._source else {"episodes": self.episodes, "max_steps": self.max_episode_steps}
        )
        with agent._folders.writing(folder, state) as checkpoints:
            if not self.history and checkpoints.best.exists():
                checkpoints.rescore_best(validate)
                self._stored_score = checkpoints.position.best_score or 0.0
            if score >= self.best:
                checkpoints.offer(agent.steps, score)
        agent._folders.validators[folder.resolve()] = validate
