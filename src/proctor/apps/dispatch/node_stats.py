"""The policy's features are statistics of the nodes, which the simulator and `Dispatcher` keep alike.

A pace is seconds for each unit of size. No feature has a unit, so one policy serves jobs of any duration.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import exp, log, log1p
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Features: TypeAlias = NDArray[np.float32]
FEATURES = (
    "present",
    "delay",  # The expected wait and service, against the best node's.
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
    "job_size",  # From here on, the same for every node.
    "busy",
    "nodes",
)
DELAY, LOAD, IDLENESS, SERVICE = map(FEATURES.index, ("delay", "load", "idleness", "service"))
MAX_KINDS = 64
"""Any kinds of job beyond this many are taken as one."""
_DECAY = 0.6
_STALE_AFTER = 100.0
_SLOW_AVERAGE = 0.03
_TINY = 1e-9


class Work(NamedTuple):
    size: float
    kind: str


@dataclass
class _Timing:
    """These are exponentially decayed sums, whose ratio a small job's fixed costs cannot swing."""

    seconds: float = 0.0
    size: float = 0.0
    jobs: float = 0.0
    placements: int = 0

    def add(self, seconds: float, size: float, placements: int) -> None:
        self.seconds = _DECAY * self.seconds + seconds
        self.size = _DECAY * self.size + size
        self.jobs = _DECAY * self.jobs + 1
        self.placements = placements


@dataclass
class _Node:
    slots: int
    up: bool = True
    queued: int = 0
    queued_size: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    running: dict[int, tuple[Work, float]] = field(default_factory=dict)
    timings: dict[str, _Timing] = field(default_factory=lambda: defaultdict(_Timing))
    last_placed: int = 0
    slowness: float = 0.0
    deaths: float = 0.0
    exposure: float = 0.0


class NodeStats:
    """Nodes are known by their index in `slots`, and running jobs by a number of the caller's choice."""

    def __init__(self, slots: Sequence[int]) -> None:
        self.nodes = [_Node(count) for count in slots]
        self._placements = 0
        self._busy = 0.5
        self._usual = 0.0
        self._kinds: set[str] = set()
        self._best_pace: dict[str, float] = {}
        self._typical_size: dict[str, float] = {}
        self._typical_seconds = 0.0
        """This is of the kind that was timed last. It is zero until some job has been timed."""

    def work(self, size: float, kind: str) -> Work:
        if len(self._kinds) < MAX_KINDS:
            self._kinds.add(kind)
        return Work(max(size, _TINY), kind if kind in self._kinds else "")

    def placed(self, index: int, work: Work) -> None:
        node = self.nodes[index]
        self._placements += 1
        node.queued += 1
        node.last_placed = self._placements
        node.queued_size[work.kind] += work.size

    def withdrawn(self, index: int, work: Work) -> None:
        node = self.nodes[index]
        node.queued -= 1
        node.queued_size[work.kind] = max(0.0, node.queued_size[work.kind] - work.size)
        if not node.queued:
            node.queued_size.clear()

    def started(self, index: int, job: int, work: Work, now: float) -> None:
        self.withdrawn(index, work)
        self.nodes[index].running[job] = work, now

    def finished(self, index: int, job: int, now: float, *, timed: bool = True) -> None:
        """Record a job's end. One that raised is not `timed`, or quick failures would look like speed."""
        node = self.nodes[index]
        work, start = node.running.pop(job)
        seconds = max(now - start, _TINY)
        node.deaths = 0.99 * node.deaths
        node.exposure = 0.99 * node.exposure + seconds / node.slots
        if timed:
            node.timings[work.kind].add(seconds, work.size, self._placements)
            timings = [each.timings[work.kind] for each in self.nodes if work.kind in each.timings]
            self._best_pace[work.kind] = min(each.seconds / each.size for each in timings)
            self._typical_seconds = self._best_pace[work.kind] * self._typical_size[work.kind]

    def died(self, index: int) -> None:
        """Mark a node as down, and forget its jobs."""
        node = self.nodes[index]
        node.up = False
        node.queued = 0
        node.deaths += 1
        node.queued_size.clear()
        node.running.clear()

    def revived(self, index: int) -> None:
        self.nodes[index].up = True

    def candidates(self, work: Work, now: float, among: Sequence[int] = ()) -> tuple[list[int], Features]:
        """Return the candidate nodes and their features, [nodes, FEATURES]. Call it once for each job.

        The candidates are those `among`, or by default all the nodes that are up.
        """
        typical = self._typical_size.get(work.kind, work.size)
        self._typical_size[work.kind] = typical + 0.2 * (work.size - typical)
        places = list(among) or [index for index, node in enumerate(self.nodes) if node.up]
        nodes = [self.nodes[index] for index in places]
        services = [work.size * self._pace(node, work.kind) for node in nodes]
        waits = [self._wait(node, now) for node in nodes]
        quickest = min(services)
        soonest = min(wait + service for (wait, _), service in zip(waits, services, strict=True))
        usual = self._update_averages(nodes, quickest)
        shared = (0.5 * log(quickest / usual), 2 * self._busy - 1, 0.5 * log(len(nodes) / 4))
        rows = []
        for node, service, (wait, overdue) in zip(nodes, services, waits, strict=True):
            jobs = node.queued + len(node.running)
            timing = node.timings.get(work.kind)
            node.slowness += 0.1 * (log(service / quickest) - node.slowness)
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
                    1 / (1 + timing.jobs * self._freshness(timing)) if timing else 1.0,
                    log1p(overdue),
                    min(1.0, 5 * service * node.deaths / (node.exposure + 20 * usual)),
                    *shared,
                )
            )
        return places, np.array(rows, np.float32)

    def _update_averages(self, nodes: Sequence[_Node], quickest: float) -> float:
        """Update the slow averages, and return the seconds that a job usually takes at best."""
        busy = sum(len(node.running) for node in nodes) / sum(node.slots for node in nodes)
        self._busy += _SLOW_AVERAGE * (busy - self._busy)
        if not self._typical_seconds:
            return quickest
        rate = max(_SLOW_AVERAGE, 1 / (1 + self._placements)) if self._usual else 1.0
        self._usual += rate * (quickest - self._usual)
        return self._usual

    def _freshness(self, timing: _Timing) -> float:
        return exp((timing.placements - self._placements) / (_STALE_AFTER * len(self.nodes)))

    def _pace(self, node: _Node, kind: str) -> float:
        """An old timing fades towards the best node's, so that a node that was once slow is tried again.

        Each kind has its own unit of size, so one that has never been timed is taken to last as others do.
        """
        best = self._best_pace.get(kind) or (self._typical_seconds or 1.0) / self._typical_size[kind]
        if (timing := node.timings.get(kind)) is None:
            return best * exp(node.slowness)
        pace: float = best * (timing.seconds / timing.size / best) ** self._freshness(timing)
        return pace

    def _wait(self, node: _Node, now: float) -> tuple[float, float]:
        """Return the expected seconds until a slot is free, and how far the running jobs have overrun."""
        first = float("inf")
        overdue = 0.0
        for work, start in node.running.values():
            expected = work.size * self._pace(node, work.kind)
            elapsed = now - start if self._typical_seconds else 0.0
            first = min(first, max(expected - elapsed, 0.3 * elapsed))
            overdue = max(overdue, elapsed / expected - 1)
        if node.queued + len(node.running) < node.slots:
            return 0.0, overdue
        queued = sum(size * self._pace(node, kind) for kind, size in node.queued_size.items())
        return (first if node.running else 0.0) + queued / node.slots, overdue
