"""Where environments come from: an id, `module:factory`, a factory, an Env or a VectorEnv."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from proctor.agents.envs.task_env import TaskEnv, TrainingMix
from proctor.core.errors import InputError, did_you_mean
from proctor.core.imports import code_in, import_named
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.observations import entries, entry
from proctor.core.rollouts.step_info import action_mask_in
from proctor.core.secrets import expand_arguments
from proctor.core.task import Env, Task

Vector = VectorEnv[Any, Any, Any]
# Below this many, stepping one by one is quicker than an environment's own vectorised form.
_WORTH_VECTORISING = 6
_PROBLEMS_MEASURED = 12


@dataclass(frozen=True)
class EnvSource:
    """Says how to make an agent's environments. `given` is None for a saved agent whose environment had no
    name.
    """

    given: Any
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    mask_size: int
    keywords: Mapping[str, Any] | None = None
    """The keywords for the factory, or for `gym.make`."""
    capacities: Mapping[str, int] = field(default_factory=dict)
    """How many candidates a row has room for, in each set of the observation."""
    is_task: bool = False
    task: Task[Any] | None = None
    mix: TrainingMix | None = None
    env_id: str | None = None
    """The id under which the environment is registered, however it was given."""
    masks_candidates: bool = False
    """Whether the environment's mask begins with entries for the candidates of a `Choice`."""

    @property
    def name(self) -> str | None:
        return self.given if isinstance(self.given, str) else None

    @property
    def count(self) -> int | None:
        """How many environments were handed over ready made."""
        if isinstance(self.given, VectorEnv):
            return int(self.given.num_envs)
        return 1 if isinstance(self.given, gym.Env) else None

    @property
    def can_make_more(self) -> bool:
        is_opaque = isinstance(self.given, VectorEnv) and type(self.given) is not SyncVectorEnv
        return not (self.given is None or is_opaque)

    @property
    def code(self) -> list[Any]:
        """The factory, or the class of a registered environment that is not Gymnasium's own."""
        with closing(self.another()) as env:
            kind = type(env.unwrapped)
        found: list[Any] = [] if kind.__module__.startswith("gymnasium.") else [kind]
        return found + [import_named(name, "environment") for name in code_in(self.name)]

    def for_training(self, count: int) -> list[Env] | Vector:
        given = self.given
        if given is None:
            raise InputError("this agent was saved without an environment id; pass env= to proctor.load")
        if isinstance(given, VectorEnv):
            # Its members can be restored on a resume, and stepped faster without it.
            return list(given.envs) if type(given) is SyncVectorEnv else given
        if isinstance(given, gym.Env):
            return [given, *(self.another() for _ in range(count - 1))]
        worthwhile = count >= _WORTH_VECTORISING and not self.keywords
        if (
            worthwhile
            and isinstance(given, str)
            and given in gym.registry
            and gym.spec(given).vector_entry_point
        ):
            return gym.make_vec(given, count, "vector_entry_point")
        return [self.another() for _ in range(count)]

    def another(self, *, render: bool = False) -> Env:
        """Return an environment that training does not use."""
        given = self.given.envs[0] if type(self.given) is SyncVectorEnv else self.given
        if given is None or isinstance(given, VectorEnv):
            raise InputError(
                "no further environment can be made from this agent's; pass env= an id or a factory"
            )
        if not isinstance(given, gym.Env):
            return _make(given, self.keywords or {}, render=render)
        try:
            return copy.deepcopy(given)
        except TypeError as error:
            raise InputError(f"{given} cannot be copied ({error}); pass an id or a factory instead") from None


def find_source(given: Any, keywords: Mapping[str, Any] | None = None) -> EnvSource:
    """Look at one environment, to learn its spaces and whether it masks actions."""
    if isinstance(given, EnvSource):
        return given
    if isinstance(given, Task) or (isinstance(given, type) and issubclass(given, Task)):
        return _task_source(given if isinstance(given, Task) else given())
    if isinstance(given, VectorEnv):
        observation, info = given.reset(seed=0)
        member = given.envs[0] if type(given) is SyncVectorEnv else None
        size = _size(action_mask_in(None, observation, info)) // given.num_envs or _size(
            action_mask_in(member, None, {})
        )
        return EnvSource(
            given, given.single_observation_space, given.single_action_space, size, env_id=_id_of(given)
        )
    with nullcontext(given) if isinstance(given, gym.Env) else closing(_make(given, keywords or {})) as env:
        observation, info = env.reset(seed=0)
        mask_size, masks_candidates = mask_layout(env, observation, action_mask_in(env, observation, info))
        capacities = _capacities(env.observation_space, [observation])
        return EnvSource(
            given,
            env.observation_space,
            env.action_space,
            mask_size,
            keywords,
            capacities,
            env_id=_id_of(env),
            masks_candidates=masks_candidates,
        )


def _id_of(env: Env | Vector) -> str | None:
    own = env.envs[0] if type(env) is SyncVectorEnv else env
    spec = own.get_attr("spec")[0] if isinstance(own, AsyncVectorEnv) else own.unwrapped.spec
    return spec.id if spec else None


def _task_source(task: Task[Any]) -> EnvSource:
    """Look at a few problems of each level, to see how many candidates they have."""
    mix = TrainingMix(task.levels)
    with closing(TaskEnv(task, mix)) as env:
        has_sets = any(
            isinstance(part, gym.spaces.Sequence) for part in entries(env.observation_space).values()
        )
        starts = [env.reset(seed=seed) for seed in range(_PROBLEMS_MEASURED if has_sets else 1)]
    capacities = _capacities(env.observation_space, [observation for observation, _ in starts])
    mask_size, masks_candidates = mask_layout(env, starts[-1][0], action_mask_in(None, *starts[-1]))
    return EnvSource(
        partial(TaskEnv, task, mix),
        env.observation_space,
        env.action_space,
        mask_size,
        None,
        capacities,
        True,
        task,
        mix,
        masks_candidates=masks_candidates,
    )


def _capacities(space: gym.Space[Any], observations: Sequence[Any]) -> dict[str, int]:
    """Return the room to leave for each set of candidates, which is twice the most that was seen."""
    sets = [key for key, part in entries(space).items() if isinstance(part, gym.spaces.Sequence)]
    return {key: 2 * max(4, *(len(entry(space, each, key)) for each in observations)) for key in sets}


def mask_layout(env: Env, observation: Any, mask: Any) -> tuple[int, bool]:
    """Return the length of a mask without its entries for candidates, and whether it has such entries."""
    if mask is None or not (layout := ActionLayout(env.action_space)).choice:
        return _size(mask), False
    flags, rest = layout.split_mask(mask, len(entry(env.observation_space, observation, layout.choice.among)))
    return _size(rest), flags is not None


def _size(mask: Any) -> int:
    return 0 if mask is None else np.size(mask)


def _make(given: Any, keywords: Mapping[str, Any], *, render: bool = False) -> Env:
    keywords = expand_arguments(keywords, "env_kwargs")
    if isinstance(given, str):
        # Gymnasium's own `module:Name-v0` is an id, and not a factory.
        if ":" not in given or not all(part.isidentifier() for part in given.replace(":", ".").split(".")):
            return registered(given, keywords, render=render)
        given = import_named(given, "environment")
    if keywords and callable(given):
        _check_keywords(given, keywords)
    env = given(**keywords) if callable(given) else given
    if isinstance(env, Task):
        raise InputError(
            f"{type(env).__name__} is a task; name it under 'task' in the recipe, and not as the env"
        )
    if not isinstance(env, gym.Env):
        raise InputError(
            f"{env!r:.80} is not a Gymnasium environment; give an id, an Env, a VectorEnv or a factory"
        )
    return env


def _check_keywords(factory: Any, keywords: Mapping[str, Any]) -> None:
    signature = inspect.signature(factory)
    try:
        signature.bind(**keywords)
    except TypeError as error:
        unknown = [key for key in keywords if key not in signature.parameters]
        cause = (
            f"unknown key '{unknown[0]}'; {did_you_mean(unknown[0], signature.parameters)}"
            if unknown
            else error
        )
        raise InputError(f"env_kwargs: {cause}") from None


def registered(name: str, keywords: Mapping[str, Any], *, render: bool) -> Env:
    try:
        env = gym.make(name, disable_env_checker=True, **keywords)
        if render and "rgb_array" in env.metadata.get("render_modes", ()):
            env.close()
            return gym.make(name, disable_env_checker=True, **{**keywords, "render_mode": "rgb_array"})
        return env
    except gym.error.DependencyNotInstalled as error:
        cure = "install proctor-rl[box2d]" if "box2d" in str(error).lower() else str(error)
        raise InputError(f"{name} needs a package that is missing: {cure}") from None
    except gym.error.NameNotFound:
        raise InputError(
            f"no environment is registered as '{name}'; {did_you_mean(name, gym.registry)}"
        ) from None
    except TypeError as error:
        if not keywords:
            raise
        raise InputError(f"env_kwargs: {error}") from None
    except (gym.error.Error, ImportError) as error:
        raise InputError(f"environment '{name}': {error}") from None
