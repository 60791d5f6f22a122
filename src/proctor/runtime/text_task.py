"""A task with a text view, as a task whose observations are chats and whose actions are replies."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from proctor.core.rollouts.scripted import baselines_of, tricks_of
from proctor.core.rollouts.step_info import BadStep
from proctor.core.task import Env, Rule, Split, Task
from proctor.core.text import WELL_FORMED, Messages, Replies, TextView


class Conversation(gym.Env[Messages, str]):
    """Being well formed pays once, at the end, so that nothing is gained by talking on."""

    observation_space, action_space = spaces.Space(), Replies()

    def __init__(self, inner: Env, view: TextView, max_turns: int) -> None:
        self.inner, self.view, self.max_turns = inner, view, max_turns
        self.opening = [{"role": "system", "content": view.instructions}] if view.instructions else []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Messages, dict[str, Any]]:
        (self.seen, info), self.turns = self.inner.reset(seed=seed), 0
        return self._ask(self.opening), info

    def step(self, reply: str) -> tuple[Messages, float, bool, bool, dict[str, Any]]:
        action, self.turns = self.view.parse(self.inner, reply), self.turns + 1
        if action is None or not self.inner.action_space.contains(action):
            forfeit = {"forfeit": self.view.forfeit} if self.view.forfeit else {}
            return self.chat, 0.0, True, False, {"rewards": {WELL_FORMED: 0.0, **forfeit}}
        self.seen, reward, terminated, truncated, info = self.inner.step(action)
        rewards = dict(info.get("rewards", {"reward": reward}))
        if terminated or truncated or self.turns >= self.max_turns:
            return self.chat, 0.0, terminated, truncated, info | {"rewards": rewards | {WELL_FORMED: 1.0}}
        history = [*self.chat, {"role": "assistant", "content": str(reply)}]
        chat = self._ask(history if self.view.remember else self.opening)
        return chat, 0.0, False, False, info | {"rewards": rewards}

    def close(self) -> None:
        self.inner.close()

    def _ask(self, history: Messages) -> Messages:
        self.chat = [*history, {"role": "user", "content": self.view.describe(self.inner, self.seen)}]
        return self.chat


class Spoken(Task[Any]):
    """The inner task's rules speak through the view too, so they earn what a model would."""

    def __init__(self, inner: Task[Any], view: TextView, actions: spaces.Space[Any]) -> None:
        self.inner, self.view, self.actions = inner, view, actions
        self.levels, self.success_name, self.max_turns = inner.levels, inner.success_name, inner.max_turns
        self.weights, self.costs = {WELL_FORMED: 0.1, **inner.weights}, inner.costs
        self.step_timeout = inner.step_timeout
        self.problems_are_immutable = inner.problems_are_immutable

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Any:
        return self.inner.draw(level, split, rng)

    def identity(self, problem: Any) -> str | None:
        return self.inner.identity(problem)

    def listed(self, level: str, split: Split) -> Sequence[Any] | None:
        return self.inner.listed(level, split)

    def env(self, problem: Any) -> Conversation:
        return Conversation(self.inner.env(problem), self.view, self.max_turns)

    def expert(self) -> Rule | None:
        expert = self.inner.expert()
        return expert and partial(_voiced_readably, "the expert", expert)

    def baselines(self) -> Mapping[str, Rule]:
        return {
            name: partial(_voiced_readably, f"the baseline '{name}'", rule)
            for name, rule in baselines_of(self.inner, self.actions).items()
        }

    def tricks(self) -> Mapping[str, Rule]:
        return {name: partial(_voiced, rule) for name, rule in tricks_of(self.inner, self.actions).items()}


def _voiced(rule: Rule, env: Conversation, chat: Messages, rng: np.random.Generator) -> str:
    return env.view.spell(env.inner, rule(env.inner, env.seen, rng))


def _voiced_readably(
    who: str, rule: Rule, env: Conversation, chat: Messages, rng: np.random.Generator
) -> str:
    """A malformed reply would otherwise be cloned, or make a baseline look weak."""
    reply = _voiced(rule, env, chat, rng)
    action = env.view.parse(env.inner, reply)
    if action is None or not env.inner.action_space.contains(action):
        raise BadStep(
            f"{who} replies {reply!r:.200}, which the text view's parse reads as {action!r:.60}; "
            "mend spell or parse"
        )
    return reply
