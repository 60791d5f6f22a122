"""A discrete-event simulator runs a scenario, one placement at a time. Each node's queue is FIFO."""

import heapq
from collections import deque
from itertools import count

from proctor.apps.dispatch.heuristics import Policy
from proctor.apps.dispatch.node_stats import NodeStats
from proctor.apps.dispatch.scenarios import Scenario

_START, _FINISH, _DEATH, _RETURN, _ARRIVAL = range(5)


class Simulation:
    """While `job` is not None, `place` chooses one of `nodes` for it, by its row in `features`.

    Nothing overtakes a job, so its end is known when it is placed. The statistics learn of it in due time.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.stats = NodeStats([machine.slots for machine in scenario.machines])
        self.now = 0.0
        self.times = [0.0] * len(scenario.jobs)
        """These are the seconds from each job's arrival to its end."""
        self._works = [self.stats.work(job.size, job.kind) for job in scenario.jobs]
        self._free = [[0.0] * machine.slots for machine in scenario.machines]
        self._outages = [deque(machine.outages) for machine in scenario.machines]
        self._unplaced = deque[tuple[int, float]]()
        self._order = count()
        self._to_place = len(scenario.jobs)
        self._events: list[tuple[float, int, int, int, int]] = []
        for node, machine in enumerate(scenario.machines):
            for death, back in machine.outages:
                self._schedule(death, _DEATH, node, 0)
                self._schedule(back, _RETURN, node, 0)
        for job, arrival in enumerate(scenario.jobs):
            self._schedule(arrival.time, _ARRIVAL, 0, job)
        self._advance()

    def place(self, row: int) -> float:
        """Place the job, and return the seconds that this adds until it ends or its node dies."""
        node = self.nodes[row]
        job, since = self._unplaced.popleft()
        start = max(self.now, heapq.heappop(self._free[node]))
        end = start + self.scenario.seconds(job, node, start)
        heapq.heappush(self._free[node], end)
        death = self._outages[node][0][0] if self._outages[node] else float("inf")
        self.stats.placed(node, self._works[job])
        if end < death:
            self._to_place -= 1
        if start < death:
            self._schedule(start, _START, node, job)
        self._schedule(min(end, death), _FINISH if end < death else _ARRIVAL, node, job)
        self.times[job] += (seconds := min(end, death) - since)
        self._advance()
        return seconds

    def _schedule(self, time: float, event: int, node: int, job: int) -> None:
        heapq.heappush(self._events, (time, next(self._order), event, node, job))

    def _advance(self) -> None:
        self.job: int | None = None
        while self._to_place:
            placeable = self._unplaced and any(node.up for node in self.stats.nodes)
            if placeable and not (self._events and self._events[0][0] <= self.now):
                self.job = self._unplaced[0][0]
                self.nodes, self.features = self.stats.candidates(self._works[self.job], self.now)
                return
            self.now, _, event, node, job = heapq.heappop(self._events)
            if event == _START:
                self.stats.started(node, job, self._works[job], self.now)
            elif event == _FINISH:
                self.stats.finished(node, job, self.now)
            elif event == _ARRIVAL:
                self._unplaced.append((job, self.now))
            elif event == _DEATH:
                self.stats.died(node)
                self._outages[node].popleft()
                self._free[node] = [self.now] * len(self._free[node])
            else:
                self.stats.revived(node)


def completion_times(scenario: Scenario, rule: Policy) -> list[float]:
    simulation = Simulation(scenario)
    while simulation.job is not None:
        simulation.place(rule(simulation.features))
    return simulation.times
