"""This Gymnasium environment wraps the simulator. An episode is a trace, and a step places a job."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import Field

from proctor import InputError
from proctor.apps.dispatch.heuristics import RULES, Policy, shortest_expected_delay
from proctor.apps.dispatch.scheduling.node_stats import FEATURES, PLAIN_FEATURES, Features
from proctor.apps.dispatch.simulation.marginal_cost import marginal_reward
from proctor.apps.dispatch.simulation.pipelines import draw_pipelines
from proctor.apps.dispatch.simulation.scenarios import Arrival, Scenario, draw_scenario, draw_trace
from proctor.apps.dispatch.simulation.simulator import Simulation, simulate
from proctor.apps.dispatch.simulation.traces import read_trace
from proctor.extend import Settings, Split, split_of_seed, validate

_SHARES = {"train": (0.0, 0.6), "validation": (0.6, 0.75), "exam": (0.75, 1.0)}
_SHORTEST_TRACE = 100


class _Options(Settings):
    jobs: int = Field(ge=10, le=100_000)
    nodes: int = Field(ge=2, le=256)
    pipelines: float = Field(ge=0, le=1)
    marginal_cost: bool


class Cluster(gym.Env[Features, Any]):
    """Each episode has `jobs` jobs and 2 to `nodes` nodes. With a `trace`, the jobs are a stretch of it.

    Without a trace, a share `pipelines` of the episodes are pipelines. Where there are none, only the
    features of plain jobs are observed.

    An episode's reward is the share of completion time saved against shortest expected delay on the same
    scenario, where time past a deadline counts twice. That rule's times do not depend on the actions, so
    subtracting them only takes out luck. With `marginal_cost`, training episodes get the far less noisy
    `marginal_reward` in its place.
    """

    def __init__(
        self,
        trace: str | None = None,
        jobs: int = 300,
        nodes: int = 12,
        decimal: str | None = None,
        pipelines: float = 0.0,
        marginal_cost: bool = False,
    ) -> None:
        given = {"jobs": jobs, "nodes": nodes, "pipelines": pipelines, "marginal_cost": marginal_cost}
        self._options = validate(_Options, given, "env_kwargs")
        self._columns = len(FEATURES if self._options.pipelines and trace is None else PLAIN_FEATURES)
        self._trace = None if trace is None else read_trace(Path(trace), decimal)
        if self._trace is not None and len(self._trace) < _SHORTEST_TRACE:
            raise InputError(f"{trace}: has {len(self._trace)} jobs, and training needs {_SHORTEST_TRACE}")
        self._split: Split = "train"
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._options.nodes, self._columns))
        self.action_space = spaces.Discrete(self._options.nodes)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Features, dict[str, Any]]:
        super().reset(seed=seed)
        self._split = self._split if seed is None else split_of_seed(seed)
        self.scenario = self._draw()
        self._simulation = Simulation(self.scenario)
        self._is_shaped = self._options.marginal_cost and self._split == "train"
        if not self._is_shaped:
            self._baseline_costs = simulate(self.scenario, shortest_expected_delay).costs
            self._total = sum(self._baseline_costs)
        return self._observe()

    def step(self, action: int) -> tuple[Features, float, bool, bool, dict[str, Any]]:
        simulation = self._simulation
        job = simulation.job
        assert job is not None
        if self._is_shaped:
            reward = marginal_reward(simulation, int(action)) / len(self.scenario.jobs)
            simulation.place(int(action))
        else:
            reward = (self._baseline_costs[job] - simulation.place(int(action))) / self._total
            self._baseline_costs[job] = 0.0
        observation, info = self._observe()
        if simulation.job is None:
            times = simulation.completion_times()
            info["metrics"] = {
                "completion_time": float(np.mean(times)),
                "p95_completion_time": float(np.quantile(times, 0.95)),
            }
        return observation, reward, simulation.job is None, False, info

    def baselines(self) -> dict[str, Callable[[Features], int]]:
        return {name: partial(_among_present, rule) for name, rule in RULES.items()}

    def _draw(self) -> Scenario:
        rng = self.np_random
        count = self._options.jobs
        if self._trace is None and self._options.pipelines and rng.random() < self._options.pipelines:
            return draw_pipelines(rng, count, int(rng.integers(2, self._options.nodes + 1)))
        jobs = draw_trace(rng, count) if self._trace is None else self._stretch(self._trace, count)
        return draw_scenario(rng, jobs, int(rng.integers(2, self._options.nodes + 1)))

    def _stretch(self, trace: list[Arrival], count: int) -> list[Arrival]:
        first, last = (round(share * len(trace)) for share in _SHARES[self._split])
        start = int(self.np_random.integers(first, max(first, last - count) + 1))
        jobs = trace[start : min(start + count, last)]
        return [job._replace(time=job.time - jobs[0].time) for job in jobs]

    def _observe(self) -> tuple[Features, dict[str, Any]]:
        padded = np.zeros((self._options.nodes, self._columns), np.float32)
        features = self._simulation.features
        padded[: len(features)] = features[:, : self._columns]
        return padded, {"action_mask": padded[:, 0] > 0}


def _among_present(rule: Policy, observation: Features) -> int:
    return rule(
        np.pad(observation[observation[:, 0] > 0], ((0, 0), (0, len(FEATURES) - observation.shape[1])))
    )
