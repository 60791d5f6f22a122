"""Playing episodes in step, so that one forward pass serves all that are live."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from proctor.core.episode import Episode, Group, Turn
from proctor.core.nets.observations import snapshot
from proctor.core.policy import Policy
from proctor.core.rollouts.deadline import Deadline
from proctor.core.rollouts.guard import draw, fresh_copy, guarded
from proctor.core.rollouts.step_info import metrics_in, rewards_in, success_in
from proctor.core.splits import ProblemRef, generator
from proctor.core.task import ScriptedPolicy, Task


def collect_rollouts(
    task: Task[Any],
    player: Policy | ScriptedPolicy,
    refs: Sequence[ProblemRef],
    problems: Sequence[Any] | None = None,
    *,
    size: int = 1,
    sample: bool = False,
) -> list[Group]:
    """`size` episodes of each problem. A policy takes its likeliest actions unless told to `sample`.

    Pass `problems` where the tickets have been drawn already.
    """
    problems = [draw(task, ref) for ref in refs] if problems is None else problems
    with Deadline(task.step_timeout) as deadline:
        groups = [
            [_Attempt(task, ref, problem, member, deadline) for member in range(size)]
            for ref, problem in zip(refs, problems, strict=True)
        ]
        live = [attempt for group in groups for attempt in group]
        while live:
            for attempt, turn in zip(live, _turns(player, live, sample), strict=True):
                attempt.take(turn)
            live = [attempt for attempt in live if not attempt.over]
    return [
        Group(ref.level, tuple(attempt.episode() for attempt in group))
        for ref, group in zip(refs, groups, strict=True)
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

    def __init__(
        self, task: Task[Any], ref: ProblemRef, problem: Any, member: int, deadline: Deadline
    ) -> None:
        self.task = task
        self.ref = ref
        self.problem = problem
        self.deadline = deadline
        self.rng = generator("actions", ref.seed, member)
        self.turns: list[Turn] = []
        self.rewards: dict[str, float] = {}
        self.metrics: dict[str, float] = {}
        self.success: bool | None = None
        self.over = self.truncated = False
        guarded(deadline, lambda: self._where("the reset"), self._reset)

    def ask(self, rule: ScriptedPolicy) -> Turn:
        arguments = self.env, snapshot(self.observation), self.rng
        action = guarded(self.deadline, lambda: self._where("a scripted policy"), rule, *arguments)
        return Turn(self.observation, snapshot(action))

    def take(self, turn: Turn) -> None:
        number = len(self.turns) + 1
        guarded(
            self.deadline, lambda: self._where(f"turn {number}, action {turn.action!r:.80}"), self._step, turn
        )

    def episode(self) -> Episode:
        truncated = self.truncated or any(turn.cut for turn in self.turns)
        return Episode(tuple(self.turns), self.rewards, self.metrics, self.success, truncated)

    def _reset(self) -> None:
        self.env = self.task.env(fresh_copy(self.task, self.ref, self.problem))
        observation, _ = self.env.reset(seed=self.ref.seed % 2**32)
        self.observation = snapshot(observation)

    def _step(self, turn: Turn) -> None:
        observation, reward, terminated, truncated, info = self.env.step(snapshot(turn.action))
        self.observation = snapshot(observation)
        self.turns.append(replace(turn, note=str(info["note"])) if "note" in info else turn)
        for name, value in rewards_in(reward, info).items():
            weight = self.task.weights.get(name, 1.0)
            totals = self.rewards if weight else self.metrics
            totals[name] = totals.get(name, 0.0) + (weight or 1.0) * value
        self.metrics |= metrics_in(info)
        if (verdict := success_in(info)) is not None:
            self.success = verdict
        self.truncated = not terminated and bool(truncated or len(self.turns) >= self.task.max_turns)
        self.over = bool(terminated) or self.truncated
        if self.over:
            self.env.close()

    def _where(self, what: str) -> str:
        problem = " ".join(repr(self.problem)[:200].split())
        return f"{type(self.task).__name__}, on {self.ref}, {problem}\n  {what}"


def _turns(player: Policy | ScriptedPolicy, live: Sequence[_Attempt], sample: bool) -> list[Turn]:
    if isinstance(player, Policy):
        rngs = [attempt.rng for attempt in live] if sample else None
        return player.act([attempt.observation for attempt in live], rngs)
    return [attempt.ask(player) for attempt in live]
