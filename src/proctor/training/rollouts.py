"""Playing episodes in step, so that one forward pass serves all that are live."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from proctor.core.episode import Episode, Group, Turn
from proctor.core.errors import InputError
from proctor.core.observations import snapshot
from proctor.core.policy import Policy
from proctor.core.problems import Ticket, generator
from proctor.core.task import Rule, Task


def play(
    task: Task[Any],
    player: Policy | Rule,
    tickets: Sequence[Ticket],
    problems: Sequence[Any] | None = None,
    *,
    size: int = 1,
    sample: bool = False,
) -> list[Group]:
    """`size` episodes of each problem. A policy takes its likeliest actions unless told to `sample`.

    Pass `problems` where the tickets have been drawn already.
    """
    problems = [ticket.draw(task) for ticket in tickets] if problems is None else problems
    groups = [
        [_Attempt(task, problem, ticket.seed, member) for member in range(size)]
        for ticket, problem in zip(tickets, problems, strict=True)
    ]
    live = [attempt for group in groups for attempt in group]
    while live:
        for attempt, turn in zip(live, _turns(player, live, sample), strict=True):
            attempt.take(turn)
        live = [attempt for attempt in live if not attempt.over]
    return [
        Group(ticket.level, tuple(attempt.episode() for attempt in group))
        for ticket, group in zip(tickets, groups, strict=True)
    ]


def mean_scores(episodes: Sequence[Episode]) -> dict[str, float]:
    """Each score's mean over the episodes that have it, and the mean of each reward component."""
    values = defaultdict(list)
    judged = any(episode.success is not None for episode in episodes)
    for episode in episodes:
        for name, value in episode.scores(judged=judged).items():
            values[name].append(value)
    components = dict.fromkeys(name for episode in episodes for name in episode.rewards)
    for name in () if list(components) == ["reward"] else components:
        values[f"reward/{name}"] = [episode.rewards.get(name, 0.0) for episode in episodes]
    return {name: float(np.mean(each)) for name, each in values.items()}


class _Attempt:
    """An episode under way."""

    def __init__(self, task: Task[Any], problem: Any, seed: int, member: int) -> None:
        self.task, self.env = task, task.env(problem)
        self.rng = generator("actions", seed, member)
        self.observation = snapshot(self.env.reset(seed=seed % 2**32)[0])
        self.turns: list[Turn] = []
        self.rewards: dict[str, float] = {}
        self.metrics: dict[str, float] = {}
        self.success: bool | None = None
        self.over = self.truncated = False

    def take(self, turn: Turn) -> None:
        observation, reward, terminated, truncated, info = self.env.step(turn.action)
        self.observation = snapshot(observation)
        self.turns.append(replace(turn, note=str(info["note"])) if "note" in info else turn)
        for name, value in info.get("rewards", {"reward": reward}).items():
            weight = self.task.weights.get(name, 1.0)
            totals = self.rewards if weight else self.metrics
            totals[name] = totals.get(name, 0.0) + (weight or 1.0) * self._finite(name, value)
        self.metrics.update(
            {name: self._finite(name, value) for name, value in info.get("metrics", {}).items()}
        )
        if "success" in info:
            self.success = bool(info["success"])
        self.truncated = not terminated and bool(truncated or len(self.turns) >= self.task.max_turns)
        self.over = bool(terminated) or self.truncated
        if self.over:
            self.env.close()

    def episode(self) -> Episode:
        truncated = self.truncated or any(turn.cut for turn in self.turns)
        return Episode(tuple(self.turns), self.rewards, self.metrics, self.success, truncated)

    def _finite(self, name: str, value: Any) -> float:
        if value is None or not math.isfinite(value):
            raise InputError(
                f"{type(self.task).__name__}: '{name}' is {value} on turn {len(self.turns)}, after "
                f"the action {self.turns[-1].action!r:.80}; rewards and metrics must be finite numbers"
            )
        return float(value)


def _turns(player: Policy | Rule, live: Sequence[_Attempt], sample: bool) -> list[Turn]:
    if isinstance(player, Policy):
        rngs = [attempt.rng for attempt in live] if sample else None
        return player.act([attempt.observation for attempt in live], rngs)
    return [
        Turn(attempt.observation, player(attempt.env, attempt.observation, attempt.rng)) for attempt in live
    ]
