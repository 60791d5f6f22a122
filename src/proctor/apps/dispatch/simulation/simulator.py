"""A discrete-event simulator runs the scheduler on a scenario, one placement at a time."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import inf
from typing import NamedTuple, cast

from proctor.apps.dispatch.heuristics import Policy
from proctor.apps.dispatch.scheduling.caches import Cache
from proctor.apps.dispatch.scheduling.node_stats import Work
from proctor.apps.dispatch.scheduling.queues import QueuedJob
from proctor.apps.dispatch.scheduling.scheduler import Scheduler
from proctor.apps.dispatch.simulation.scenarios import Scenario

_FORECAST_JOBS = 32


@dataclass(eq=False, kw_only=True)
class _Job(QueuedJob):
    number: int
    since: float
    """This is when it arrived, or when the job that it follows ended."""


class Forecast(NamedTuple):
    """These are the true seconds that a job would take at a node, if it ran after all that are there now."""

    wait: float
    service: float
    loading: float


class Simulation:
    """While `job` is not None, `place` chooses a node for it, by its row in `features`.

    A job's cost is its seconds, of which those past its deadline count twice. It is forecast when the job is
    placed and corrected when it ends, so that a learner hears at once of most of what it has caused.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.now = 0.0
        self.ends = [inf] * len(scenario.jobs)
        self.costs = [0.0] * len(scenario.jobs)
        slots = [machine.slots for machine in scenario.machines]
        self._scheduler = Scheduler[_Job](slots, scenario.rate_limits, scenario.cache_size)
        self._caches = [Cache(scenario.cache_size) for _ in slots]
        self._running: list[dict[_Job, float]] = [{} for _ in slots]
        self._unfinished: dict[int, _Job] = {}
        self._followers = defaultdict[int, list[_Job]](list)
        self._left = len(scenario.jobs)
        self._charged = 0.0
        self._order = count()
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        for node, machine in enumerate(scenario.machines):
            for death, back in machine.outages:
                self._schedule(death, partial(self._die, node))
                self._schedule(back, partial(self._scheduler.revived, node))
        self._schedule(scenario.jobs[0].time, partial(self._arrive, 0))
        self._advance()

    def place(self, row: int) -> float:
        """Place the job, and return what has been added to the costs by the time of the next placement."""
        job = self._choice.job
        node = self._choice.nodes[row]
        self._charged = 0.0
        self._charge(job, self.now + sum(self._forecast(job, node)))
        self._scheduler.assign(job, node)
        self._advance()
        return self._charged

    def forecast(self, row: int) -> Forecast:
        return self._forecast(self._choice.job, self._choice.nodes[row])

    def completion_times(self) -> list[float]:
        return self.scenario.completion_times(self.ends)

    def _advance(self) -> None:
        self.job: int | None = None
        scheduler = self._scheduler
        while self._left:
            while start := scheduler.next_start(self.now):
                self._start(*start)
            next_event = self._events[0][0] if self._events else inf
            if next_event > self.now and (choice := scheduler.next_choice(self.now)):
                self._choice = choice
                self.job = choice.job.number
                self.features = choice.features
                return
            if self.now < scheduler.limits.wake_at < next_event:
                self.now = scheduler.limits.wake_at
            else:
                self.now, _, event = heapq.heappop(self._events)
                event()

    def _schedule(self, time: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (time, next(self._order), event))

    def _arrive(self, number: int) -> None:
        jobs = self.scenario.jobs
        needs = self.scenario.needs_of(number)
        work = Work(jobs[number].size, jobs[number].kind, needs.key)
        job = _Job(work=work, host=needs.host, due=self.now + needs.deadline, number=number, since=self.now)
        self._unfinished[number] = job
        if needs.after is not None and needs.after in self._unfinished:
            job.after = [self._unfinished[needs.after]]
            self._followers[needs.after].append(job)
        self._scheduler.admit(job)
        if not job.after:
            self._scheduler.ready(job)
        if number + 1 < len(jobs):
            self._schedule(jobs[number + 1].time, partial(self._arrive, number + 1))

    def _start(self, job: _Job, node: int) -> None:
        cold = self._caches[node].use(job.work.key)
        end = self.now + self.scenario.seconds(job.number, node, self.now, cold=cold)
        self._running[node][job] = end
        self._scheduler.started(job, node, self.now)
        self._schedule(end, partial(self._finish, job, node))

    def _finish(self, job: _Job, node: int) -> None:
        if self._running[node].get(job) != self.now:
            return
        del self._running[node][job], self._unfinished[job.number]
        self._left -= 1
        self.ends[job.number] = self.now
        self._charge(job, self.now)
        for follower in self._followers.pop(job.number, ()):
            follower.since = self.now
            self._scheduler.ready(follower)
        self._scheduler.finished(job, node, self.now)

    def _die(self, node: int) -> None:
        self._scheduler.died(node)
        for job in self._running[node]:
            self._scheduler.ready(job)
        self._running[node].clear()
        self._caches[node].keys.clear()

    def _forecast(self, job: _Job, node: int) -> Forecast:
        slots = self.scenario.machines[node].slots
        running = self._running[node]
        start = min(running.values()) if len(running) >= slots else self.now
        keys = {None, *self._caches[node].keys}
        for ahead in self._scheduler.queues[node].front(_FORECAST_JOBS):
            start += self.scenario.seconds(ahead.number, node, start, cold=ahead.work.key not in keys) / slots
            keys.add(ahead.work.key)
        loading = 0.0 if job.work.key in keys else self.scenario.cold_starts[cast(int, job.work.key)]
        return Forecast(start - self.now, self.scenario.seconds(job.number, node, start), loading)

    def _charge(self, job: _Job, end: float) -> None:
        due = self.scenario.jobs[job.number].time + self.scenario.needs_of(job.number).deadline
        cost = end - job.since + max(0.0, end - due)
        self._charged += cost - self.costs[job.number]
        self.costs[job.number] = cost


def simulate(scenario: Scenario, rule: Policy) -> Simulation:
    simulation = Simulation(scenario)
    while simulation.job is not None:
        simulation.place(rule(simulation.features))
    return simulation


def completion_times(scenario: Scenario, rule: Policy) -> list[float]:
    return simulate(scenario, rule).completion_times()
