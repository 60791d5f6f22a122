"""What learning adds to the simple dispatch rules, for plain jobs and pipelines, simulated and on process
pools."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import proctor
from benchmarks.dispatch_pools import race
from benchmarks.figures import Figure, interval, main
from benchmarks.runs import SEEDS
from proctor.apps.dispatch.env import Cluster
from proctor.apps.dispatch.heuristics import RULES, Policy
from proctor.apps.dispatch.placement import find_policy
from proctor.apps.dispatch.simulation.pipelines import draw_pipelines
from proctor.apps.dispatch.simulation.scenarios import Scenario, draw_scenario, draw_trace
from proctor.apps.dispatch.simulation.simulator import simulate
from proctor.core.splits import generator
from proctor.exam.bootstrap import Scores, bootstrap

FOLDER = Path("runs/bench-dispatch")
BASELINE = "shortest-delay"
Ends = Mapping[str, Sequence[float]]
"""These are the times at which the jobs of one scenario ended, by policy."""


class ShuffledCluster(Cluster):
    """Each step's reward is that of a random earlier step, so rewards say nothing about actions."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._rewards: list[float] = []

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        self._rewards.append(reward)
        return (
            observation,
            self._rewards[self.np_random.integers(len(self._rewards))],
            terminated,
            truncated,
            info,
        )


def trained(name: str, **overrides: Any) -> Policy:
    run = FOLDER / name
    if not (run / "exam.json").exists():
        proctor.train("dispatch", run, overrides=overrides, resume=run.exists())
    return find_policy(run)


@cache
def networks() -> dict[str, Policy]:
    # The pools' workers import this module, and start sooner without torch.
    from proctor.apps.dispatch.network import NodeScorer, as_policy

    return {
        **{f"seed-{seed}": trained(f"seed-{seed}", seed=seed) for seed in SEEDS},
        "shuffled": trained("shuffled", seed=0, env="benchmarks.dispatch:ShuffledCluster"),
        "untrained": as_policy(NodeScorer()),
    }


def draw_plain(rng: np.random.Generator, jobs: int, nodes: int) -> Scenario:
    return draw_scenario(rng, draw_trace(rng, jobs), nodes)


def scenarios(
    stream: str, count: int, nodes: tuple[int, int], jobs: int, *, pipelines: bool
) -> list[Scenario]:
    streams = [generator("dispatch benchmark", stream, index) for index in range(count)]
    draw = draw_pipelines if pipelines else draw_plain
    return [draw(rng, jobs, int(rng.integers(nodes[0], nodes[1] + 1))) for rng in streams]


def figure(
    name: str, condition: str, least: float, problems: Sequence[Scenario], rows: Sequence[Ends]
) -> Figure:
    """Return the share by which the learned policies' mean completion time is below shortest expected
    delay's."""
    times = {
        policy: [fmean(each.completion_times(row[policy])) for each, row in zip(problems, rows, strict=True)]
        for policy in rows[0]
    }
    learned = np.array([times[f"seed-{seed}"] for seed in SEEDS])

    def share(ours: Scores, theirs: Scores) -> float:
        return float(1 - ours.mean() / theirs.mean())

    def saving_over(policy: str) -> list[float | None]:
        # The bootstrap weighs the seeds' variance against the statistic's, so both must be shares.
        unit = fmean(times[policy])
        return interval(bootstrap(share, learned / unit, np.array([times[policy]]) / unit)[0])

    savings = {policy: saving_over(policy) for policy in times if not policy.startswith("seed-")}
    saving, low, _ = savings[BASELINE]
    details = {
        "interval": savings[BASELINE],
        "strongest_baseline": min(RULES.keys() & times.keys(), key=lambda rule: fmean(times[rule])),
        "condition": condition,
        "savings": savings,
        "seconds": {policy: fmean(own) for policy, own in times.items()},
        "late": {policy: _late_share(problems, [row[policy] for row in rows]) for policy in times},
    }
    met = (low or 0) > 0 and (saving or 0) >= least
    return Figure(
        name, saving or 0.0, 0.0, f"at least {least:.0%}, and above 0 by its interval", met, details
    )


def _late_share(problems: Sequence[Scenario], ends: Sequence[Sequence[float]]) -> float | None:
    late = [
        own[job] > scenario.jobs[job].time + needs.deadline
        for scenario, own in zip(problems, ends, strict=True)
        for job, needs in scenario.needs.items()
        if np.isfinite(needs.deadline)
    ]
    return fmean(late) if late else None


def measure(
    name: str, stream: str, count: int, nodes: tuple[int, int], jobs: int, _: Path
) -> Iterator[Figure]:
    pipelines = name.startswith("pipeline")
    problems = scenarios(stream, count, nodes, jobs, pipelines=pipelines)
    # Without cache keys, warm-first is shortest expected delay.
    rules = [BASELINE, *(["warm-first"] if pipelines else []), "least-loaded-quickest"]
    rows: list[Ends]
    if real := "pools" in name:
        compared = networks() | {rule: RULES[rule] for rule in rules[:-1]}
        rows = [race(each, compared) for each in problems]
    else:
        compared = networks() | {rule: RULES[rule] for rule in rules}
        rows = [{policy: simulate(each, rule).ends for policy, rule in compared.items()} for each in problems]
    where = "real process pools whose jobs sleep" if real else "simulated"
    condition = (
        f"{where}: {count} unseen scenarios of {jobs:,} jobs{' in pipelines' if pipelines else ''} "
        f"on {nodes[0]} to {nodes[1]} nodes, from the generator that training uses"
    )
    yield figure(name, condition, 0.1 if real else 0.0, problems, rows)


SETTINGS = {
    "pipelines_saving": ("pipelines", 120, (2, 12), 300),
    "pipeline_pools_saving": ("pipeline pools", 20, (3, 6), 300),
    "traces_saving": ("traces", 200, (2, 12), 300),
    "many_nodes_saving": ("many", 20, (24, 48), 1500),
    "pools_saving": ("pools", 12, (3, 6), 300),
}

ON_REQUEST = {"pipeline_pools_long_saving": ("more pipeline pools", 80, (3, 6), 300)}

if __name__ == "__main__":
    usual, on_request = (
        {(name,): partial(measure, name, *setting) for name, setting in table.items()}
        for table in (SETTINGS, ON_REQUEST)
    )
    main(__doc__, usual, on_request)
