"""A scenario holds what no policy sees: the jobs to come, and the nodes' true speeds and outages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

_PERIODS = 60


class Arrival(NamedTuple):
    time: float
    size: float
    kind: str


class Needs(NamedTuple):
    """A job of a pipeline may follow an earlier one, call a host, need a key, and have seconds to end in."""

    after: int | None = None
    host: str | None = None
    key: int | None = None
    deadline: float = inf


_NO_NEEDS = Needs()


@dataclass(frozen=True)
class Machine:
    """`speeds` is each slot's effort a second, by kind. `drift` multiplies it in each period."""

    slots: int
    speeds: Mapping[str, float]
    drift: Sequence[float] = (1.0,)
    outages: Sequence[tuple[float, float]] = ()
    """These are the times at which it dies and comes back, in order."""


@dataclass(frozen=True)
class Scenario:
    """A scenario has jobs, machines, and each job's true effort, which its size only estimates."""

    jobs: Sequence[Arrival]
    efforts: Sequence[float]
    machines: Sequence[Machine]
    needs: Mapping[int, Needs] = field(default_factory=dict)
    rate_limits: Mapping[str, float] = field(default_factory=dict)
    cache_size: int = 1
    cold_starts: Mapping[int, float] = field(default_factory=dict)
    """These are the seconds that it takes to load each key."""

    def needs_of(self, job: int) -> Needs:
        return self.needs.get(job, _NO_NEEDS)

    def completion_times(self, ends: Sequence[float]) -> list[float]:
        """Given when each job ended, return the seconds from arrival to end of those that no other
        follows."""
        followed = {needs.after for needs in self.needs.values()}
        return [ends[number] - job.time for number, job in enumerate(self.jobs) if number not in followed]

    def seconds(self, job: int, machine: int, start: float, *, cold: bool = False) -> float:
        own = self.machines[machine]
        period = int(len(own.drift) * start / (self.jobs[-1].time or 1.0)) % len(own.drift)
        key = self.needs_of(job).key
        loading = self.cold_starts[key] if cold and key is not None else 0.0
        return loading + self.efforts[job] / (own.speeds[self.jobs[job].kind] * own.drift[period])


def draw_trace(rng: np.random.Generator, count: int) -> list[Arrival]:
    """Draw up to three kinds of job with log-normal sizes, about one a second, with bursts."""
    number = int(rng.integers(1, 4))
    kinds = rng.choice(number, count, p=rng.dirichlet(np.full(number, 3.0)))
    sizes = rng.lognormal(rng.normal(0, 0.5, number)[kinds], rng.uniform(0.4, 1.2, number)[kinds])
    bursting = np.cumsum(rng.random(count) < 0.05) % 2
    gaps = rng.exponential(size=count) / np.where(bursting, rng.uniform(1, 4), 1)
    names = [("download", "enrich", "index")[kind] for kind in kinds]
    return list(map(Arrival, (gaps.cumsum() / gaps.mean()).tolist(), sizes.tolist(), names))


def draw_scenario(rng: np.random.Generator, jobs: Sequence[Arrival], nodes: int) -> Scenario:
    """Draw unequal nodes that these jobs keep 40% to 85% busy. One time in ten, no job gives its size."""
    sizes = np.array([job.size for job in jobs])
    span = jobs[-1].time or 1.0
    efforts = (sizes + rng.uniform(0, 0.1) * sizes.mean()) * rng.lognormal(
        0, rng.uniform(0.05, 0.4), len(jobs)
    )
    kinds, codes = np.unique([job.kind for job in jobs], return_inverse=True)
    slots = rng.choice([1, 2, 4], nodes) if rng.random() < 0.4 else np.ones(nodes, int)
    speeds = rng.uniform(2, 10) ** rng.random((nodes, 1)) * rng.lognormal(
        0, rng.uniform(0, 0.5), (nodes, len(kinds))
    )
    drifts = draw_drifts(rng, nodes)
    outages = [draw_outages(rng, span) for _ in range(nodes)]
    capacity = (slots * drifts.mean(axis=1)) @ speeds
    speeds *= (efforts / capacity[codes]).sum() / (span * rng.uniform(0.4, 0.85))
    machines = [
        Machine(int(count), dict(zip(kinds.tolist(), own.tolist(), strict=True)), drift.tolist(), down)
        for count, own, drift, down in zip(slots, speeds, drifts, outages, strict=True)
    ]
    told = [job._replace(size=1.0) for job in jobs] if rng.random() < 0.1 else jobs
    return Scenario(told, efforts.tolist(), machines)


def draw_drifts(rng: np.random.Generator, nodes: int) -> np.ndarray:
    """Draw a wandering speed for each node, [nodes, periods]. Some have a stretch at a third of it."""
    steps = rng.normal(0, rng.uniform(0.03, 0.15), (nodes, _PERIODS))
    lags = np.subtract.outer(np.arange(_PERIODS), np.arange(_PERIODS))
    drifts: np.ndarray = np.exp(steps @ np.tril(0.95 ** np.abs(lags)).T)
    for own in drifts:
        if rng.random() < 0.25:
            start = rng.integers(_PERIODS)
            own[start : start + rng.integers(5, 20)] /= 3
    return drifts


def draw_outages(rng: np.random.Generator, span: float) -> list[tuple[float, float]]:
    """Draw a node's outages. One node in five is flaky, and dies about four times in a trace."""
    deaths = np.sort(rng.uniform(0, span, rng.poisson(4 if rng.random() < 0.2 else 0.2)))
    outages: list[tuple[float, float]] = []
    for death in deaths.tolist():
        if not outages or death > outages[-1][1]:
            outages.append((death, death + rng.uniform(0.005, 0.05) * span))
    return outages
