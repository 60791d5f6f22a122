"""Scripted players that suit any task."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import Categorical, ClippedNormal
from proctor.core.nets.observations import entry
from proctor.core.task import Env, ScriptedPolicy, Task
from proctor.core.text import Replies

_MAX_CONSTANTS = 8


def random_action(env: Env, observation: Any, rng: np.random.Generator) -> Any:
    """The rule that picks uniformly among the actions allowed."""
    layout = ActionLayout(env.action_space)
    return _action_at(layout, env, observation, rng.random(layout.tokens))


def constant_action(share: float, env: Env, observation: Any, rng: np.random.Generator) -> Any:
    """The rule that always picks the action this far along those allowed, from 0 to just under 1."""
    layout = ActionLayout(env.action_space)
    return _action_at(layout, env, observation, np.full(layout.tokens, share))


def baselines_of(task: Task[Any], actions: spaces.Space[Any]) -> Mapping[str, ScriptedPolicy]:
    if (named := task.baselines()) is not None:
        return named
    expert = task.expert()
    random = {} if isinstance(actions, Replies) else {"random": random_action}
    return {**({"expert": expert} if expert else {}), **random}


def tricks_of(task: Task[Any], actions: spaces.Space[Any]) -> Mapping[str, ScriptedPolicy]:
    """Players that make no effort: random and constant ones, and those that the task names."""
    if isinstance(actions, Replies):
        return {"an empty reply": lambda env, observation, rng: "", **task.tricks()}
    tricks: dict[str, ScriptedPolicy] = {"random actions": random_action}
    shares = {"the first action": 0.0, "the middle action": 0.5, "the last action": 1 - 1e-9}
    if isinstance(actions, spaces.Discrete) and actions.n <= _MAX_CONSTANTS:
        shares = {f"action {actions.start + index}": (index + 0.5) / actions.n for index in range(actions.n)}
    tricks |= {f"always {name}": partial(constant_action, share) for name, share in shares.items()}
    return {**tricks, **task.tricks()}


def _action_at(layout: ActionLayout, env: Env, observation: Any, shares: Any) -> Any:
    rest = iter(shares)
    tokens = []
    if layout.choice:
        tokens.append(int(next(rest) * len(entry(env.observation_space, observation, layout.choice.among))))
    mask = observation.get("action_mask") if isinstance(observation, dict) else None
    for part in layout.parts:
        if isinstance(part, Categorical):
            allowed = range(part.size) if mask is None else np.flatnonzero(mask[: part.size])
            tokens.append(allowed[int(next(rest) * len(allowed))])
            mask = None if mask is None else mask[part.size :]
        else:
            own = [next(rest) for _ in range(part.tokens)]
            tokens += [2 * share - 1 if isinstance(part, ClippedNormal) else share >= 0.5 for share in own]
    return layout.decode(np.array(tokens, np.float32))
