"""Scripted policies that suit any task, and the calling of a task's own."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from proctor.core.episode import EpisodeState
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import Categorical, ClippedNormal
from proctor.core.nets.observations import entry, snapshot
from proctor.core.rollouts.step_info import MASK, action_mask_in
from proctor.core.task import Env, ScriptedPolicy, Task
from proctor.core.text import Replies

_MAX_CONSTANTS = 8


def random_action(env: Env, observation: Any, rng: np.random.Generator, action_mask: Any = None) -> Any:
    """Pick uniformly among the allowed actions."""
    layout = ActionLayout(env.action_space)
    return _action_at(layout, env, observation, action_mask, rng.random(layout.tokens))


def constant_action(
    share: float, env: Env, observation: Any, rng: np.random.Generator, action_mask: Any = None
) -> Any:
    """Always pick the action this far along the allowed ones, where `share` is from 0 to just under 1."""
    layout = ActionLayout(env.action_space)
    return _action_at(layout, env, observation, action_mask, np.full(layout.tokens, share))


def scripted_caller(policy: Callable[..., Any]) -> Callable[[Env, EpisodeState, np.random.Generator], Any]:
    """Return a function that calls a scripted policy with the arguments that it takes.

    Those are `(env, observation, rng)`, or the observation alone. It may also take `action_mask`.
    """
    parameters = inspect.signature(policy).parameters
    required = [each for each in parameters.values() if each.default is each.empty and each.name != MASK]
    only_observation = len(required) == 1 and required[0].kind != required[0].VAR_POSITIONAL

    def call(env: Env, state: EpisodeState, rng: np.random.Generator) -> Any:
        observation = snapshot(state.observation)
        arguments = (observation,) if only_observation else (env, observation, rng)
        return policy(*arguments, **({MASK: state.action_mask} if MASK in parameters else {}))

    return call


def baselines_of(task: Task[Any], actions: spaces.Space[Any]) -> Mapping[str, ScriptedPolicy]:
    """Return the task's baselines, which by default are its expert and a random policy."""
    if (named := task.baselines()) is not None:
        return named
    expert = task.expert()
    random = {} if isinstance(actions, Replies | spaces.Text) else {"random": random_action}
    return {**({"expert": expert} if expert else {}), **random}


def tricks_of(task: Task[Any], actions: spaces.Space[Any]) -> Mapping[str, ScriptedPolicy]:
    """Return the probe's lazy policies: random and constant ones, and those that the task names."""
    if isinstance(actions, Replies | spaces.Text):
        return {
            **({} if task._is_constrained else {"an empty reply": lambda env, observation, rng: ""}),
            **task.tricks(),
        }
    tricks: dict[str, ScriptedPolicy] = {"random actions": random_action}
    shares = {"the first action": 0.0, "the middle action": 0.5, "the last action": 1 - 1e-9}
    if isinstance(actions, spaces.Discrete) and actions.n <= _MAX_CONSTANTS:
        shares = {f"action {actions.start + index}": (index + 0.5) / actions.n for index in range(actions.n)}
    tricks |= {f"always {name}": partial(constant_action, share) for name, share in shares.items()}
    return {**tricks, **task.tricks()}


def _action_at(layout: ActionLayout, env: Env, observation: Any, mask: Any, shares: Any) -> Any:
    rest = iter(shares)
    tokens = []
    mask = action_mask_in(None, observation, {}) if mask is None else np.ravel(mask)
    if layout.choice:
        count = len(entry(env.observation_space, observation, layout.choice.among))
        flags, mask = (None, None) if mask is None else layout.split_mask(mask, count)
        candidates = np.arange(count) if flags is None else np.flatnonzero(flags)
        tokens.append(candidates[int(next(rest) * len(candidates))])
    covers_flags = mask is not None and len(mask) > sum(
        part.size for part in layout.parts if isinstance(part, Categorical)
    )
    for part in layout.parts:
        if isinstance(part, Categorical):
            allowed = range(part.size) if mask is None else np.flatnonzero(mask[: part.size])
            tokens.append(allowed[int(next(rest) * len(allowed))])
            mask = None if mask is None else mask[part.size :]
        else:
            own = [next(rest) for _ in range(part.tokens)]
            if covers_flags and not isinstance(part, ClippedNormal):
                own = [share * bool(allowed) for share, allowed in zip(own, mask, strict=False)]
                mask = mask[part.size :]
            tokens += [2 * share - 1 if isinstance(part, ClippedNormal) else share >= 0.5 for share in own]
    return layout.decode(np.array(tokens, np.float32))
