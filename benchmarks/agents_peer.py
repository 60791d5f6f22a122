"""Learning beside Stable-Baselines3: defaults on held-out environments, pixels, memory, and the same
scripts."""

import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import fmean, median
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from scipy import stats
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

import proctor
from benchmarks.figures import Figure, in_parallel, interval
from benchmarks.runs import SEEDS
from proctor.agents.registry import AGENTS
from proctor.exam.statistics import estimate

BOXES = ("Hopper-v5", "HalfCheetah-v5", "Reacher-v5", "BipedalWalker-v3")
CHOICES = (
    "FrozenLake-v1",
    "Taxi-v4",
    "MinAtar/breakout",
    "MinAtar/space_invaders",
    "MiniGrid-Empty-Random-6x6-v0",
    "MiniGrid-DoorKey-5x5-v0",
)
HELD_OUT = {"ppo": (*BOXES, *CHOICES), "sac": BOXES, "dqn": CHOICES}
"""No default was chosen by its results on these."""
_HIDDEN = "CartPole without velocities"
_LONGEST_EPISODE = 2000


def make(name: str) -> gym.Env[Any, Any]:
    if name.startswith("MinAtar/"):
        from minatar.gym import BaseEnv

        game = BaseEnv(name.removeprefix("MinAtar/"), use_minimal_action_set=True)
        return gym.wrappers.TimeLimit(game, _LONGEST_EPISODE)
    if name.startswith("MiniGrid"):
        from minigrid.wrappers import ImgObsWrapper

        return ImgObsWrapper(gym.make(name))  # type: ignore[no-any-return]
    if name == _HIDDEN:
        space = gym.spaces.Box(-np.inf, np.inf, (2,))
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda seen: seen[::2], space)
    return gym.make(name)


class _Returns(gym.Wrapper[Any, Any, Any, Any]):
    """Adds each episode's return to a list that all copies share, so that both libraries are scored alike."""

    def __init__(self, name: str, returns: list[float]) -> None:
        super().__init__(make(name))
        self.returns = returns
        self.total = 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.total = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self.total += float(reward)
        if terminated or truncated:
            self.returns.append(self.total)
        return result


def _trained(build: Callable[[Callable[[], Any]], Any], env: str, steps: int) -> tuple[float, float]:
    """Return the mean of the last quarter of the training episodes, and the CPU seconds."""
    returns: list[float] = []
    start = time.process_time()
    build(partial(_Returns, env, returns)).learn(steps)
    return fmean(returns[-max(1, len(returns) // 4) :]), time.process_time() - start


def _ours(agent: str, env: str, steps: int, seed: int) -> tuple[float, float]:
    return _trained(
        partial(AGENTS[agent], seed=seed, device="cpu", preset=False, schedule_steps=steps), env, steps
    )


def _theirs(agent: str, env: str, steps: int, seed: int) -> tuple[float, float]:
    kind = getattr(sb3, agent.upper())
    return _trained(lambda factory: kind("MlpPolicy", factory(), seed=seed, device="cpu"), env, steps)


def _random_return(env: str) -> float:
    returns: list[float] = []
    played = _Returns(env, returns)
    played.action_space.seed(0)
    for seed in range(10):
        played.reset(seed=seed)
        while not any(played.step(played.action_space.sample())[2:4]):
            pass
    return fmean(returns)


def defaults(name: str, agent: str, steps: int, data: Path) -> Iterator[Figure]:
    """Compare each library's defaults. A score is 0 for the worse of random play and the worst run, and 1 for
    the best run of either library."""
    envs = HELD_OUT[agent]
    returns = np.array(
        [[in_parallel(partial(run, agent, env, steps), SEEDS) for env in envs] for run in (_ours, _theirs)]
    )[..., 0]
    floor = np.minimum(in_parallel(_random_return, envs), returns.min(axis=(0, 2)))[:, None]
    scores = (returns - floor) / np.maximum(returns.max(axis=(0, 2))[:, None] - floor, 1e-9)
    rng = np.random.default_rng(0)
    drawn = np.take_along_axis(scores[None], rng.integers(len(SEEDS), size=(2000, *scores.shape)), axis=3)
    means = stats.trim_mean(scores.reshape(2, -1), 0.25, axis=1)
    spread = np.percentile(stats.trim_mean(drawn.reshape(2000, 2, -1), 0.25, axis=2), [2.5, 97.5], axis=0)
    worse = [env for env, ours, theirs in zip(envs, *returns, strict=True) if ours.max() < theirs.min()]
    details = {
        "steps": steps,
        "intervals": spread.T.tolist(),
        "worse_with_every_seed": worse,
        "by_seed": dict(zip(envs, returns.swapaxes(0, 1).tolist(), strict=True)),
    }
    met = bool(means[0] > means[1]) and not worse
    yield Figure(name, means[0], means[1], "a higher interquartile mean, and worse on none", met, details)


class _MinAtarCnn(BaseFeaturesExtractor):
    """The network of MinAtar's authors. The peer's own CNN needs larger images."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, 128)
        convolution = nn.Conv2d(space.shape[2], 16, 3)
        self.layers = nn.Sequential(
            convolution, nn.ReLU(), nn.Flatten(), nn.Linear(16 * 8 * 8, 128), nn.ReLU()
        )

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images.permute(0, 3, 1, 2))
        return features


def _their_breakout(steps: int, seed: int) -> tuple[float, float]:
    settings: dict[str, Any] = {
        "policy_kwargs": {"features_extractor_class": _MinAtarCnn, "net_arch": []},
        "learning_rate": 2.5e-4,
        "buffer_size": 100_000,
        "target_update_interval": 1000,
    }
    return _trained(
        lambda factory: sb3.DQN("MlpPolicy", factory(), seed=seed, device="cpu", **settings),
        "MinAtar/breakout",
        steps,
    )


def breakout(name: str, steps: int, data: Path) -> Iterator[Figure]:
    ours = in_parallel(partial(_ours, "dqn", "MinAtar/breakout", steps), SEEDS)
    theirs = in_parallel(partial(_their_breakout, steps), SEEDS)
    yield _beside(name, ours, theirs, "the peer's return", {"steps": steps})


def _their_memory(steps: int, seed: int) -> tuple[float, float]:
    """Run RecurrentPPO with the settings that RL Zoo tuned for this environment."""
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.utils import LinearSchedule
    from stable_baselines3.common.vec_env import VecNormalize

    def build(factory: Callable[[], Any]) -> Any:
        network = {"ortho_init": False, "activation_fn": nn.ReLU, "lstm_hidden_size": 64, "net_arch": [64]}
        return RecurrentPPO(
            "MlpLstmPolicy",
            VecNormalize(make_vec_env(factory, 8, seed=seed), gamma=0.98),
            n_steps=32,
            batch_size=256,
            n_epochs=20,
            gamma=0.98,
            gae_lambda=0.8,
            learning_rate=LinearSchedule(1e-3, 0, 1),
            clip_range=LinearSchedule(0.2, 0, 1),
            policy_kwargs=network,
            seed=seed,
            device="cpu",
        )

    return _trained(build, _HIDDEN, steps)


def _our_memory(seconds: float, seed: int) -> tuple[float, int]:
    """Return the mean of the last quarter of the episodes that fit in so many CPU seconds, and the steps."""
    returns: list[float] = []
    end = time.process_time() + seconds
    agent = proctor.RecurrentPPO(partial(_Returns, _HIDDEN, returns), seed=seed, device="cpu", preset=False)
    agent.learn(10**9, lambda _: time.process_time() < end)
    return fmean(returns[-max(1, len(returns) // 4) :]), agent.steps


def recurrent(name: str, steps: int, data: Path) -> Iterator[Figure]:
    """Give the peer so many steps, and ours a third of the CPU time that they take it."""
    theirs = in_parallel(partial(_their_memory, steps), SEEDS)
    ours = in_parallel(partial(_our_memory, median(seconds for _, seconds in theirs) // 3), SEEDS)
    at_equal_steps = {
        agent: in_parallel(partial(_ours, agent, _HIDDEN, steps), SEEDS) for agent in ("recurrent-ppo", "ppo")
    }
    yield _beside(name, ours, theirs, "the peer's return in a third of its time", at_equal_steps)


def _beside(name: str, ours: Any, theirs: Any, target: str, more: dict[str, Any]) -> Figure:
    means = [estimate([score for score, _ in runs]) for runs in (ours, theirs)]
    details = {"ours": ours, "peer": theirs, "means": list(map(interval, means))} | more
    return Figure(name, means[0].mean, means[1].mean, target, means[0].mean >= means[1].mean, details)


_SMALL = {"net_arch": [64, 64]}
SCRIPTS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "PPO": ("CartPole-v1", 10_240, {}),
    "DQN": ("CartPole-v1", 10_000, {"learning_rate": 1e-3, "target_update_interval": 250}),
    "SAC": (
        "Pendulum-v1",
        4000,
        {"learning_rate": 2e-3, "batch_size": 64, "train_freq": 2, "policy_kwargs": _SMALL},
    ),
    "TD3": (
        "Pendulum-v1",
        5000,
        {"learning_rate": 2e-3, "batch_size": 64, "train_freq": 2, "policy_kwargs": _SMALL},
    ),
}


def _script(module: str, agent: str, seed: int) -> float:
    """Stop in mid-learning, where a difference between the libraries shows most."""
    # Stable-Baselines3 writes into the `policy_kwargs` that it is given.
    env, steps, settings = copy.deepcopy(SCRIPTS[agent])
    settings = settings | (
        {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1))} if agent == "TD3" else {}
    )
    kind = getattr(import_module(module), agent)
    return _trained(
        lambda factory: kind("MlpPolicy", factory(), seed=seed, device="cpu", **settings), env, steps
    )[0]


def same_scripts(data: Path) -> Iterator[Figure]:
    """Count the scripts whose two 95% intervals do not meet."""
    found = {
        agent: [
            in_parallel(partial(_script, module, agent), SEEDS)
            for module in ("proctor.sb3", "stable_baselines3")
        ]
        for agent in SCRIPTS
    }
    means: dict[str, Any] = {
        agent: [interval(estimate(each)) for each in pair] for agent, pair in found.items()
    }
    apart = sum(ours[1] > theirs[2] or theirs[1] > ours[2] for ours, theirs in means.values())
    yield Figure("same_scripts", apart, None, "0", not apart, {"means": means, "by_seed": found})
