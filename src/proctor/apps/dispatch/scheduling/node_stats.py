"""The policy's features are statistics of the nodes, which the simulator and `Dispatcher` keep alike.

No feature has a unit, so one policy serves jobs of any duration.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import exp, inf, log, log1p
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from proctor.apps.dispatch.scheduling.caches import Cache, Demand, discount
from proctor.apps.dispatch.scheduling.timings import Timings

Features: TypeAlias = NDArray[np.float32]
PLAIN_FEATURES = (
    "present",
    "delay",  # The expected wait and service, with any cold start, against the best node's.
    "load",  # Jobs for each slot.
    "idleness",  # Placements since the node was last given a job.
    "service",  # Against the quickest node's.
    "slowness",  # The same for the usual job, of whatever kind.
    "extra_delay",  # This and the next two are in units of the usual job.
    "wait",
    "duration",
    "slots",
    "free",
    "uncertainty",  # How little is known of this kind of job on this node.
    "overdue",
    "risk",  # Deaths to be expected while the job runs.
    "job_size",  # This and the next two are the same for every node.
    "busy",
    "nodes",
)
FEATURES = (
    *PLAIN_FEATURES,  # A policy that was trained on plain jobs reads only these.
    "cold",  # Whether the job's key is missing here.
    "cold_start",  # Its cost, in units of the usual job.
    "reuse",  # If it is missing, the demand for it at each node that would then have it.
    "eviction",  # The same for the key that it would push out.
    "spare_copy",  # Whether another node has that key too.
    "lateness",  # How much later past its deadline the job would end than on the best node.
    "keyed",  # The share of recent jobs that had a key.
)
DELAY, LOAD, IDLENESS, SERVICE, COLD, KEYED = map(
    FEATURES.index, ("delay", "load", "idleness", "service", "cold", "keyed")
)
MAX_KINDS = 64
"""Any kinds of job beyond this many are taken as one."""
_SLOW_AVERAGE = 0.03
_REMAINING = 0.3
"""A job is expected to go on for at least this share of the time that it has run."""
_TINY = 1e-9


class Work(NamedTuple):
    size: float
    kind: str
    key: Hashable = None


class _Running(NamedTuple):
    work: Work
    start: float
    cold: bool


@dataclass
class _Node:
    index: int
    slots: int
    cache: Cache
    up: bool = True
    queued: int = 0
    queued_size: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    queued_keys: Counter[Hashable] = field(default_factory=Counter)
    key_kinds: dict[Hashable, str] = field(default_factory=dict)
    """This has the kind of the first waiting job with each key, which is the one that would start cold."""
    running: dict[int, _Running] = field(default_factory=dict)
    last_placed: int = 0
    slowness: float = 0.0
    deaths: float = 0.0
    exposure: float = 0.0

    def has(self, key: Hashable) -> bool:
        """Say whether the key is in the cache, or a waiting job will bring it there."""
        return key in self.cache.keys or key in self.queued_keys


class NodeStats:
    """Nodes are known by their index in `slots`, and running jobs by a number of the caller's choice."""

    def __init__(self, slots: Sequence[int], cache_size: int) -> None:
        self.nodes = [_Node(index, count, Cache(cache_size)) for index, count in enumerate(slots)]
        self._placements = 0
        self._rounds = 0.0
        self._busy = 0.5
        self._usual = 0.0
        self._demand = Demand()
        self._timings: dict[str, Timings] = {}
        self._typical_seconds = 0.0
        """This is of the kind that was timed last. It is zero until some job has been timed."""

    def work(self, size: float, kind: str, key: Hashable = None) -> Work:
        size = max(size, _TINY)
        kind = kind if kind in self._timings or len(self._timings) < MAX_KINDS else ""
        if kind not in self._timings:
            self._timings[kind] = Timings(size)
        return Work(size, kind, key)

    def placed(self, index: int, work: Work) -> None:
        node = self.nodes[index]
        self._placements += 1
        self._rounds = self._placements / len(self.nodes)
        self._demand.add(work.key)
        node.queued += 1
        node.last_placed = self._placements
        node.queued_size[work.kind] += work.size
        if work.key is not None:
            node.queued_keys[work.key] += 1
            node.key_kinds.setdefault(work.key, work.kind)

    def withdrawn(self, index: int, work: Work) -> None:
        node = self.nodes[index]
        node.queued -= 1
        node.queued_size[work.kind] = max(0.0, node.queued_size[work.kind] - work.size)
        if not node.queued:
            node.queued_size.clear()
        if work.key is not None:
            discount(node.queued_keys, work.key)
            if work.key not in node.queued_keys:
                del node.key_kinds[work.key]

    def started(self, index: int, job: int, work: Work, now: float) -> None:
        node = self.nodes[index]
        node.running[job] = _Running(work, now, node.cache.use(work.key))

    def finished(self, index: int, job: int, now: float, *, timed: bool = True) -> None:
        """Record a job's end. One that raised is not `timed`, or quick failures would look like speed."""
        node = self.nodes[index]
        work, start, cold = node.running.pop(job)
        seconds = max(now - start, _TINY)
        node.deaths = 0.99 * node.deaths
        node.exposure = 0.99 * node.exposure + seconds / node.slots
        if timed:
            timings = self._timings[work.kind]
            timings.add(index, seconds, work.size, self._rounds, cold=cold)
            self._typical_seconds = timings.best_pace * timings.typical_size

    def died(self, index: int) -> None:
        """Mark a node as down, and forget its running jobs and its cache."""
        node = self.nodes[index]
        node.up = False
        node.deaths += 1
        node.running.clear()
        node.cache.keys.clear()

    def overrun(self, index: int, now: float) -> float:
        """Return how far the node's most overdue job has overrun, as a share of its expected time."""
        return self._wait(self.nodes[index], now)[1]

    def features(self, work: Work, now: float, among: Sequence[int], due: float = inf) -> Features:
        """Return the features of the nodes `among` for a job, [nodes, FEATURES]. Call it once a placement."""
        timings = self._timings[work.kind]
        timings.typical_size += 0.2 * (work.size - timings.typical_size)
        nodes = [self.nodes[index] for index in among]
        colds = [work.key is not None and not node.has(work.key) for node in nodes]
        warm_services = [work.size * self._pace(node, work.kind) for node in nodes]
        services = [warm + cold * timings.cold_start for warm, cold in zip(warm_services, colds, strict=True)]
        waits = [self._wait(node, now) for node in nodes]
        quickest = min(services)
        quickest_warm = min(warm_services)
        soonest = min(wait + service for (wait, _), service in zip(waits, services, strict=True))
        slack = max(due - now, soonest)
        usual = self._update_averages(nodes, quickest)
        shared = (0.5 * log(quickest / usual), 2 * self._busy - 1, 0.5 * log(len(nodes) / 4))
        keyed = max(self._demand.keyed, 0.01 * (work.key is not None))
        if_cold = (1.0, log1p(timings.cold_start / usual), self._demand_for(work.key, colds.count(False) + 1))
        copies = Counter(key for node in nodes for key in (node.cache.keys if any(colds) else ()))
        rows = []
        for node, warm, service, cold, (wait, overdue) in zip(
            nodes, warm_services, services, colds, waits, strict=True
        ):
            jobs = node.queued + len(node.running)
            node.slowness += 0.1 * (log(warm / quickest_warm) - node.slowness)
            evicted = node.cache.next_evicted() if cold else None
            rows.append(
                (
                    1.0,
                    log((wait + service) / soonest),
                    log1p(jobs / node.slots),
                    0.5 * log1p((self._placements - node.last_placed) / len(nodes)),
                    log(service / quickest),
                    node.slowness,
                    log1p((wait + service - soonest) / usual),
                    log1p(wait / usual),
                    log1p(service / usual),
                    log(node.slots),
                    max(0.0, 1 - jobs / node.slots),
                    timings.uncertainty(node.index, self._rounds),
                    log1p(overdue),
                    min(1.0, 5 * service * node.deaths / (node.exposure + 20 * usual)),
                    *shared,
                    *(if_cold if cold else (0.0, 0.0, 0.0)),
                    0.0 if evicted is None else self._demand_for(evicted, copies[evicted]),
                    evicted is not None and copies[evicted] > 1,
                    log1p(max(0.0, wait + service - slack) / usual),
                    keyed,
                )
            )
        return np.array(rows, np.float32)

    def _demand_for(self, key: Hashable, copies: int) -> float:
        return log1p(4 * self._demand.share(key) * len(self.nodes) / copies)

    def _update_averages(self, nodes: Sequence[_Node], quickest: float) -> float:
        """Update the slow averages, and return the seconds that a job usually takes at best."""
        busy = sum(len(node.running) for node in nodes) / sum(node.slots for node in nodes)
        self._busy += _SLOW_AVERAGE * (busy - self._busy)
        if not self._typical_seconds:
            return quickest
        rate = max(_SLOW_AVERAGE, 1 / (1 + self._placements)) if self._usual else 1.0
        self._usual += rate * (quickest - self._usual)
        return self._usual

    def _pace(self, node: _Node, kind: str) -> float:
        """Each kind has its own unit of size, so one that has never been timed is taken to last as others
        do."""
        timings = self._timings[kind]
        if (pace := timings.pace(node.index, self._rounds)) is not None:
            return pace
        return (timings.best_pace or (self._typical_seconds or 1.0) / timings.typical_size) * exp(
            node.slowness
        )

    def _wait(self, node: _Node, now: float) -> tuple[float, float]:
        """Return the expected seconds until a slot is free, and how far the running jobs have overrun."""
        first = inf
        overdue = 0.0
        for work, start, cold in node.running.values():
            expected = work.size * self._pace(node, work.kind) + cold * self._timings[work.kind].cold_start
            elapsed = now - start if self._typical_seconds else 0.0
            first = min(first, max(expected - elapsed, _REMAINING * elapsed))
            overdue = max(overdue, elapsed / expected - 1)
        if node.queued + len(node.running) < node.slots:
            return 0.0, overdue
        queued = sum(size * self._pace(node, kind) for kind, size in node.queued_size.items())
        for key, kind in node.key_kinds.items():
            queued += 0.0 if key in node.cache.keys else self._timings[kind].cold_start
        return (first if node.running else 0.0) + queued / node.slots, overdue
