"""Stable-Baselines3 with the settings that RL Zoo publishes, behind the same calls as our agents."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize


@dataclass(frozen=True)
class Case:
    """An agent on an environment: the return to reach, RL Zoo's step budget, its result and its settings."""

    agent: str
    env: str
    goal: float
    budget: int
    published: float
    zoo: dict[str, Any] | None

    @property
    def name(self) -> str:
        return f"{self.agent}_{self.env.rpartition('-')[0].removesuffix('Continuous').lower()}"


def _falling(start: float) -> LinearSchedule:
    return LinearSchedule(start, 0.0, 1.0)


# fmt: off
CASES = [
    Case("ppo", "CartPole-v1", 475, 100_000, 500, {
        "n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8,
        "learning_rate": _falling(1e-3), "clip_range": _falling(0.2),
    }),
    Case("dqn", "CartPole-v1", 475, 50_000, 500, {
        "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000,
        "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128, "net_arch": [256, 256],
        "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
    }),
    Case("a3c", "CartPole-v1", 475, 500_000, 500, {"n_envs": 8}),
    Case("ppo", "Acrobot-v1", -90, 1_000_000, -73.5, {
        "n_envs": 16, "n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94, "normalize": True,
    }),
    Case("dqn", "Acrobot-v1", -90, 100_000, -76.6, {
        "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
        "target_update_interval": 250, "train_freq": 4, "gradient_steps": -1, "net_arch": [256, 256],
        "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
    }),
    Case("ppo", "Pendulum-v1", -180, 100_000, -172, {
        "n_envs": 4, "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True,
        "sde_sample_freq": 4,
    }),
    Case("sac", "Pendulum-v1", -180, 20_000, -157, {"learning_rate": 1e-3}),
    Case("ddpg", "Pendulum-v1", -180, 20_000, -152, {
        "learning_rate": 1e-3, "gamma": 0.98, "buffer_size": 200_000, "learning_starts": 10_000,
        "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)), "net_arch": [400, 300],
    }),
    Case("ppo", "LunarLander-v3", 200, 1_000_000, 242, {
        "n_envs": 16, "n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01,
    }),
    # The peer needs hours a seed for this one.
    Case("sac", "LunarLanderContinuous-v3", 200, 500_000, 260, None),
]
# fmt: on


class Peer:
    """A2C stands in for A3C, which Stable-Baselines3 does not have."""

    def __init__(self, agent: str, env: str, seed: int, device: str = "cpu", **settings: Any) -> None:
        environments: Any = make_vec_env(env, settings.pop("n_envs", 1), seed=seed)
        if settings.pop("normalize", False):
            environments = VecNormalize(environments)
        network = {"net_arch": settings.pop("net_arch")} if "net_arch" in settings else {}
        kind = getattr(sb3, "A2C" if agent == "a3c" else agent.upper())
        self.model = kind(
            "MlpPolicy", environments, seed=seed, device=device, policy_kwargs=network, **settings
        )

    @property
    def steps(self) -> int:
        return int(self.model.num_timesteps)

    def learn(self, steps: int, callback: Callable[[Any], bool] | None = None) -> "Peer":
        converted = callback and ConvertCallback(lambda *_: callback(self))
        self.model.learn(steps, converted, reset_num_timesteps=False)
        return self

    def predict(self, observations: Any, *, deterministic: bool, state: Any = None) -> Any:
        if normaliser := self.model.get_vec_normalize_env():
            observations = normaliser.normalize_obs(observations)
        return self.model.predict(observations, deterministic=deterministic)
