"""A world played out, one placement at a time. Each node serves its queue in order."""

import heapq
from collections import deque
from itertools import count

from proctor.apps.dispatch.heuristics import Rule
from proctor.apps.dispatch.node_stats import Ledger
from proctor.apps.dispatch.scenarios import World

_START, _FINISH, _DEATH, _RETURN, _ARRIVAL = range(5)


class Simulation:
    """While `job` is not None it awaits `place`, on a row of `features`, which is that node of `nodes`.

    A job's fate is settled as it is placed, since nothing overtakes it. The ledger hears of it in due time.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self.ledger = Ledger([machine.slots for machine in world.machines])
        self.now = 0.0
        self.times = [0.0] * len(world.jobs)
        """From each job's arrival to its end."""
        self._works = [self.ledger.work(job.size, job.kind) for job in world.jobs]
        self._free = [[0.0] * machine.slots for machine in world.machines]
        self._outages = [deque(machine.outages) for machine in world.machines]
        self._unplaced = deque[tuple[int, float]]()
        self._order = count()
        self._to_place = len(world.jobs)
        self._events: list[tuple[float, int, int, int, int]] = []
        for node, machine in enumerate(world.machines):
            for death, back in machine.outages:
                self._expect(death, _DEATH, node, 0)
                self._expect(back, _RETURN, node, 0)
        for job, arrival in enumerate(world.jobs):
            self._expect(arrival.time, _ARRIVAL, 0, job)
        self._advance()

    def place(self, row: int) -> float:
        """The seconds that this adds to the job's time: until it ends, or until its node dies."""
        node = self.nodes[row]
        job, since = self._unplaced.popleft()
        start = max(self.now, heapq.heappop(self._free[node]))
        end = start + self.world.seconds(job, node, start)
        heapq.heappush(self._free[node], end)
        death = self._outages[node][0][0] if self._outages[node] else float("inf")
        self.ledger.placed(node, self._works[job])
        if end < death:
            self._to_place -= 1
        if start < death:
            self._expect(start, _START, node, job)
        self._expect(min(end, death), _FINISH if end < death else _ARRIVAL, node, job)
        self.times[job] += (seconds := min(end, death) - since)
        self._advance()
        return seconds

    def _expect(self, time: float, event: int, node: int, job: int) -> None:
        heapq.heappush(self._events, (time, next(self._order), event, node, job))

    def _advance(self) -> None:
        self.job: int | None = None
        while self._to_place:
            placeable = self._unplaced and any(node.up for node in self.ledger.nodes)
            if placeable and not (self._events and self._events[0][0] <= self.now):
                self.job = self._unplaced[0][0]
                self.nodes, self.features = self.ledger.consider(self._works[self.job], self.now)
                return
            self.now, _, event, node, job = heapq.heappop(self._events)
            if event == _START:
                self.ledger.started(node, job, self._works[job], self.now)
            elif event == _FINISH:
                self.ledger.finished(node, job, self.now)
            elif event == _ARRIVAL:
                self._unplaced.append((job, self.now))
            elif event == _DEATH:
                self.ledger.died(node)
                self._outages[node].popleft()
                self._free[node] = [self.now] * len(self._free[node])
            else:
                self.ledger.revived(node)


def completion_times(world: World, rule: Rule) -> list[float]:
    simulation = Simulation(world)
    while simulation.job is not None:
        simulation.place(rule(simulation.features))
    return simulation.times
