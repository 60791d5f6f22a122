"""The agent learns index selection as a task, on made-up workloads, and is then given real ones."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

import proctor
from proctor.apps.database.indexes.selection import Option, Problem, Rule, by_saving, by_saving_per_byte
from proctor.extend import NetworkPolicy, ScriptedPolicy, Split, find_weights, load_network

Features = NDArray[np.float32]
_SHIPPED = Path(__file__).parent.parent / "weights" / "indexes.safetensors"
_FEATURES = 8


def features(options: Sequence[Option], cost: float, room: float) -> Features:
    """Describe each option by ratios, which mean the same for a workload of any size."""
    savings = np.array([option.saving for option in options]) / cost
    sizes = np.array([option.size for option in options]) / room
    density = savings / sizes
    # This is what the room that an option leaves could hold, were the others' savings independent.
    order = np.argsort(-density)
    rest = np.interp(1 - sizes, [0, *sizes[order].cumsum()], [0, *savings[order].cumsum()])
    columns = [
        savings,
        savings / savings.max(),
        -np.log1p(-savings.clip(max=0.99)) / 2,
        sizes,
        np.log(sizes) / 4,
        density / density.max(),
        np.log1p(rest),
        np.full(len(options), math.log1p(sizes.sum()) / 2),
    ]
    return np.stack(columns, axis=1).astype(np.float32)


class SelectionEnv(gym.Env[Any, int]):
    """Each action adds a candidate. The reward is the logarithm of how many times faster that makes it."""

    observation_space = proctor.Candidates(_FEATURES)
    action_space = proctor.Choice()

    def __init__(self, problem: Problem[int]) -> None:
        self.problem = problem

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Features, dict[str, Any]]:
        self.chosen = frozenset[int]()
        return self._observe(), {}

    def step(self, action: int) -> tuple[Features, float, bool, bool, dict[str, Any]]:
        before = self.cost
        if self.options:
            self.chosen = self.problem.added(self.chosen, self.options[action])
        observation = self._observe()
        return observation, math.log(before / self.cost), not self.options, False, {}

    def _observe(self) -> Features:
        self.options = self.problem.options(self.chosen)
        self.cost = self.problem.cost(self.chosen)
        self.room = self.problem.room(self.chosen)
        if not self.options:
            return np.zeros((1, _FEATURES), np.float32)
        return features(self.options, self.cost, self.room)


class IndexSelection(proctor.Task[Problem[int]]):
    """A problem has queries of a few scans each, indexes that speed some scans up, and a tight budget."""

    problems_are_immutable = True

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Problem[int]:
        count = int(rng.integers(8, 25))
        scans = int(rng.integers(6, 30))
        tables = rng.lognormal(0, 1, int(rng.integers(1, 6)))
        table_of_scan = rng.integers(len(tables), size=scans)
        table_of_index = rng.choice(table_of_scan, count)
        times = tables[table_of_scan] * rng.lognormal(0, 1, scans)
        widths = rng.uniform(1, 3, count)
        sizes = tables[table_of_index] * widths
        helps = (table_of_index[:, None] == table_of_scan) & (
            rng.random((count, scans)) < 0.15 * widths[:, None]
        )
        left = np.where(helps, rng.beta(0.5, 1.5, (count, scans)), 1.0) * times
        upkeep = times.sum() * rng.exponential(0.003, count)
        fixed = times.sum() * rng.uniform(0.02, 0.3)

        @cache
        def cost(chosen: frozenset[int]) -> float:
            rows = sorted(chosen)
            return float(fixed + (left[rows].min(axis=0) if rows else times).sum() + upkeep[rows].sum())

        budget = float(tables.sum() * rng.uniform(1, 5))
        return Problem([frozenset([at]) for at in range(count)], cost, sizes.tolist().__getitem__, budget)

    def identity(self, problem: Problem[int]) -> str:
        return repr(problem.budget)

    def env(self, problem: Problem[int]) -> SelectionEnv:
        return SelectionEnv(problem)

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        def scripted(rule: Rule) -> ScriptedPolicy:
            return lambda env, seen, rng: rule(env.options, env.cost, env.room) if env.options else 0

        return {"by saving": scripted(by_saving), "by saving per byte": scripted(by_saving_per_byte)}


def new_policy() -> NetworkPolicy:
    return NetworkPolicy(SelectionEnv.observation_space, SelectionEnv.action_space)


def load_policy(source: str | Path | None) -> NetworkPolicy:
    """Load the shipped policy, or that of a run."""
    return load_network(new_policy, find_weights(source, _SHIPPED))


def as_rule(policy: NetworkPolicy) -> Rule:
    return lambda options, cost, room: int(policy.act([features(options, cost, room)])[0].action)
