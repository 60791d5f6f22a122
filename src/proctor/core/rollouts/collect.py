"""The one episode loop, which runs episodes in step so that one forward pass serves them all."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from proctor.core.episode import Episode, EpisodeState, Group, Turn
from proctor.core.nets.observations import snapshot
from proctor.core.policy import Policy
from proctor.core.rollouts.deadline import Deadline
from proctor.core.rollouts.guard import draw, fresh_copy, guarded
from proctor.core.rollouts.scripted import scripted_caller
from proctor.core.rollouts.step_info import action_mask_in, metrics_in, rewards_in, success_in
from proctor.core.splits import ProblemRef, generator
from proctor.core.task import BatchedTask, Task


def collect_rollouts(
    task: Task[Any],
    policy: Policy | Callable[..., Any],
    refs: Sequence[ProblemRef],
    problems: Sequence[Any] | None = None,
    *,
    size: int = 1,
    sample: bool = False,
    keep_turns: bool = True,
) -> list[Group]:
    """Run `size` episodes of each problem, with a trained or a scripted policy.

    A trained policy takes its likeliest actions unless it is told to `sample`. Pass `problems` if they have
    been drawn already.
    """
    problems = [draw(task, ref) for ref in refs] if problems is None else problems
    scripted = None if isinstance(policy, Policy) else scripted_caller(policy)
    with Deadline(task.step_timeout) as deadline:
        groups = [
            [
                RunningEpisode(task, ref, problem, deadline, member, keep_turns=keep_turns)
                for member in range(size)
            ]
            for ref, problem in zip(refs, problems, strict=True)
        ]
        running = episodes = [episode for group in groups for episode in group]
        while running:
            if isinstance(policy, Policy):
                turns = policy.act_in(running, [episode.rng for episode in running] if sample else None)
            elif scripted:
                turns = [episode.scripted_turn(scripted) for episode in running]
            if isinstance(task, BatchedTask):
                task.before_steps([episode.env for episode in running], [turn.action for turn in turns])
            for episode, turn in zip(running, turns, strict=True):
                episode.step(turn)
            running = [episode for episode in running if not episode.is_over]
    if isinstance(task, BatchedTask):
        for episode, info in zip(episodes, task.judge_together([each.env for each in episodes]), strict=True):
            episode.take_verdict(info)
    return [
        Group(ref.level, tuple(episode.record() for episode in group))
        for ref, group in zip(refs, groups, strict=True)
    ]


def mean_scores(episodes: Sequence[Episode]) -> dict[str, float]:
    """Return each score's mean over the episodes that have it, and the mean of each reward component."""
    values = defaultdict(list)
    judged = any(episode.success is not None for episode in episodes)
    for episode in episodes:
        for name, value in episode.scores(judged=judged).items():
            values[name].append(value)
    components = dict.fromkeys(name for episode in episodes for name in episode.rewards)
    if list(components) != ["reward"]:
        for name in components:
            values[f"reward/{name}"] = [episode.rewards.get(name, 0.0) for episode in episodes]
    return {name: float(np.mean(each)) for name, each in values.items()}


class RunningEpisode(EpisodeState):
    """An episode under way, in an environment of its own. It adds up the rewards, and guards each step."""

    def __init__(
        self,
        task: Task[Any],
        ref: ProblemRef,
        problem: Any,
        deadline: Deadline,
        member: int = 0,
        *,
        keep_turns: bool = True,
    ) -> None:
        super().__init__(None)
        self.task = task
        self.ref = ref
        self.problem = problem
        self.deadline = deadline
        self.rng = generator("actions", ref.seed, member)
        self.keep_turns = keep_turns
        self.length = 0
        self.was_cut = False
        self.turns: list[Turn] = []
        self.rewards: dict[str, float] = {}
        self.metrics: dict[str, float] = {}
        self.success: bool | None = None
        self.truncated = False
        self.is_over = False
        self.is_scored = True
        self.details: Mapping[str, Any] = {}
        guarded(deadline, lambda: self._where("the reset"), self._reset)

    def scripted_turn(self, policy: Callable[..., Any]) -> Turn:
        action = guarded(
            self.deadline, lambda: self._where("a scripted policy"), policy, self.env, self, self.rng
        )
        return Turn(self.observation, snapshot(action), action_mask=self.action_mask)

    def step(self, turn: Turn) -> dict[str, float]:
        """Take the turn's action, and return the weighted reward components that it earned."""
        self.length += 1
        return guarded(
            self.deadline,
            lambda: self._where(f"turn {self.length}, action {turn.action!r:.80}"),
            self._step,
            turn,
        )

    def take_verdict(self, info: Mapping[str, Any]) -> None:
        """Add what a batched task made of the finished episode."""
        self._add(0.0, info)
        self.is_scored = bool(info["rewards"])
        self.details = info.get("details", {})

    def record(self) -> Episode:
        truncated = self.truncated or self.was_cut
        return Episode(
            tuple(self.turns),
            self.rewards,
            self.metrics,
            self.success,
            truncated,
            self.is_scored,
            self.details,
        )

    def _reset(self) -> None:
        self.env = self.task.env(fresh_copy(self.task, self.ref, self.problem))
        observation, info = self.env.reset(seed=self.task._env_seed(self.ref.split, self.ref.seed))
        self.observation = snapshot(observation)
        self.action_mask = snapshot(action_mask_in(self.env, observation, info))

    def _step(self, turn: Turn) -> dict[str, float]:
        observation, reward, terminated, truncated, info = self.env.step(snapshot(turn.action))
        self.observation = snapshot(observation)
        if self.action_mask is not None and (mask := action_mask_in(self.env, observation, info)) is not None:
            self.action_mask = snapshot(mask)
        self.was_cut |= turn.cut
        if self.keep_turns:
            self.turns.append(replace(turn, note=str(info["note"])) if "note" in info else turn)
        earned = self._add(reward, info)
        self.truncated = not terminated and bool(truncated or self.length >= self.task.max_turns)
        self.is_over = bool(terminated) or self.truncated
        if self.is_over:
            self.env.close()
        return earned

    def _add(self, reward: Any, info: Mapping[str, Any]) -> dict[str, float]:
        earned = {}
        for name, value in rewards_in(reward, info).items():
            if weight := self.task.weights.get(name, 1.0):
                earned[name] = weight * value
                self.rewards[name] = self.rewards.get(name, 0.0) + earned[name]
            else:
                self.metrics[name] = self.metrics.get(name, 0.0) + value
        self.metrics |= metrics_in(info)
        if (verdict := success_in(info)) is not None:
            self.success = verdict
        return earned

    def _where(self, what: str) -> str:
        problem = "" if self.problem is None else ", " + " ".join(repr(self.problem)[:200].split())
        return f"{type(self.task).__name__}, on {self.ref}{problem}\n  {what}"
