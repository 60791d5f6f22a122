"""This module computes when each task of a plan would run, with or without a limit on workers."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx

from proctor.extend.plans import Plan, flaws_of, longest_paths, precedence, refuse_any, seconds_of

_SEARCHED_TASKS = 40
_SEARCH_STEPS = 30_000
_ROUNDS = 4
_CLOSE = 1 + 1e-9


@dataclass(frozen=True)
class Slot:
    start: float
    end: float


@dataclass(frozen=True)
class Schedule:
    """Times are in seconds. `work` sums the tasks' times, and `optimal` means that none is shorter."""

    makespan: float
    work: float
    critical_path: Sequence[str]
    workers: int | None
    optimal: bool
    slots: Mapping[str, Slot]

    @property
    def parallelism(self) -> float:
        """Return the mean number of tasks under way."""
        return self.work / self.makespan if self.makespan else 1.0


def schedule(plan: Plan, workers: int | None = None, source: str = "the plan") -> Schedule:
    """Schedule a plan by longest path first. With limited workers, a small plan is searched for better."""
    refuse_any(flaws_of(plan), source)
    graph = precedence(plan)
    tail = longest_paths(plan, graph)
    seconds = {node: seconds_of(plan, node) for node in graph}
    work = sum(seconds.values())
    count = min(workers or len(graph), len(graph))
    lower_bound = max(max(tail.values(), default=0), work / max(1, count))
    best = starts = _list_schedule(graph, seconds, tail, count)
    # Scheduling backwards from a schedule's ends, and forwards again, closes its gaps.
    for _ in range(_ROUNDS if _makespan(best, seconds) > lower_bound * _CLOSE else 0):
        for way in (graph.reverse(copy=False), graph):
            starts = _list_schedule(
                way, seconds, {node: start + seconds[node] for node, start in starts.items()}, count
            )
        best = min(best, starts, key=lambda each: _makespan(each, seconds))
    optimal = _makespan(best, seconds) <= lower_bound * _CLOSE
    if not optimal and len(plan.leaves) <= _SEARCHED_TASKS:
        search = _BranchAndBound(graph, seconds, tail, best)
        search.extend({}, [0.0] * count, 0.0, work)
        best = search.best
        optimal = search.steps < _SEARCH_STEPS
    slots = {task.id: Slot(best[task.id], best[task.id] + seconds[task.id]) for task in plan.leaves}
    return Schedule(_makespan(best, seconds), work, _critical_path(graph, tail), workers, optimal, slots)


def _makespan(starts: Mapping[Any, float], seconds: Mapping[Any, float]) -> float:
    return max((start + seconds[node] for node, start in starts.items()), default=0.0)


def _list_schedule(
    graph: nx.DiGraph, seconds: Mapping[Any, float], priority: Mapping[Any, float], workers: int
) -> dict[Any, float]:
    """Do list scheduling: a free worker takes the most urgent ready task. An instant task needs no worker."""
    waiting = dict(graph.in_degree)
    places = {node: place for place, node in enumerate(graph)}
    ready = list[Any]()
    running = list[Any]()
    starts = {}
    now = 0.0

    def release(node: Any) -> None:
        heapq.heappush(ready, (seconds[node] > 0, -priority[node], places[node], node))

    def finish(node: Any) -> None:
        for later in graph.succ[node]:
            waiting[later] -= 1
            if not waiting[later]:
                release(later)

    for node in [node for node, count in waiting.items() if not count]:
        release(node)
    while ready or running:
        if running and running[0][0] <= now:
            finish(heapq.heappop(running)[-1])
        elif ready and (len(running) < workers or not ready[0][0]):
            node = heapq.heappop(ready)[-1]
            starts[node] = now
            heapq.heappush(running, (now + seconds[node], places[node], node))
        else:
            now = running[0][0]
    return starts


class _BranchAndBound:
    """This searches the orders in which tasks start. Unlike list scheduling, it may leave a worker idle."""

    def __init__(
        self,
        graph: nx.DiGraph,
        seconds: Mapping[Any, float],
        tail: Mapping[Any, float],
        best: dict[Any, float],
    ) -> None:
        self.before = {node: list(graph.pred[node]) for node in sorted(graph, key=lambda node: -tail[node])}
        self.seconds = seconds
        self.tail = tail
        self.best = best
        self.span = _makespan(best, seconds)
        self.steps = 0

    def extend(self, starts: dict[Any, float], free: list[float], last: float, left: float) -> None:
        """Extend a schedule, given when workers are `free`, the `last` start and the work that is `left`."""
        self.steps += 1
        options = {
            node: max((starts[each] + self.seconds[each] for each in earlier), default=0.0)
            for node, earlier in self.before.items()
            if node not in starts and all(each in starts for each in earlier)
        }
        if not options and (span := _makespan(starts, self.seconds)) < self.span:
            self.best = starts
            self.span = span
        if (instant := next((node for node in options if not self.seconds[node]), None)) is not None:
            self.extend(starts | {instant: options[instant]}, free, last, left)
            return
        options = {node: max(ready, free[0], last) for node, ready in options.items()}
        shared = (left + sum(max(each, last) for each in free)) / len(free)
        lower_bound = max([shared, free[-1], *(start + self.tail[node] for node, start in options.items())])
        for node, start in options.items():
            if lower_bound * _CLOSE < self.span and self.steps < _SEARCH_STEPS:
                after = sorted([*free[1:], start + self.seconds[node]])
                self.extend(starts | {node: start}, after, start, left - self.seconds[node])


def _critical_path(graph: nx.DiGraph, tail: Mapping[Any, float]) -> list[str]:
    path = []
    options = [node for node, count in graph.in_degree if not count]
    while options:
        path.append(max(options, key=tail.__getitem__))
        options = list(graph.succ[path[-1]])
    return [node for node in path if isinstance(node, str)]
