"""A task with a text view, wrapped so that its observations are chats and its actions are replies."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from proctor.core.episode import EpisodeState
from proctor.core.errors import InputError
from proctor.core.nets.observations import entry
from proctor.core.rollouts.scripted import baselines_of, scripted_caller, tricks_of
from proctor.core.rollouts.step_info import BadStep, action_mask_in
from proctor.core.spaces import Choice
from proctor.core.task import Env, ScriptedPolicy, Split, Task
from proctor.core.text import WELL_FORMED, Messages, Replies, Request, TextView

_ANY_CHARACTER = spaces.Text(1).character_set
"""Gymnasium's default has no spaces or stops, and people who leave it mean any text."""


def default_view(actions: spaces.Space[Any]) -> TextView | None:
    """Return the view of a task whose actions are text already."""
    if not isinstance(actions, spaces.Text):
        return None
    return TextView(lambda env, observation: str(observation), lambda env, reply: reply.strip())


class TextEnv(gym.Env[Any, str]):
    """Plays an environment in words. Well-formed replies pay once, at the end, so that talking on gains
    nothing.
    """

    observation_space = spaces.Space()
    action_space = Replies()

    def __init__(self, inner: Env, view: TextView, max_turns: int, *, is_constrained: bool = False) -> None:
        self.inner = inner
        self.view = view
        self.max_turns = max_turns
        self.is_constrained = is_constrained
        self.opening = [{"role": "system", "content": view.instructions}] if view.instructions else []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.seen, info = self.inner.reset(seed=seed)
        self.turns = 0
        return self._ask(self.opening, info), {}

    def step(self, reply: str) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = self.view.parse(self.inner, reply)
        self.turns = self.turns + 1
        if not _is_legal(action, self.inner.action_space):
            forfeit = {"forfeit": self.view.forfeit} if self.view.forfeit else {}
            return self.chat, 0.0, True, False, {"rewards": {WELL_FORMED: 0.0, **forfeit}}
        self.seen, reward, terminated, truncated, info = self.inner.step(action)
        rewards = dict(info.get("rewards", {"reward": reward}))
        if terminated or truncated or self.turns >= self.max_turns:
            return self.chat, 0.0, terminated, truncated, info | {"rewards": rewards | {WELL_FORMED: 1.0}}
        history = [*self.chat, {"role": "assistant", "content": str(reply)}]
        chat = self._ask(history if self.view.remember else self.opening, info)
        return chat, 0.0, False, False, info | {"rewards": rewards}

    def close(self) -> None:
        self.inner.close()

    def _ask(self, history: Messages, info: Mapping[str, Any]) -> Messages | Request:
        self.action_mask = action_mask_in(self.inner, self.seen, info)
        self.chat = [*history, {"role": "user", "content": self.view.describe(self.inner, self.seen)}]
        return self._constrained() if self.is_constrained else self.chat

    def _constrained(self) -> Request:
        view = self.view
        space = self.inner.action_space
        if view.schema is not None:
            return {"messages": self.chat, "schema": view.schema}
        if view.choices:
            return {"messages": self.chat, "choices": list(view.choices(self.inner, self.seen))}
        if isinstance(space, spaces.Text):
            listed = "".join(f"\\x{{{ord(each):x}}}" for each in space.character_list)
            character = "." if space.character_set == _ANY_CHARACTER else f"[{listed}]"
            return {"messages": self.chat, "pattern": f"{character}{{{space.min_length},{space.max_length}}}"}
        if isinstance(space, Choice):
            actions = np.arange(len(entry(self.inner.observation_space, self.seen, space.among)))
        elif isinstance(space, spaces.Discrete):
            actions = np.arange(space.start, space.start + space.n)
        else:
            raise InputError("model.constrained needs the text view to give `choices` or a `schema`")
        actions = actions if self.action_mask is None else actions[np.flatnonzero(self.action_mask)]
        return {"messages": self.chat, "choices": [view.spell(self.inner, int(each)) for each in actions]}


class TextTask(Task[Any]):
    """A task that is played in words. Its scripted policies reply in words too, and so earn what a model
    would.
    """

    def __init__(
        self, inner: Task[Any], view: TextView, actions: spaces.Space[Any], *, is_constrained: bool = False
    ) -> None:
        self.is_constrained = is_constrained
        self.inner = inner
        self.view = view
        self.actions = actions
        self.levels = inner.levels
        self.success_name = inner.success_name
        self.max_turns = inner.max_turns
        self.weights = {WELL_FORMED: 0.1, **inner.weights}
        self.costs = inner.costs
        self.step_timeout = inner.step_timeout
        self.problems_are_immutable = inner.problems_are_immutable

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Any:
        return self.inner.draw(level, split, rng)

    def identity(self, problem: Any) -> str | None:
        return self.inner.identity(problem)

    def listed(self, level: str, split: Split) -> Sequence[Any] | None:
        return self.inner.listed(level, split)

    def env(self, problem: Any) -> TextEnv:
        return TextEnv(self.inner.env(problem), self.view, self.max_turns, is_constrained=self.is_constrained)

    def expert(self) -> ScriptedPolicy | None:
        expert = self.inner.expert()
        return expert and partial(_in_parsable_words, "the expert", expert)

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        return {
            name: partial(_in_parsable_words, f"the baseline '{name}'", rule)
            for name, rule in baselines_of(self.inner, self.actions).items()
        }

    def tricks(self) -> Mapping[str, ScriptedPolicy]:
        return {name: partial(_in_words, rule) for name, rule in tricks_of(self.inner, self.actions).items()}


def _in_words(rule: ScriptedPolicy, env: TextEnv, chat: Messages, rng: np.random.Generator) -> str:
    return env.view.spell(
        env.inner, scripted_caller(rule)(env.inner, EpisodeState(env.seen, env.action_mask), rng)
    )


def _is_legal(action: Any, space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Text) and space.character_set == _ANY_CHARACTER:
        return isinstance(action, str) and space.min_length <= len(action) <= space.max_length
    return action is not None and space.contains(action)


def _in_parsable_words(
    who: str, rule: ScriptedPolicy, env: TextEnv, chat: Messages, rng: np.random.Generator
) -> str:
    """Return a scripted policy's reply, or fail if it is malformed and so would be cloned or scored
    wrongly."""
    reply = _in_words(rule, env, chat, rng)
    action = env.view.parse(env.inner, reply)
    if not _is_legal(action, env.inner.action_space):
        raise BadStep(
            f"{who} replies {reply!r:.200}, which the text view's parse reads as {action!r:.60}; "
            "mend spell or parse"
        )
    return reply
