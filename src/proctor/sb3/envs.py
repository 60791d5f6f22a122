"""Stepping a script's environment, which is a `VecEnv` wherever Stable-Baselines3 is installed."""

from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.make import EnvSource, registered
from proctor.agents.envs.observation_encoder import Array, ObservationEncoder
from proctor.agents.envs.vector import Environments, OneByOne, Step
from proctor.agents.export.signature import input_name
from proctor.core.errors import InputError
from proctor.core.rollouts.step_info import MASK


def has_sb3() -> bool:
    return find_spec("stable_baselines3") is not None


def wrapped(env: Any) -> Any:
    """Return the environment as Stable-Baselines3 would hand it to a callback."""
    env = registered(env, {}, render=True) if isinstance(env, str) else env
    if not (isinstance(env, gym.Env) or hasattr(env, "step_wait")) or isinstance(env, gym.vector.VectorEnv):
        raise InputError(f"{env!r:.80} is not an id, a Gymnasium Env or a VecEnv of Stable-Baselines3")
    if not has_sb3():
        return env
    from stable_baselines3.common.base_class import BaseAlgorithm

    return BaseAlgorithm._wrap_env(env)


def source_of(observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> EnvSource:
    has_mask = isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces
    mask_size = spaces.flatdim(observation_space[MASK]) if has_mask else 0  # type: ignore[index]
    return EnvSource(None, observation_space, action_space, mask_size)


def vec_normalize_in(env: Any) -> Any:
    """Return the `VecNormalize` among an environment's wrappers, or None."""
    while env is not None and not hasattr(type(env), "get_original_obs"):
        env = vars(env).get("venv")
    return env


def observed_space(env: Any) -> spaces.Space[Any]:
    """Return the observation space. A `VecNormalize` turns bytes into floats, and does not say so."""

    def floats(space: Any) -> Any:
        return spaces.Box(space.low, space.high, dtype=np.float32) if space.dtype == np.uint8 else space

    space: spaces.Space[Any] = env.observation_space
    normalize = vec_normalize_in(env)
    if not (normalize and normalize.norm_obs):
        return space
    if isinstance(space, spaces.Dict):
        parts = [(key, floats(each) if key in normalize.obs_rms else each) for key, each in space.items()]
        return spaces.Dict(parts)
    return floats(space)  # type: ignore[no-any-return]


def normalisers_of(env: Any) -> dict[str, list[Any]] | None:
    """Return the mean, gain and limit of each input that a `VecNormalize` scales.

    The result is None if a further wrapper changes the observations, which a graph cannot do after it.
    """
    normalize = vec_normalize_in(env)
    if not (normalize and normalize.norm_obs):
        return {}
    if normalize.observation_space != env.observation_space:
        return None
    statistics = normalize.obs_rms if isinstance(normalize.obs_rms, dict) else {None: normalize.obs_rms}
    return {
        input_name(() if key is None else (key,)): [
            np.array(each.mean),
            np.array(each.var + normalize.epsilon) ** -0.5,
            float(normalize.clip_obs),
        ]
        for key, each in statistics.items()
    }


def opened(
    env: Any, encoding: ObservationEncoder, actions: ActionCodec, seed: int, *, is_seeded: bool
) -> Environments:
    """Unless the model `is_seeded`, the seeds that a script gave its `VecEnv` hold for the first episodes."""
    environments = _stepper(env, encoding, actions, seed)
    inner: Any = env if isinstance(env, gym.Env) else env.unwrapped
    if not is_seeded and None not in (seeds := getattr(inner, "_seeds", [None])):
        environments.given_seeds = list(seeds)
        inner._reset_seeds()
    return environments


def _stepper(env: Any, encoding: ObservationEncoder, actions: ActionCodec, seed: int) -> Environments:
    if isinstance(env, gym.Env):
        return Members([env], encoding, actions, seed)
    if type(env).__name__ == "DummyVecEnv" and not any(env._options):
        return Members(env.envs, encoding, actions, seed)
    return Whole(env, encoding, actions, seed)


class Members(OneByOne):
    """Steps the members of a plain `DummyVecEnv` directly, which is quicker and can be restored."""

    def infos(self) -> list[dict[str, Any]]:
        return [
            info
            | {"TimeLimit.truncated": cut and not terminated}
            | ({"terminal_observation": seen} if cut or terminated else {})
            for seen, _, terminated, cut, info in self.results
        ]

    def observations(self) -> Any:
        """Return what the `VecEnv` would have returned from the last step."""
        latest = [
            first if any(result[2:4]) else result[0]
            for result, first in zip(self.results, self.firsts, strict=True)
        ]
        if isinstance(latest[0], dict):
            return {key: np.array([each[key] for each in latest]) for key in latest[0]}
        return np.array(latest)

    def _reward(self, index: int, reward: Any, info: dict[str, Any]) -> float:
        """Take the reward as it is. A script's `info["rewards"]` means nothing to Stable-Baselines3."""
        return float(np.asarray(reward).item())


class Whole(Environments):
    """Steps any `VecEnv` by its own methods."""

    def __init__(self, env: Any, encoding: ObservationEncoder, actions: ActionCodec, seed: int) -> None:
        super().__init__(env.num_envs, encoding, actions, seed)
        self.env = env
        self._infos: list[dict[str, Any]] = []

    def infos(self) -> list[dict[str, Any]]:
        return self._infos

    def observations(self) -> Any:
        return self._observations

    def reset(self) -> None:
        self.env.seed(self._first_seed(0) // (1 if self.given_seeds else 2))
        self._observations = self.env.reset()
        self.rows = self.encoding.rows(self._observations, self.count)
        self.check_rows()

    def close(self) -> None:
        self.env.close()

    def _step(self, tokens: Array) -> Step:
        self._observations, rewards, dones, self._infos = self.env.step(self.actions.batched(tokens))
        self.rows = next_rows = self.encoding.rows(self._observations, self.count)
        ended = np.array(dones, bool)
        terminated = ended.copy()
        if ended.any():
            next_rows = next_rows.copy()
        for index in np.flatnonzero(ended):
            info = self._infos[index]
            if info.get("terminal_observation") is not None:
                self.encoding.write(next_rows[index], info["terminal_observation"])
                terminated[index] = not info.get("TimeLimit.truncated", False)
        return Step(next_rows, np.array(rewards, np.float32), terminated, ended, self._everywhere)

    def _state(self) -> Any:
        return None

    def _restore(self, state: Any, rows: Array) -> bool:
        return False
