"""Running a plan: each task starts the moment that all it waits for has ended."""

import asyncio
import heapq
import inspect
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from proctor.core.errors import InputError, nearest
from proctor.graphs import journal as journals
from proctor.graphs.bindings import RESULTS, Binding, bindings_of
from proctor.graphs.checking import Flaw, flaws_of, refuse_any
from proctor.graphs.order import precedence, tails, waits_for
from proctor.graphs.plan import Plan, PlanTask
from proctor.graphs.references import resolved

MAX_REPLANS = 10
_LONGEST_PAUSE = 30.0


@dataclass(frozen=True)
class TaskReport:
    """`tool` is the last one tried. Times are in seconds from the start of the run.

    A task is `skipped` if something that it waits for failed, and `restored` if the journal had its result.
    """

    id: str
    status: Literal["done", "restored", "failed", "skipped"]
    result: Any = None
    error: str | None = None
    tool: str | None = None
    attempts: int = 0
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class RunReport:
    """`plan` is the last that replanning made, and `rolled_back` says why any of its changes were refused."""

    plan: Plan
    tasks: Mapping[str, TaskReport]
    seconds: float
    replans: int
    rolled_back: list[str]

    @property
    def results(self) -> dict[str, Any]:
        return {name: each.result for name, each in self.tasks.items() if each.status in ("done", "restored")}

    @property
    def succeeded(self) -> bool:
        return len(self.results) == len(self.tasks)


Replanner = Callable[[Plan, TaskReport, Mapping[str, Any]], Plan | Awaitable[Plan | None] | None]
"""(the plan, the task that failed, the results so far) -> a new plan, or None to let the failure stand."""


@dataclass(frozen=True)
class _Rules:
    workers: int | None
    limits: Mapping[str, int]
    timeout: float | None
    retries: int
    pause: float
    replan: Replanner | None
    on_task: Callable[[TaskReport], object] | None


async def run_plan(
    plan: Plan,
    tools: Any,
    *,
    workers: int | None = None,
    limits: Mapping[str, int] | None = None,
    timeout: float | None = None,
    retries: int = 0,
    pause: float = 0.5,
    journal: str | Path | None = None,
    replan: Replanner | None = None,
    on_task: Callable[[TaskReport], object] | None = None,
) -> RunReport:
    """Call each task's tool with its arguments. A failure stops only the tasks that wait for it.

    `workers` limits the tasks under way, and `limits` the calls of single tools. `timeout`, for each attempt,
    and `retries` hold for tasks that set none. The `pause` before a retry doubles each time.
    """
    bound, limits = bindings_of(tools), dict(limits or {})
    if unknown := sorted(limits.keys() - bound.keys()):
        raise InputError(f"limits: no tool is called '{unknown[0]}'; {nearest(unknown[0], bound)}")
    if min([*limits.values(), 1 if workers is None else workers]) < 1 or retries < 0:
        raise InputError("workers and limits must be at least 1, and retries at least 0")
    refuse_any(unrunnable(plan, bound), "the plan")
    with journals.opened(None if journal is None else Path(journal), plan) as record:
        if record.revisions:
            plan = record.revisions[-1]
            refuse_any(unrunnable(plan, bound), f"the revised plan in {journal}")
        return await _Run(
            plan, bound, _Rules(workers, limits, timeout, retries, pause, replan, on_task), record
        ).run()


def unrunnable(plan: Plan, bound: Mapping[str, Binding]) -> list[Flaw]:
    idle = [
        Flaw("no tool", task.id, f"task '{task.id}' has no tool") for task in plan.leaves if not task.tool
    ]
    return flaws_of(plan, {name: each.signature for name, each in bound.items()}) + idle


@dataclass
class _Run:
    """All changes of state happen in `run`, one ended task at a time, so a join is started exactly once."""

    plan: Plan
    bound: Mapping[str, Binding]
    rules: _Rules
    journal: journals.RunJournal
    reports: dict[str, TaskReport] = field(default_factory=dict)
    running: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    rolled_back: list[str] = field(default_factory=list)

    async def run(self) -> RunReport:
        self.began, self.ended = time.perf_counter(), asyncio.Queue[TaskReport | tuple[TaskReport, Any]]()
        self.turns = {name: asyncio.Semaphore(limit) for name, limit in self.rules.limits.items()}
        self.replanning: asyncio.Task[None] | None = None
        self.failures, self.asked = list[TaskReport](), len(self.journal.revisions)
        self._adopt(self.plan)
        try:
            while self._start_ready():
                event = await self.ended.get()
                self._end(event) if isinstance(event, TaskReport) else self._revise(*event)
        finally:
            pending = [*self.running.values(), *filter(None, [self.replanning])]
            for each in pending:
                each.cancel()
            await asyncio.gather(*pending, return_exceptions=True)
        reports = {
            task.id: self.reports.get(task.id, TaskReport(task.id, "skipped")) for task in self.plan.leaves
        }
        return RunReport(self.plan, reports, self._now(), len(self.journal.revisions), self.rolled_back)

    def _adopt(self, plan: Plan) -> None:
        self.plan, self.graph, self.prints = plan, precedence(plan), journals.fingerprints(plan)
        self.urgency, self.waiting = tails(plan, self.graph), dict(self.graph.in_degree)
        self.ready, self.arrivals = list[tuple[float, int, str]](), count()
        self._release([node for node, number in self.waiting.items() if not number])

    def _release(self, nodes: list[Any]) -> None:
        """These wait for nothing more. Gates and finished work are passed straight through."""
        for node in nodes:
            if (
                isinstance(node, str)
                and node not in self.reports
                and self.prints[node] in self.journal.results
            ):
                self._note(TaskReport(node, "restored", self.journal.results[self.prints[node]]))
            if not isinstance(node, str) or self._has_result(node):
                nodes += self._freed_by(node)
            elif node not in self.reports and node not in self.running:
                heapq.heappush(self.ready, (-self.urgency[node], next(self.arrivals), node))

    def _freed_by(self, node: Any) -> list[Any]:
        for later in self.graph.succ[node]:
            self.waiting[later] -= 1
        return [later for later in self.graph.succ[node] if not self.waiting[later]]

    def _start_ready(self) -> bool:
        """Those with the longest path ahead go first. Says whether anything is under way."""
        busy, held = Counter(self.plan.by_id[name].tool for name in self.running if self.turns), []
        while self.ready and len(self.running) != self.rules.workers:
            task = self.plan.by_id[(entry := heapq.heappop(self.ready))[-1]]
            # A task that would only queue for its tool must not take a worker from one that can run.
            if busy[task.tool] == self.rules.limits.get(task.tool or ""):
                held.append(entry)
            else:
                busy[task.tool] += 1
                self.running[task.id] = asyncio.create_task(self._work(task))
        for entry in held:
            heapq.heappush(self.ready, entry)
        if self.failures and not self.replanning and self.asked < MAX_REPLANS:
            self.asked, self.replanning = self.asked + 1, asyncio.create_task(self._ask(self.failures.pop(0)))
        return bool(self.running or self.replanning)

    def _end(self, report: TaskReport) -> None:
        del self.running[report.id]
        if report.status == "done":
            try:
                result = self.journal.finished(report.id, self.prints[report.id], report.result)
                report = replace(report, result=result)
            except (TypeError, ValueError) as error:
                report = replace(report, status="failed", error=f"the journal needs JSON: {error}")
        self._note(report)
        if report.status == "done":
            self._release(self._freed_by(report.id))
        elif self.rules.replan:
            self.failures.append(report)

    def _note(self, report: TaskReport) -> None:
        self.reports[report.id] = report
        if self.rules.on_task:
            self.rules.on_task(report)

    async def _work(self, task: PlanTask) -> None:
        start, attempts, error, tool = self._now(), 0, "", task.tool or ""
        retries = self.rules.retries if task.retries is None else task.retries
        limit = task.timeout or self.rules.timeout
        for tool, attempt in (
            (name, each) for name in (task.tool or "", *task.fallbacks) for each in range(retries + 1)
        ):
            if attempt:
                await asyncio.sleep(min(_LONGEST_PAUSE, self.rules.pause * 2 ** (attempt - 1)))
            try:
                arguments = self._arguments(task, self.bound[tool])
            except (LookupError, TypeError, ValueError) as unusable:
                error = str(unusable)
                break
            attempts += 1
            try:
                async with self.turns.get(tool, asyncio.Semaphore()), asyncio.timeout(limit) as deadline:
                    result = await self.bound[tool](arguments)
            except (Exception, asyncio.CancelledError, SystemExit) as raised:
                if (current := asyncio.current_task()) and current.cancelling():
                    raise
                error = (
                    f"timed out after {limit:g} s"
                    if deadline.expired()
                    else f"{type(raised).__name__}: {raised}"
                )
            else:
                self.ended.put_nowait(
                    TaskReport(task.id, "done", result, None, tool, attempts, start, self._now())
                )
                return
        self.ended.put_nowait(TaskReport(task.id, "failed", None, error, tool, attempts, start, self._now()))

    def _arguments(self, task: PlanTask, binding: Binding) -> dict[str, Any]:
        earlier = waits_for(self.plan, task.id) if binding.wants_results else None
        given = {} if earlier is None else {RESULTS: {name: self._result_of(name) for name in earlier}}
        return given | dict(resolved(task.arguments, self.plan.by_id, self._result_of))

    def _result_of(self, name: str) -> Any:
        """A group's result is its tasks', by id."""
        if name in self.plan.children:
            return {task.id: self._result_of(task.id) for task in self.plan.children[name]}
        return self.reports[name].result

    def _has_result(self, name: str) -> bool:
        return name in self.reports and self.reports[name].status != "failed"

    async def _ask(self, failure: TaskReport) -> None:
        """Other branches go on while the replanner thinks."""
        assert self.rules.replan is not None
        results = {name: each.result for name, each in self.reports.items() if self._has_result(name)}
        given, replan = (self.plan, failure, results), self.rules.replan
        try:
            answer = await (
                replan(*given) if inspect.iscoroutinefunction(replan) else Binding(lambda: replan(*given))({})
            )
        except Exception as error:
            answer = error
        self.ended.put_nowait((failure, answer))

    def _revise(self, failure: TaskReport, answer: Any) -> None:
        self.replanning = None
        if answer is None:
            return
        if objection := self._objection(answer):
            self.rolled_back.append(f"after task '{failure.id}': {objection}")
            self.failures.insert(0, failure)
            return
        before, after = self.prints, journals.fingerprints(answer)
        # The task that was asked about gets another go. Any other failure stands while its task is the same.
        for name in [name for name in self.reports if name == failure.id or after.get(name) != before[name]]:
            del self.reports[name]
        self.failures = [each for each in self.failures if each.id in self.reports]
        self.journal.revised(answer)
        self._adopt(answer)

    def _objection(self, answer: Any) -> str | None:
        if not isinstance(answer, Plan):
            return f"the replanner gave {answer!r:.200}, and not a plan"
        if flaws := unrunnable(answer, self.bound):
            return flaws[0].message
        after, begun = journals.fingerprints(answer), [*filter(self._has_result, self.reports), *self.running]
        changed = [name for name in begun if after.get(name) != self.prints[name]]
        return (
            f"task '{changed[0]}' has finished or begun, and the new plan changes or drops it"
            if changed
            else None
        )

    def _now(self) -> float:
        return time.perf_counter() - self.began
