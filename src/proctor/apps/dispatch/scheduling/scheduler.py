"""The scheduler decides which job is placed next, among which nodes, and when it starts.

It has no clock, thread or executor, so the simulator and `Dispatcher` both run it. A policy only picks a row
of a `Choice`, and so can break neither the order of a pipeline nor a rate limit.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Generic

from proctor.apps.dispatch.scheduling.caches import discount
from proctor.apps.dispatch.scheduling.health import Health
from proctor.apps.dispatch.scheduling.node_stats import Features, NodeStats
from proctor.apps.dispatch.scheduling.queues import JobQueue, Queued, QueuedJob, RateLimits

_TURNS_AFTER_FAILURE = 3
_STRAGGLING = 1.0
"""A job that has overrun its expected time by this share is a straggler."""


@dataclass(frozen=True)
class Choice(Generic[Queued]):
    """A job is to be placed on one of these `nodes`, each of which has a row of `features`."""

    job: Queued
    nodes: Sequence[int]
    features: Features


class Scheduler(Generic[Queued]):
    """After each event, start the jobs that `next_start` gives and `assign` those that `next_choice`
    gives."""

    def __init__(self, slots: Sequence[int], rate_limits: Mapping[str, float], cache_size: int) -> None:
        self.stats = NodeStats(slots, cache_size)
        self.limits = RateLimits[Queued](rate_limits)
        self.queues = [JobQueue[Queued]() for _ in slots]
        self._ready = JobQueue[Queued]()
        self._health = Health(len(slots))
        self._orders = count()
        self._turns_to_miss = Counter[Hashable]()
        self._reserved = set[int]()
        """These nodes are running a job that must be alone."""
        self._changed: dict[int, None] = {}
        """These are the nodes that may be able to start a job."""

    def admit(self, job: Queued) -> None:
        """Take a new job, which waits for `ready`. The jobs that it follows become as urgent as it is."""
        job.work = self.stats.work(*job.work)
        job.order = min([next(self._orders), *(earlier.order for earlier in job.after)])
        pending: list[QueuedJob] = list(job.after)
        while pending:
            earlier = pending.pop()
            if earlier.due > job.due:
                earlier.due = job.due
                pending += earlier.after
                if (queue := earlier.queue) is not None:
                    queue.remove(earlier)
                    queue.push(earlier)

    def ready(self, job: Queued) -> None:
        """Let a job be placed, because all that it follows have ended or its node has died."""
        job.after = []
        job.node = None
        self._ready.push(job)

    def withdraw(self, job: Queued) -> None:
        """Take a job out of whichever queue it waits in."""
        if job.queue is not None:
            job.queue.remove(job)
            if job.node is not None:
                self.stats.withdrawn(job.node, job.work)
                if job.alone:
                    self._changed[job.node] = None
                job.node = None

    def next_choice(self, now: float) -> Choice[Queued] | None:
        """Return the next placement. While every node has a queue, jobs wait here for fresher timings."""
        self.limits.release(now, self._ready)
        while self._ready and (up := self._up()):
            job = self._ready.first()
            kind = job.work.kind
            trusted = self._health.trusted(up, kind)
            if all(self._has_backlog(index, job.due) for index in trusted):
                break
            if not self.limits.may_place(self._ready.pop(), now):
                continue
            avoided = sorted(set(up) - set(trusted))
            probed = next((index for index in avoided if self._health.take_probe(index, kind, now)), None)
            job.probe = probed is not None
            nodes = self._without_just_failed(trusted) if probed is None else [probed]
            return Choice(job, nodes, self.stats.features(job.work, now, nodes, job.due))
        return None

    def assign(self, job: Queued, index: int) -> None:
        job.node = index
        self.stats.placed(index, job.work)
        self.queues[index].push(job)
        self._changed[index] = None

    def next_start(self, now: float) -> tuple[Queued, int] | None:
        """Return a job that may start and its node. Call `started` once it has."""
        while self._changed:
            index = next(iter(self._changed))
            if not (self.queues[index] and self._has_free_slot(index)):
                del self._changed[index]
                continue
            job = self.queues[index].first()
            self.withdraw(job)
            if not job.probe and self._is_avoided(index, job.work.kind):
                self.ready(job)
            elif self.limits.may_start(job, now):
                return job, index
        return None

    def started(self, job: Queued, index: int, now: float) -> None:
        self.limits.started(job, now)
        if job.alone:
            self._reserved.add(index)
        self.stats.started(index, id(job), job.work, now)

    def finished(self, job: Queued, index: int, now: float, *, failed: bool = False) -> None:
        self._health.record(index, job.work.kind, now, failed=failed)
        self.stats.finished(index, id(job), now, timed=not failed)
        self._reserved.discard(index)
        self._changed[index] = None
        if failed:
            self._turns_to_miss[index] = _TURNS_AFTER_FAILURE
        if not (self.queues[index] or self._ready):
            self._pass_a_straggler(now)

    def died(self, index: int) -> list[Queued]:
        """Take a node down, and return its waiting jobs, which will be placed again.

        Those that were running need a call of `ready`.
        """
        self.stats.died(index)
        self._reserved.discard(index)
        return [self._place_again(index) for _ in range(len(self.queues[index]))]

    def revived(self, index: int) -> None:
        self.stats.nodes[index].up = True

    def resized(self, index: int, slots: int) -> None:
        self.stats.nodes[index].slots = slots
        self._changed[index] = None

    def _pass_a_straggler(self, now: float) -> None:
        """A slot has come free, so a job that waits behind the worst straggler is placed again."""
        overruns = [
            (self.stats.overrun(index, now), index) for index, queue in enumerate(self.queues) if queue
        ]
        overrun, index = max(overruns, default=(-1.0, 0))
        if overrun > _STRAGGLING:
            self._place_again(index)

    def _without_just_failed(self, nodes: Sequence[int]) -> Sequence[int]:
        """A failure frees its node at once, which would draw a whole run of bad jobs and be blamed for
        them."""
        others = [index for index in nodes if index not in self._turns_to_miss]
        for index in list(self._turns_to_miss):
            discount(self._turns_to_miss, index)
        return others or nodes

    def _place_again(self, index: int) -> Queued:
        job = self.queues[index].first()
        self.withdraw(job)
        self.ready(job)
        return job

    def _up(self) -> list[int]:
        return [node.index for node in self.stats.nodes if node.up]

    def _has_backlog(self, index: int, due: float) -> bool:
        """Say whether a node has a waiting job for each slot, the first of which is due no later than
        this."""
        queue = self.queues[index]
        return len(queue) >= self.stats.nodes[index].slots and queue.first().due <= due

    def _has_free_slot(self, index: int) -> bool:
        node = self.stats.nodes[index]
        is_exclusive = index in self._reserved or self.queues[index].first().alone
        return len(node.running) < (1 if is_exclusive else node.slots)

    def _is_avoided(self, index: int, kind: str) -> bool:
        return self._health.is_suspect(index, kind) and index not in self._health.trusted(self._up(), kind)
