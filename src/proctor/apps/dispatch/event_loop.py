"""The dispatcher's event loop runs in one thread, which alone touches the nodes and their statistics.

A node is handed only as many jobs as it has slots. The rest wait here, where its death cannot take them.
"""

import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from dataclasses import dataclass, field
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from typing import Any

from proctor.apps.dispatch.executors.nodes import Node, Run, as_executor
from proctor.apps.dispatch.futures import when_done
from proctor.apps.dispatch.placement import Placement
from proctor.apps.dispatch.scheduling.health import FIRST_PAUSE, LONGEST_PAUSE
from proctor.apps.dispatch.scheduling.queues import QueuedJob
from proctor.apps.dispatch.scheduling.scheduler import Choice, Scheduler

_MAX_FAILED_RESTARTS = 10
_LONGEST_SLEEP = 3600.0
_SHARED_DEATHS = 2
"""After this many deaths a job runs alone, so that one which kills its nodes takes no other with it."""


@dataclass(eq=False, kw_only=True)
class Submission(QueuedJob):
    call: Callable[[Executor], Future[Any]]
    future: Future[Any]
    deadline: float = inf
    blockers: int = 0
    """This many of the futures that it follows have not ended."""
    ready_at: float = 0.0
    deaths: int = 0
    claimed: bool = False
    """This is true once its future has been set running, or was found cancelled."""
    decisions: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class DispatchSettings:
    attempts: int
    timeout: float | None
    node_errors: tuple[type[BaseException], ...]


class DispatchLoop:
    def __init__(
        self,
        nodes: Sequence[Node],
        scheduler: Scheduler[Submission],
        placement: Placement,
        settings: DispatchSettings,
    ) -> None:
        self.nodes = nodes
        self.scheduler = scheduler
        self.placement = placement
        self.settings = settings
        self.events = SimpleQueue[Callable[[], object]]()
        self._open: dict[Future[Any], Submission] = {}
        self._closing = False
        for index, node in enumerate(nodes):
            self._watch(index)
            if node.is_empty:
                node.back_at = 0.0
                scheduler.stats.nodes[index].up = False

    def run(self) -> None:
        while not self._closing or self._open:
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
            self._start_and_place()
        for node in self.nodes:
            node.close(wait=not node.deaths)
        if self.placement.decider is not None:
            self.placement.decider.close()

    def admit(self, job: Submission, after: Sequence[Future[Any]]) -> None:
        job.after = [self._open[future] for future in after if future in self._open]
        job.blockers = len(after) + 1
        self._open[job.future] = job
        self.scheduler.admit(job)
        self._unblock(job, None)
        for future in after:
            when_done(future, partial(_relay, self.events, partial(self._unblock, job)))
        when_done(job.future, partial(_relay, self.events, self._drop))

    def close(self, cancel: bool) -> None:
        self._closing = True
        for future in list(self._open) if cancel else ():
            future.cancel()

    def _unblock(self, job: Submission, earlier: Future[Any] | None) -> None:
        """Hear that a job which this one follows has ended. If that has no result, this one is not run."""
        if job.future not in self._open:
            return
        job.blockers -= 1
        if earlier is not None and earlier.cancelled():
            job.future.cancel()
            self._end(job, error=CancelledError())
        elif earlier is not None and earlier.exception() is not None:
            self._end(job, error=earlier.exception())
        elif not job.blockers:
            job.ready_at = time.perf_counter()
            self.scheduler.ready(job)

    def _drop(self, future: Future[Any]) -> None:
        """Forget a job whose future was cancelled, so that it takes no turn of its host."""
        if future in self._open:
            self._end(self._open[future], error=CancelledError())

    def _until_due(self) -> float:
        due = [node.back_at for node in self.nodes if node.back_at is not None and not node.is_empty]
        if self.settings.timeout:
            starts = (run.start for node in self.nodes for run in node.running.values())
            due += [start + self.settings.timeout for start in starts]
        soonest = min([*due, self.scheduler.limits.wake_at])
        return min(_LONGEST_SLEEP, max(0.0, soonest - time.perf_counter()))

    def _start_and_place(self) -> None:
        while True:
            if start := self.scheduler.next_start(time.perf_counter()):
                self._start(*start)
            elif choice := self.scheduler.next_choice(time.perf_counter()):
                self._place(choice)
            else:
                break
        if all(node.back_at == inf for node in self.nodes):
            causes = "; ".join(f"{node.name}: {node.error}" for node in self.nodes[:5])
            for job in list(self._open.values()):
                self._end(job, error=BrokenExecutor(f"every node is dead ({causes})"))

    def _place(self, choice: Choice[Submission]) -> None:
        names = [self.nodes[index].name for index in choice.nodes]
        try:
            row, decision = self.placement.choose(names, choice.features)
            index = choice.nodes[row]
        except Exception as error:
            self._end(choice.job, error=error)
        else:
            choice.job.decisions.append(decision)
            self.scheduler.assign(choice.job, index)

    def _start(self, job: Submission, index: int) -> None:
        node = self.nodes[index]
        if not self._claim(job):
            return
        start = time.perf_counter()
        try:
            inner = job.call(node.executor)
        except Exception as error:
            # This is how a broken or closed pool refuses, and such a pool never recovers.
            final = isinstance(error, RuntimeError)
            if final:
                self.scheduler.ready(job)
            else:
                node.running[job] = Run(start, Future())
            self._mark_dead(index, error, for_good=final and node.factory is None)
            return
        node.running[job] = Run(start, inner)
        # The host's next turn counts from here, as a pool may be slow to take a job.
        self.scheduler.started(job, index, time.perf_counter())
        inner.add_done_callback(partial(self._on_done, index, node.deaths, job))

    def _on_done(self, index: int, generation: int, job: Submission, inner: Future[Any]) -> None:
        """Pass a job's end from the node's thread to the event loop."""
        self.events.put(partial(self._finish, index, generation, job, inner, time.perf_counter()))

    def _finish(self, index: int, generation: int, job: Submission, inner: Future[Any], now: float) -> None:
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
        node.late += now > job.deadline
        self.scheduler.finished(job, index, now, failed=error is not None)
        self._end(job, None if error is not None else inner.result(), error)

    def _watch(self, index: int) -> None:
        self.nodes[index].watch(partial(_relay, self.events, partial(self._resize, index)))

    def _resize(self, index: int, workers: int | None) -> None:
        """Follow a cluster's number of slots, which is None when it does not answer."""
        node = self.nodes[index]
        node.is_empty = workers == 0
        if workers:
            self.scheduler.resized(index, node.fixed_slots or workers)
        elif node.back_at is None:
            self._mark_dead(index, BrokenExecutor("its workers are gone"))

    def _abandon_overdue(self) -> None:
        for index, node in enumerate(self.nodes if self.settings.timeout else ()):
            waited = time.perf_counter() - min((run.start for run in node.running.values()), default=inf)
            if self.settings.timeout and waited >= self.settings.timeout:
                self._mark_dead(
                    index, TimeoutError(f"{node.name} gave no answer in {self.settings.timeout:g} s")
                )

    def _mark_dead(self, index: int, error: BaseException, *, for_good: bool = False) -> None:
        """Take a node down, and have its jobs placed again. Only running jobs use up an attempt."""
        node = self.nodes[index]
        node.deaths += 1
        node.error = error
        node.failed_restarts += not node.running
        self._schedule_restart(node, for_good=for_good)
        for job in self.scheduler.died(index):
            self._log_rewards(job, finished=False, error=False)
        for job in node.abandon():
            job.deaths += 1
            self._log_rewards(job, finished=False, error=True)
            if job.deaths >= self.settings.attempts:
                self._end(job, error=error)
            else:
                job.alone = job.deaths >= min(_SHARED_DEATHS, self.settings.attempts - 1)
                self.scheduler.ready(job)

    def _schedule_restart(self, node: Node, *, for_good: bool = False) -> None:
        hopeless = for_good or node.failed_restarts >= _MAX_FAILED_RESTARTS
        node.back_at = inf if hopeless else time.perf_counter() + node.pause
        node.pause = min(LONGEST_PAUSE, 2 * node.pause)

    def _revive_due(self) -> None:
        for index, node in enumerate(self.nodes):
            if node.back_at is None or node.is_empty or node.back_at > time.perf_counter():
                continue
            try:
                if node.factory is not None:
                    node.close(wait=False)
                    node.executor = as_executor(node.factory())
                    self._watch(index)
            except Exception as error:
                node.error = error
                node.failed_restarts += 1
                self._schedule_restart(node)
            else:
                node.back_at = None
                self.scheduler.revived(index)

    def _claim(self, job: Submission) -> bool:
        if not job.claimed:
            job.claimed = True
            job.future.set_running_or_notify_cancel()
        return not job.future.done()

    def _end(self, job: Submission, result: Any = None, error: BaseException | None = None) -> None:
        del self._open[job.future]
        self.scheduler.withdraw(job)
        if not job.future.cancelled():
            self._log_rewards(job, finished=error is None, error=error is not None)
        if self._claim(job):
            job.future.set_result(result) if error is None else job.future.set_exception(error)

    def _log_rewards(self, job: Submission, *, finished: bool, error: bool) -> None:
        seconds = time.perf_counter() - job.ready_at
        try:
            while job.decisions:
                self.placement.log_reward(job.decisions.pop(), seconds, finished=finished, error=error)
        except Exception as failure:
            # A full disk must not cost a job its result.
            warnings.warn(f"a placement's reward was not logged: {failure}", RuntimeWarning, stacklevel=1)


def _relay(events: SimpleQueue[Callable[[], object]], handler: Callable[[Any], None], news: Any) -> None:
    """Pass news from another thread to a handler in the event loop."""
    events.put(partial(handler, news))
