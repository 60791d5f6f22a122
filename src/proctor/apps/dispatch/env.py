"""This Gymnasium environment wraps the simulator. An episode is a trace, and a step places a job."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import Field

from proctor import InputError
from proctor.apps.dispatch.heuristics import RULES, Policy, shortest_expected_delay
from proctor.apps.dispatch.node_stats import FEATURES, Features
from proctor.apps.dispatch.scenarios import Arrival, Scenario, draw_scenario, draw_trace
from proctor.apps.dispatch.simulator import Simulation, completion_times
from proctor.apps.dispatch.traces import read_trace
from proctor.extend import Settings, Split, split_of_seed, validate

_SHARES = {"train": (0.0, 0.6), "validation": (0.6, 0.75), "exam": (0.75, 1.0)}
_SHORTEST_TRACE = 100


class _Options(Settings):
    jobs: int = Field(ge=10, le=100_000)
    nodes: int = Field(ge=2, le=256)


class Cluster(gym.Env[Features, Any]):
    """Each episode has `jobs` jobs and 2 to `nodes` nodes. With a `trace`, the jobs are a stretch of it.

    An episode's reward is the share of completion time saved against shortest expected delay on the same
    scenario. That rule's times do not depend on the actions, so subtracting them only takes out luck.
    """

    def __init__(
        self, trace: str | None = None, jobs: int = 300, nodes: int = 12, decimal: str | None = None
    ) -> None:
        self._options = validate(_Options, {"jobs": jobs, "nodes": nodes}, "env_kwargs")
        self._trace = None if trace is None else read_trace(Path(trace), decimal)
        if self._trace is not None and len(self._trace) < _SHORTEST_TRACE:
            raise InputError(f"{trace}: has {len(self._trace)} jobs, and training needs {_SHORTEST_TRACE}")
        self._split: Split = "train"
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._options.nodes, len(FEATURES)))
        self.action_space = spaces.Discrete(self._options.nodes)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Features, dict[str, Any]]:
        super().reset(seed=seed)
        self._split = self._split if seed is None else split_of_seed(seed)
        self.scenario = self._draw()
        self._simulation = Simulation(self.scenario)
        self._baseline_times = completion_times(self.scenario, shortest_expected_delay)
        self._total = sum(self._baseline_times)
        return self._observe()

    def step(self, action: int) -> tuple[Features, float, bool, bool, dict[str, Any]]:
        simulation = self._simulation
        job = self._simulation.job
        assert job is not None
        baseline = self._baseline_times[job]
        self._baseline_times[job] = 0.0
        reward = (baseline - simulation.place(int(action))) / self._total
        observation, info = self._observe()
        if simulation.job is None:
            slowest = float(np.quantile(simulation.times, 0.95))
            info["metrics"] = {"completion_time": fmean(simulation.times), "p95_completion_time": slowest}
        return observation, reward, simulation.job is None, False, info

    def baselines(self) -> dict[str, Callable[[Features], int]]:
        return {name: partial(_among_present, rule) for name, rule in RULES.items()}

    def _draw(self) -> Scenario:
        rng = self.np_random
        count = self._options.jobs
        jobs = draw_trace(rng, count) if self._trace is None else self._stretch(self._trace, count)
        return draw_scenario(rng, jobs, int(rng.integers(2, self._options.nodes + 1)))

    def _stretch(self, trace: list[Arrival], count: int) -> list[Arrival]:
        first, last = (round(share * len(trace)) for share in _SHARES[self._split])
        start = int(self.np_random.integers(first, max(first, last - count) + 1))
        jobs = trace[start : min(start + count, last)]
        return [job._replace(time=job.time - jobs[0].time) for job in jobs]

    def _observe(self) -> tuple[Features, dict[str, Any]]:
        padded = np.zeros((self._options.nodes, len(FEATURES)), np.float32)
        features = self._simulation.features
        padded[: len(features)] = features
        return padded, {"action_mask": padded[:, 0] > 0}


def _among_present(rule: Policy, observation: Features) -> int:
    return rule(observation[observation[:, 0] > 0])
