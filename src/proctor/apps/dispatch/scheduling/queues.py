"""Waiting jobs are kept in order of urgency, and those of a host are let through at its rate."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import Any, Generic, TypeVar

from proctor.apps.dispatch.scheduling.node_stats import Work

ANY_HOST = "*"


@dataclass(eq=False, kw_only=True)
class QueuedJob:
    work: Work
    host: str | None = None
    due: float = inf
    """This is the earliest deadline of the job and of those that follow it."""
    after: list["QueuedJob"] = field(default_factory=list)
    """These are the jobs that it follows, until they have all ended."""
    order: int = 0
    """This is the number of the first job of its pipeline."""
    node: int | None = None
    """This is the node at which it waits or runs."""
    probe: bool = False
    """This is true if it was given to an avoided node, to see whether that has recovered."""
    alone: bool = False
    """This is true if its node must run nothing else beside it."""
    queue: "JobQueue[Any] | None" = None
    entry: int = 0


Queued = TypeVar("Queued", bound=QueuedJob)


class JobQueue(Generic[Queued]):
    """The earliest deadline comes first, and then the oldest pipeline. A job is in one queue at a time."""

    _entries = count(1)

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, int, Queued]] = []
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def push(self, job: Queued) -> None:
        job.queue = self
        job.entry = next(self._entries)
        self._length += 1
        heapq.heappush(self._heap, (job.due, job.order, job.entry, job))

    def remove(self, job: Queued) -> None:
        job.queue = None
        job.entry = 0
        self._length -= 1
        while self._heap and self._heap[0][2] != self._heap[0][3].entry:
            heapq.heappop(self._heap)

    def first(self) -> Queued:
        return self._heap[0][3]

    def front(self, most: int) -> list[Queued]:
        """Return up to this many jobs from near the front, in no strict order."""
        return [job for _, _, entry, job in self._heap[:most] if entry == job.entry]

    def pop(self) -> Queued:
        job = self.first()
        self.remove(job)
        return job


@dataclass
class _Host(Generic[Queued]):
    interval: float
    held: JobQueue[Queued] = field(default_factory=JobQueue)
    next_placement: float = -inf
    next_start: float = -inf
    timer: float | None = None


class RateLimits(Generic[Queued]):
    """A host's jobs are placed at its rate. Queues can bring them together again, so starts are checked
    too."""

    def __init__(self, rates: Mapping[str, float]) -> None:
        self._rates = rates
        self._hosts: dict[str, _Host[Queued]] = {}
        self._timers: list[tuple[float, str]] = []

    @property
    def wake_at(self) -> float:
        """Return the time at which `release` should next be called."""
        return self._timers[0][0] if self._timers else inf

    def may_place(self, job: Queued, now: float) -> bool:
        """Say whether a job may be placed now. If not, it is held here until its host's turn."""
        if job.host is None:
            return True
        host = self._host(job.host)
        allowed = now >= host.next_placement
        if allowed:
            host.next_placement = now + host.interval
        else:
            host.held.push(job)
        self._set_timer(job.host)
        return allowed

    def may_start(self, job: Queued, now: float) -> bool:
        """Say whether a job may start now. If not, it is held here, and will be placed again."""
        if job.host is None or now >= (host := self._host(job.host)).next_start:
            return True
        host.held.push(job)
        self._set_timer(job.host)
        return False

    def started(self, job: Queued, now: float) -> None:
        if job.host is not None:
            host = self._host(job.host)
            host.next_start = now + host.interval
            host.next_placement = max(host.next_placement, host.next_start)
            self._set_timer(job.host)

    def release(self, now: float, into: JobQueue[Queued]) -> None:
        """Let one held job of each host go whose turn has come, and forget hosts that are at rest."""
        while self.wake_at <= now:
            name = heapq.heappop(self._timers)[1]
            host = self._hosts[name]
            host.timer = None
            if now < host.next_placement:
                self._set_timer(name)
            elif host.held:
                into.push(host.held.pop())
                self._set_timer(name, now + host.interval)
            else:
                del self._hosts[name]

    def _host(self, name: str) -> _Host[Queued]:
        if name not in self._hosts:
            self._hosts[name] = _Host(1 / (self._rates.get(name) or self._rates[ANY_HOST]))
        return self._hosts[name]

    def _set_timer(self, name: str, time: float | None = None) -> None:
        host = self._hosts[name]
        if host.timer is None:
            host.timer = host.next_placement if time is None else time
            heapq.heappush(self._timers, (host.timer, name))
