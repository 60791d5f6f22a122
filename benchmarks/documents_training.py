"""The PDF converter's policies are trained on three seeds, beside two controls that have learned nothing."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym

import proctor
from benchmarks.runs import SEEDS
from proctor.apps.documents.env import PageEnv
from proctor.apps.documents.table_env import TableEnv


class Shuffled(gym.Wrapper[Any, Any, Any, Any]):
    """Each step's reward is that of a random earlier step, so rewards say nothing about actions."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._rewards: list[Any] = []

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._rewards.append(reward)
        drawn = self._rewards[self.np_random.integers(len(self._rewards))]
        # Validation must not pick a checkpoint by its true results either.
        return observation, drawn, terminated, truncated, {"action_mask": info["action_mask"]}


def shuffled_pages() -> Shuffled:
    return Shuffled(PageEnv())


def shuffled_tables() -> Shuffled:
    return Shuffled(TableEnv())


def agents(recipe: str) -> dict[str, list["proctor.Agent[Any]"]]:
    """Return three seeds each of the recipe's DQN, of one with shuffled rewards, and of one never trained."""
    env, control = (PageEnv, "shuffled_pages") if recipe == "documents" else (TableEnv, "shuffled_tables")
    found: dict[str, list[Any]] = {"dqn": [], "shuffled": [], "untrained": []}
    with TemporaryDirectory() as folder:
        for seed in SEEDS:
            for name, overrides in (("dqn", {}), ("shuffled", {"env": f"{__name__}:{control}"})):
                run = proctor.train(
                    recipe, Path(folder, f"{name}-{seed}"), overrides={"seed": seed, **overrides}
                )
                found[name].append(proctor.load(run.run, env, device="cpu"))
            found["untrained"].append(proctor.DQN(env, seed=seed, device="cpu", buffer_size=1))
    return found
