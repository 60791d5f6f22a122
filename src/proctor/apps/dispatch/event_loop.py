"""The dispatcher's event loop runs in one thread, which alone touches the nodes and their statistics.

A node is handed only as many jobs as it has slots. The rest wait here, where its death cannot take them.
"""

import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from proctor.apps.dispatch.health import FIRST_PAUSE, LONGEST_PAUSE, Health
from proctor.apps.dispatch.node_stats import NodeStats, Work
from proctor.apps.dispatch.placement import Placement

_MAX_FAILED_RESTARTS = 10


@dataclass(eq=False)
class Job:
    call: Callable[[Executor], Future[Any]]
    work: Work
    future: Future[Any] = field(default_factory=Future)
    submitted: float = field(default_factory=time.perf_counter)
    deaths: int = 0
    claimed: bool = False
    """This is true once its future has been set running, or was found cancelled."""
    decision: Any = None
    probe: bool = False
    """This is true if it was given to an avoided node, to see whether that has recovered."""


@dataclass(eq=False)
class Node:
    name: str
    executor: Executor
    factory: Callable[[], Executor] | None
    slots: int
    queue: deque[Job] = field(default_factory=deque)
    running: dict[Job, float] = field(default_factory=dict)
    """This maps each running job to the time at which it was handed over."""
    back_at: float | None = None
    """This is when to restart the node: None while it is up, and infinity once it is gone for good."""
    pause: float = FIRST_PAUSE
    done: int = 0
    failed: int = 0
    owed: int = 0
    """This many waiting jobs were taken from it while it was avoided, and it may take them back."""
    deaths: int = 0
    failed_restarts: int = 0
    error: BaseException | None = None


@dataclass(frozen=True)
class DispatchSettings:
    attempts: int
    timeout: float | None
    node_errors: tuple[type[BaseException], ...]


class DispatchLoop:
    def __init__(self, nodes: Sequence[Node], placement: Placement, settings: DispatchSettings) -> None:
        self.nodes = nodes
        self.placement = placement
        self.settings = settings
        self.events = SimpleQueue[Callable[[], object]]()
        self._stats = NodeStats([node.slots for node in nodes])
        self._health = Health(len(nodes))
        self._unplaced = deque[Job]()
        self._closing = False

    def run(self) -> None:
        while not self._closing or self._unplaced or any(node.queue or node.running for node in self.nodes):
            try:
                event = self.events.get(timeout=self._until_due())
            except Empty:
                self._abandon_overdue()
            else:
                event()
                # A result that is waiting to be heard of is not overdue.
                if self.settings.timeout and self.events.empty():
                    self._abandon_overdue()
            self._revive_due()
            self._steal_work()
            self._place_waiting()
        for node in self.nodes:
            node.executor.shutdown(wait=not node.deaths)
        if self.placement.decider is not None:
            self.placement.decider.close()

    def admit(self, job: Job) -> None:
        job.work = self._stats.work(*job.work)
        self._unplaced.append(job)

    def close(self, cancel: bool) -> None:
        self._closing = True
        for job in [*self._unplaced, *(job for node in self.nodes for job in node.queue)] if cancel else ():
            job.future.cancel()

    def _until_due(self) -> float | None:
        due = [node.back_at for node in self.nodes if node.back_at not in (None, float("inf"))]
        if self.settings.timeout:
            due += [start + self.settings.timeout for node in self.nodes for start in node.running.values()]
        return max(0.0, min(filter(None, due)) - time.perf_counter()) if due else None

    def _place_waiting(self) -> None:
        while self._unplaced and any(node.back_at is None for node in self.nodes):
            job = self._unplaced.popleft()
            now = time.perf_counter()
            up = self._up()
            trusted = self._health.trusted(up, job.work.kind)
            avoided = sorted(set(up) - set(trusted))
            due = next((each for each in avoided if self._health.take_probe(each, job.work.kind, now)), None)
            job.probe = due is not None
            places, features = self._stats.candidates(job.work, now, trusted if due is None else [due])
            try:
                row, job.decision = self.placement.choose(
                    [self.nodes[each].name for each in places], features
                )
                index = places[row]
            except Exception as error:
                self._end(job, error=error)
                continue
            self._enqueue(index, job)
        while self._unplaced and all(node.back_at == float("inf") for node in self.nodes):
            causes = "; ".join(f"{node.name}: {node.error}" for node in self.nodes[:5])
            self._end(self._unplaced.popleft(), error=BrokenExecutor(f"every node is dead ({causes})"))

    def _up(self) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.back_at is None]

    def _is_avoided(self, index: int, kind: str) -> bool:
        return self._health.is_suspect(index, kind) and index not in self._health.trusted(self._up(), kind)

    def _enqueue(self, index: int, job: Job) -> None:
        self._stats.placed(index, job.work)
        self.nodes[index].queue.append(job)
        self._start_queued(index)

    def _steal_work(self) -> None:
        """Give idle nodes back the waiting jobs that they lost, or a backlog would leave them idle."""
        for index, node in enumerate(self.nodes):
            while node.owed and node.back_at is None and len(node.running) < node.slots:
                source = max(range(len(self.nodes)), key=lambda each: len(self.nodes[each].queue))
                if not (queue := self.nodes[source].queue):
                    node.owed = node.owed if self._unplaced else 0
                    break
                kind = queue[-1].work.kind
                avoided = self._is_avoided(index, kind)
                if avoided and not self._health.take_probe(index, kind, time.perf_counter()):
                    break
                job = queue.pop()
                job.probe = avoided
                node.owed -= not avoided
                self._stats.withdrawn(source, job.work)
                self._enqueue(index, job)

    def _start_queued(self, index: int) -> None:
        node = self.nodes[index]
        while node.queue and len(node.running) < node.slots:
            job = node.queue.popleft()
            if not job.probe and self._is_avoided(index, job.work.kind):
                self._stats.withdrawn(index, job.work)
                self._log_reward(job, time.perf_counter(), finished=False, error=False)
                self._unplaced.append(job)
                node.owed += 1
                continue
            if not self._claim(job):
                self._stats.withdrawn(index, job.work)
                continue
            start = time.perf_counter()
            try:
                inner = job.call(node.executor)
            except Exception as error:
                # This is how a broken or closed pool refuses, and such a pool never recovers.
                final = isinstance(error, RuntimeError)
                if final:
                    node.queue.appendleft(job)
                else:
                    node.running[job] = start
                self._mark_dead(index, error, for_good=final and node.factory is None)
                return
            node.running[job] = start
            self._stats.started(index, id(job), job.work, start)
            inner.add_done_callback(partial(self._on_done, index, node.deaths, job))

    def _on_done(self, index: int, generation: int, job: Job, inner: Future[Any]) -> None:
        """Pass a job's end from the node's thread to the event loop."""
        self.events.put(partial(self._finish, index, generation, job, inner, time.perf_counter()))

    def _finish(self, index: int, generation: int, job: Job, inner: Future[Any], now: float) -> None:
        node = self.nodes[index]
        if generation != node.deaths:
            return
        error = BrokenExecutor("it cancelled a job") if inner.cancelled() else inner.exception()
        if error is not None and isinstance(error, (BrokenExecutor, *self.settings.node_errors)):
            self._mark_dead(index, error)
            return
        del node.running[job]
        node.done += 1
        node.pause = FIRST_PAUSE
        node.failed_restarts = 0
        node.failed += error is not None
        self._health.record(index, job.work.kind, now, failed=error is not None)
        self._stats.finished(index, id(job), now, timed=error is None)
        self._start_queued(index)
        self._end(job, None if error is not None else inner.result(), error)

    def _abandon_overdue(self) -> None:
        for index, node in enumerate(self.nodes if self.settings.timeout else ()):
            waited = time.perf_counter() - min(node.running.values(), default=float("inf"))
            if self.settings.timeout and waited >= self.settings.timeout:
                self._mark_dead(
                    index, TimeoutError(f"{node.name} gave no answer in {self.settings.timeout:g} s")
                )

    def _mark_dead(self, index: int, error: BaseException, *, for_good: bool = False) -> None:
        """Take a node down, and requeue its jobs first. Only running jobs use up an attempt."""
        node = self.nodes[index]
        now = time.perf_counter()
        self._stats.died(index)
        node.deaths += 1
        node.error = error
        node.failed_restarts += not node.running
        self._schedule_restart(node, for_good=for_good)
        for job in reversed([*node.running, *node.queue]):
            job.deaths += job in node.running
            self._log_reward(job, now, finished=False, error=job in node.running)
            if job.deaths >= self.settings.attempts:
                self._end(job, error=error)
            else:
                self._unplaced.appendleft(job)
        node.running.clear()
        node.queue.clear()

    def _schedule_restart(self, node: Node, *, for_good: bool = False) -> None:
        hopeless = for_good or node.failed_restarts >= _MAX_FAILED_RESTARTS
        node.back_at = float("inf") if hopeless else time.perf_counter() + node.pause
        node.pause = min(LONGEST_PAUSE, 2 * node.pause)

    def _revive_due(self) -> None:
        for index, node in enumerate(self.nodes):
            if node.back_at is None or node.back_at > time.perf_counter():
                continue
            try:
                if node.factory is not None:
                    node.executor.shutdown(wait=False, cancel_futures=True)
                    node.executor = node.factory()
            except Exception as error:
                node.error = error
                node.failed_restarts += 1
                self._schedule_restart(node)
            else:
                node.back_at = None
                self._stats.revived(index)

    def _claim(self, job: Job) -> bool:
        if not job.claimed:
            job.claimed = True
            job.future.set_running_or_notify_cancel()
        return not job.future.done()

    def _end(self, job: Job, result: Any = None, error: BaseException | None = None) -> None:
        self._log_reward(job, time.perf_counter(), finished=error is None, error=error is not None)
        if self._claim(job):
            job.future.set_result(result) if error is None else job.future.set_exception(error)

    def _log_reward(self, job: Job, now: float, *, finished: bool, error: bool) -> None:
        decision = job.decision
        job.decision = None
        try:
            self.placement.log_reward(decision, now - job.submitted, finished=finished, error=error)
        except Exception as failure:
            # A full disk must not cost a job its result.
            warnings.warn(f"a placement's reward was not logged: {failure}", RuntimeWarning, stacklevel=1)
