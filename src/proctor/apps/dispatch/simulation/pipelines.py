"""A generated pipeline downloads a document from a host, enriches it with a model, and may then index it."""

from math import inf

import numpy as np
from numpy.typing import NDArray

from proctor.apps.dispatch.scheduling.caches import Cache
from proctor.apps.dispatch.simulation.scenarios import (
    Arrival,
    Machine,
    Needs,
    Scenario,
    draw_drifts,
    draw_outages,
)

_STAGES = ("download", "enrich", "index")


def draw_pipelines(rng: np.random.Generator, jobs: int, nodes: int) -> Scenario:
    """Draw pipelines of about this many jobs in all, one job a second, and unequal nodes to run them.

    Loading a model takes half to eight times as long as the mean enrichment. If jobs were placed with no
    regard to the caches, the nodes would be 55% to 95% busy.
    """
    stages = _STAGES[: 2 + (rng.random() < 0.3)]
    count = jobs // len(stages)
    times = _arrivals(rng, count) * len(stages)
    sizes = rng.lognormal(0, rng.uniform(0.4, 1.1), count)
    efforts = _efforts(rng, sizes, len(stages))
    hosts = _zipf(rng, int(rng.integers(2, 12)), count)
    cache_size = int(rng.integers(1, 5))
    keys = _zipf(rng, max(2, round(nodes * cache_size * rng.uniform(0.5, 2))), count)
    slots = rng.choice([1, 2], nodes) if rng.random() < 0.3 else np.ones(nodes, int)
    speeds = rng.uniform(1, 5) ** rng.random((nodes, 1)) * rng.lognormal(0, 0.3, (nodes, len(stages)))
    drifts = draw_drifts(rng, nodes)
    seconds = efforts.mean(axis=0) * slots.sum() / ((slots * drifts.mean(axis=1)) @ speeds)
    cold_starts = seconds[1] * 0.5 * 16 ** rng.random() * rng.lognormal(0, 0.3, keys.max() + 1)
    blind = Cache(cache_size)
    loading = np.mean([blind.use(key) * cold_starts[key] for key in keys.tolist()])
    scale = rng.uniform(0.55, 0.95) * slots.sum() * len(stages) / (seconds.sum() + loading)
    machines = [
        Machine(
            int(own_slots), dict(zip(stages, (own / scale).tolist(), strict=True)), drift.tolist(), outages
        )
        for own_slots, own, drift in zip(slots, speeds, drifts, strict=True)
        for outages in [draw_outages(rng, times[-1])]
    ]
    allowed = scale * (seconds.sum() + loading) * rng.uniform(2, 6, count)
    deadlines = np.where(rng.random(count) < rng.uniform(0, 0.4), allowed, inf)
    arrivals: list[Arrival] = []
    needs = {}
    for time, size, host, key, deadline in zip(times, sizes, hosts, keys, deadlines, strict=True):
        for stage in stages:
            needs[len(arrivals)] = Needs(
                None if stage == "download" else len(arrivals) - 1,
                f"host-{host}" if stage == "download" else None,
                int(key) if stage == "enrich" else None,
                float(deadline) if stage == stages[-1] else inf,
            )
            arrivals.append(Arrival(float(time), float(size), stage))
    # Each host allows a quarter more than its mean demand at least, so that its limit binds in bursts.
    demands = np.maximum(np.bincount(hosts), count / 4) / times[-1]
    limits = {f"host-{host}": float(demand / rng.uniform(0.1, 0.8)) for host, demand in enumerate(demands)}
    loads = dict(enumerate((cold_starts * scale).tolist()))
    return Scenario(arrivals, efforts.ravel().tolist(), machines, needs, limits, cache_size, loads)


def _arrivals(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    """Draw arrivals one a second on average, with bursts. One time in four, they come in batches."""
    bursting = np.cumsum(rng.random(count) < 0.05) % 2
    gaps = rng.exponential(size=count) / np.where(bursting, rng.uniform(1, 4), 1)
    if rng.random() < 0.25:
        gaps *= np.arange(count) % rng.integers(2, 12) == 0
    return np.asarray(gaps.cumsum() / gaps.mean())


def _efforts(rng: np.random.Generator, sizes: NDArray[np.float64], stages: int) -> NDArray[np.float64]:
    """Draw true efforts, [pipelines, stages]. One job in twenty is a straggler, with a Pareto tail."""
    shape = (len(sizes), stages)
    weights = np.array([rng.uniform(0.2, 1), 1, rng.uniform(0.1, 0.5)])[:stages]
    tails = np.where(rng.random(shape) < 0.05, np.minimum(2 * (1 + rng.pareto(1.5, shape)), 30), 1)
    return np.asarray(
        (sizes[:, None] + 0.1) * weights * rng.lognormal(0, rng.uniform(0.05, 0.4), shape) * tails
    )


def _zipf(rng: np.random.Generator, values: int, count: int) -> NDArray[np.int64]:
    weights = np.arange(1, values + 1) ** -rng.uniform(0.3, 1.3)
    return rng.choice(values, count, p=weights / weights.sum())
