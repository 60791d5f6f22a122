"""When each task of a plan would run, with unlimited workers or with some."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx

from proctor.extend.plans import Plan, flaws_of, precedence, refuse_any, seconds_of, tails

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
    """In seconds. `work` is the sum of the tasks' times, and `optimal` says that nothing shorter exists."""

    makespan: float
    work: float
    critical_path: Sequence[str]
    workers: int | None
    optimal: bool
    slots: Mapping[str, Slot]

    @property
    def parallelism(self) -> float:
        """The mean number of tasks under way."""
        return self.work / self.makespan if self.makespan else 1.0


def schedule(plan: Plan, workers: int | None = None, source: str = "the plan") -> Schedule:
    """With a limit, tasks on the longest paths go first. A small plan is then searched for better."""
    refuse_any(flaws_of(plan), source)
    graph = precedence(plan)
    tail = tails(plan, graph)
    seconds = {node: seconds_of(plan, node) for node in graph}
    work = sum(seconds.values())
    count = min(workers or len(graph), len(graph))
    floor = max(max(tail.values(), default=0), work / max(1, count))
    best = starts = _listed(graph, seconds, tail, count)
    # Scheduling backwards from a schedule's ends, and forwards again, closes its gaps.
    for _ in range(_ROUNDS if _span(best, seconds) > floor * _CLOSE else 0):
        for way in (graph.reverse(copy=False), graph):
            starts = _listed(
                way, seconds, {node: start + seconds[node] for node, start in starts.items()}, count
            )
        best = min(best, starts, key=lambda each: _span(each, seconds))
    optimal = _span(best, seconds) <= floor * _CLOSE
    if not optimal and len(plan.leaves) <= _SEARCHED_TASKS:
        search = _Search(graph, seconds, tail, best)
        search.extend({}, [0.0] * count, 0.0, work)
        best = search.best
        optimal = search.steps < _SEARCH_STEPS
    slots = {task.id: Slot(best[task.id], best[task.id] + seconds[task.id]) for task in plan.leaves}
    return Schedule(_span(best, seconds), work, _critical_path(graph, tail), workers, optimal, slots)


def _span(starts: Mapping[Any, float], seconds: Mapping[Any, float]) -> float:
    return max((start + seconds[node] for node, start in starts.items()), default=0.0)


def _listed(
    graph: nx.DiGraph, seconds: Mapping[Any, float], urgency: Mapping[Any, float], workers: int
) -> dict[Any, float]:
    """A worker that is free takes the most urgent task that is ready. What takes no time needs none."""
    waiting = dict(graph.in_degree)
    places = {node: place for place, node in enumerate(graph)}
    ready = list[Any]()
    running = list[Any]()
    starts = {}
    now = 0.0

    def release(node: Any) -> None:
        heapq.heappush(ready, (seconds[node] > 0, -urgency[node], places[node], node))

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


class _Search:
    """Branch and bound over the orders in which tasks start. Unlike a list, it may leave a worker idle."""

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
        self.span = _span(best, seconds)
        self.steps = 0

    def extend(self, starts: dict[Any, float], free: list[float], last: float, left: float) -> None:
        """`free` is when each worker is, soonest first; `last` the latest start; `left` the work to do."""
        self.steps += 1
        options = {
            node: max((starts[each] + self.seconds[each] for each in earlier), default=0.0)
            for node, earlier in self.before.items()
            if node not in starts and all(each in starts for each in earlier)
        }
        if not options and (span := _span(starts, self.seconds)) < self.span:
            self.best = starts
            self.span = span
        if (instant := next((node for node in options if not self.seconds[node]), None)) is not None:
            self.extend(starts | {instant: options[instant]}, free, last, left)
            return
        options = {node: max(ready, free[0], last) for node, ready in options.items()}
        shared = (left + sum(max(each, last) for each in free)) / len(free)
        floor = max([shared, free[-1], *(start + self.tail[node] for node, start in options.items())])
        for node, start in options.items():
            if floor * _CLOSE < self.span and self.steps < _SEARCH_STEPS:
                after = sorted([*free[1:], start + self.seconds[node]])
                self.extend(starts | {node: start}, after, start, left - self.seconds[node])


def _critical_path(graph: nx.DiGraph, tail: Mapping[Any, float]) -> list[str]:
    path = []
    options = [node for node, count in graph.in_degree if not count]
    while options:
        path.append(max(options, key=tail.__getitem__))
        options = list(graph.succ[path[-1]])
    return [node for node in path if isinstance(node, str)]
