"""This module runs a plan, starting each task as soon as all that it waits for has ended."""

import asyncio
import heapq
import inspect
import time
from collections import ChainMap, Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic_core import to_jsonable_python

from proctor.core.errors import InputError, did_you_mean
from proctor.graphs import effects, journal as journals
from proctor.graphs.bindings import RESULTS, Binding, bindings_of
from proctor.graphs.checking import Flaw, flaws_of, refuse_any, results_used
from proctor.graphs.conditions import holds
from proctor.graphs.effects import REPEATABLE, Effect
from proctor.graphs.order import longest_paths, precedence, waits_for
from proctor.graphs.plan import Plan, PlanTask
from proctor.graphs.references import ITEM, resolved, whole_result
from proctor.graphs.result_paths import items_of
from proctor.graphs.results import copied, unstored_in

MAX_REPLANS = 10
MAX_ITEMS = 10_000
_LONGEST_PAUSE = 30.0
_NOT_AGAIN = "it may have taken effect, so it is not tried again unless it is marked as idempotent"


@dataclass(frozen=True)
class TaskReport:
    """This is how one task ended. `tool` is the last one tried, and times are seconds into the run.

    A task is `skipped` if something that it waits for failed, and `restored` if the journal had its result.
    It is `unneeded` if its condition was false, or it uses the result of one that was unneeded.
    It is `declined` if it was not approved. One that failed is `in_doubt` if it may have taken effect.
    """

    id: str
    status: Literal["done", "restored", "failed", "declined", "skipped", "unneeded"]
    result: Any = None
    error: str | None = None
    tool: str | None = None
    attempts: int = 0
    start: float | None = None
    end: float | None = None
    in_doubt: bool = False


@dataclass(frozen=True)
class RunReport:
    """This is how a run ended. `plan` is its last revision, and `rolled_back` says why any were refused."""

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
        return all(each.status in ("done", "restored", "unneeded") for each in self.tasks.values())


Replanner = Callable[[Plan, TaskReport, Mapping[str, Any]], Plan | Awaitable[Plan | None] | None]
"""A replanner gets the plan, the failed task and the results so far. It returns a new plan, or None."""
Approver = Callable[[PlanTask], bool | Awaitable[bool]]
"""An approver gets a task with the tool and the actual arguments of a call, and may allow the call."""


@dataclass(frozen=True)
class _RunOptions:
    workers: int | None
    limits: Mapping[str, int]
    timeout: float | None
    retries: int
    pause: float
    replan: Replanner | None
    on_task: Callable[[TaskReport], object] | None
    approve: Approver | None
    rerun: Collection[str]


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
    approve: Approver | None = None,
    rerun: Collection[str] = (),
    same_tools: bool = False,
    schemas: Mapping[str, Mapping[str, Any]] | None = None,
) -> RunReport:
    """Call each task's tool with its arguments. A failure stops only the tasks that wait for it.

    `workers` limits the tasks under way, and `limits` the calls of single tools. `timeout`, for each attempt,
    and `retries` hold for tasks that set none. The `pause` before a retry doubles each time.

    `approve` is asked before each call of a tool that may write, and a plan that a planner made needs it. No
    such call is repeated while the first may have taken effect, except in the tasks that `rerun` names.
    `same_tools` says that the journal's results still hold, though the code of the tools has changed.
    `schemas` gives, by a tool's name, the JSON Schema that its arguments must satisfy.
    """
    bound = bindings_of(tools, schemas)
    limits = dict(limits or {})
    if unknown := sorted(limits.keys() - bound.keys()):
        raise InputError(f"limits: no tool is called '{unknown[0]}'; {did_you_mean(unknown[0], bound)}")
    if min([*limits.values(), 1 if workers is None else workers]) < 1 or retries < 0:
        raise InputError("workers and limits must be at least 1, and retries at least 0")
    if approve is not None and not callable(approve):
        raise InputError("approve should be a function of a task, such as lambda task: True")
    refuse_any(unrunnable(plan, bound), "the plan")
    rerun = [rerun] if isinstance(rerun, str) else list(map(str, rerun))
    with journals.opened(None if journal is None else Path(journal), plan) as record:
        if record.revisions:
            plan = _successor(plan, record.revisions[-1])
            refuse_any(unrunnable(plan, bound), f"the revised plan in {journal}")
        if unknown := [name for name in rerun if name not in plan.by_id]:
            raise InputError(
                f"rerun: the plan has no task '{unknown[0]}'; {did_you_mean(unknown[0], plan.by_id)}"
            )
        if approve is None and (objection := _lacks_approval(plan, bound, record)):
            raise InputError(objection)
        _check_tools(record, bound, str(journal), same_tools)
        options = _RunOptions(workers, limits, timeout, retries, pause, replan, on_task, approve, rerun)
        return await _Run(plan, bound, options, record).run()


def effect_of(plan: Plan, tool: str, bound: Mapping[str, Binding]) -> Effect | None:
    """Return a tool's effect by its marks, or else by its name. None means that it may write."""
    marked = effects.most_cautious(bound[tool].mark, plan.tool_effects.get(tool))
    return marked or effects.effect_of_name(tool)


def _lacks_approval(plan: Plan, bound: Mapping[str, Binding], journal: journals.RunJournal) -> str | None:
    if not plan.planner:
        return None
    fingerprints = journals.fingerprints(plan)
    waiting = [task for task in plan.leaves if fingerprints[task.id] not in journal.results]
    tools = dict.fromkeys(name for task in waiting for name in (task.tool or "", *task.fallbacks))
    writing = [name for name in tools if effect_of(plan, name, bound) != "read_only"]
    if not writing:
        return None
    return (
        f"a planner made this plan, and {', '.join(writing[:10])} may write, so it needs approval: pass "
        "approve= in Python, or run the command at a terminal or with --yes"
    )


def _check_tools(journal: journals.RunJournal, bound: Mapping[str, Binding], path: str, same: bool) -> None:
    """Refuse a journal that other tools wrote, so that a run on mocks cannot pass for the real work."""
    current = {name: bound[name].identity for name in journal.identities if name in bound}
    changed = [name for name, identity in current.items() if identity != journal.identities[name]]
    if changed and not same:
        name = changed[0]
        raise InputError(
            f"{path}: was written by other tools: '{name}' was {journal.identities[name]}, and is now "
            f"{current[name]}. Use another journal or, if its results still hold, --same-tools "
            "(same_tools=True)"
        )
    if changed:
        journal.handed_over(current)


def _successor(plan: Plan, revision: Plan) -> Plan:
    """Return a revision that needs approval if the plan did, and marks no tool as safer than the plan did."""
    marks = {
        name: effects.most_cautious(plan.tool_effects.get(name), revision.tool_effects.get(name))
        for name in plan.tool_effects | revision.tool_effects
    }
    return revision.model_copy(update={"planner": revision.planner or plan.planner, "tool_effects": marks})


async def _call_back(function: Callable[..., Any], *given: Any) -> Any:
    """Call a user's callback. A plain function runs in a thread, so that other branches go on."""
    if inspect.iscoroutinefunction(function):
        return await function(*given)
    return await Binding(lambda: function(*given))({})


def unrunnable(plan: Plan, bound: Mapping[str, Binding]) -> list[Flaw]:
    """List all that keeps a plan from running on these tools: flaws, tasks with no tool, and open
    questions."""
    idle = [
        Flaw("no tool", task.id, f"task '{task.id}' has no tool") for task in plan.leaves if not task.tool
    ]
    asked = [Flaw("question", "", f"has an open question: {each}") for each in plan.questions]
    return flaws_of(plan, {name: each.signature for name, each in bound.items()}) + idle + asked


@dataclass
class _Run:
    """This is one run. Its state changes only in `run`, one ended task at a time, so no task starts twice."""

    plan: Plan
    bound: Mapping[str, Binding]
    options: _RunOptions
    journal: journals.RunJournal
    reports: dict[str, TaskReport] = field(default_factory=dict)
    running: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    rolled_back: list[str] = field(default_factory=list)
    called: set[tuple[str, str]] = field(default_factory=set)
    """This holds the tool and the arguments of each failed call that this run must not make again."""
    revised: set[str] = field(default_factory=set)
    """These are the tasks that replanning has added, changed or retried."""
    approving: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self) -> RunReport:
        self.began = time.perf_counter()
        self.ended = asyncio.Queue[TaskReport | tuple[TaskReport, Any]]()
        self.semaphores = {name: asyncio.Semaphore(limit) for name, limit in self.options.limits.items()}
        self.replanning: asyncio.Task[None] | None = None
        self.failures = list[TaskReport]()
        self.asked = len(self.journal.revisions)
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
        self.plan = plan
        self.graph = precedence(plan)
        self.fingerprints = journals.fingerprints(plan)
        self.priority = longest_paths(plan, self.graph)
        self.waiting = dict(self.graph.in_degree)
        self.ready = list[tuple[float, int, str]]()
        self.arrivals = count()
        self._release([node for node, number in self.waiting.items() if not number])

    def _release(self, nodes: list[Any]) -> None:
        """Queue nodes that wait for nothing more. Group boundaries and finished tasks are passed through."""
        for node in nodes:
            if isinstance(node, str) and node not in self.reports and self._is_restorable(node):
                self._note(TaskReport(node, "restored", self.journal.results[self.fingerprints[node]]))
            if not isinstance(node, str) or self._has_ended_well(node):
                nodes += self._freed_by(node)
            elif node not in self.reports and node not in self.running:
                heapq.heappush(self.ready, (-self.priority[node], next(self.arrivals), node))

    def _is_restorable(self, name: str) -> bool:
        """Tell whether to reuse a journal's result. An incomplete one is fetched again if that is safe."""
        if self.fingerprints[name] not in self.journal.results or name in self.options.rerun:
            return False
        task = self.plan.by_id[name]
        repeatable = all(self._is_repeatable(task, tool) for tool in (task.tool or "", *task.fallbacks))
        return not (repeatable and unstored_in(self.journal.results[self.fingerprints[name]]))

    def _is_repeatable(self, task: PlanTask, tool: str) -> bool:
        return task.idempotent or effect_of(self.plan, tool, self.bound) in REPEATABLE

    def _freed_by(self, node: Any) -> list[Any]:
        for later in self.graph.succ[node]:
            self.waiting[later] -= 1
        return [later for later in self.graph.succ[node] if not self.waiting[later]]

    def _start_ready(self) -> bool:
        """Start ready tasks, longest remaining path first, and return whether anything is under way."""
        busy = Counter(self.plan.by_id[name].tool for name in self.running if self.semaphores)
        held = []
        while self.ready and len(self.running) != self.options.workers:
            task = self.plan.by_id[(entry := heapq.heappop(self.ready))[-1]]
            # A task that would only queue for its tool must not take a worker from one that can run.
            if busy[task.tool] == self.options.limits.get(task.tool or ""):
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
        self._note(report)
        if report.status in ("done", "unneeded"):
            self._release(self._freed_by(report.id))
        elif self.options.replan and report.status == "failed" and not report.in_doubt:
            self.failures.append(report)

    def _note(self, report: TaskReport) -> None:
        self.reports[report.id] = report
        if self.options.on_task:
            self.options.on_task(report)

    async def _work(self, task: PlanTask) -> None:
        report = TaskReport(task.id, "failed", tool=task.tool, start=self._now())
        try:
            items = self._items(task)
        except Exception as unusable:
            report = replace(report, error=str(unusable))
        else:
            if items is None:
                report = replace(report, status="unneeded")
            elif task.for_each is None:
                report = await self._call(task, self.fingerprints[task.id], report, {})
            else:
                report = await self._call_for_each(task, items, report)
        self.ended.put_nowait(replace(report, end=self._now()))

    def _items(self, task: PlanTask) -> list[Any] | None:
        """Return the items for which a task is needed, or None if it is not. Without `for_each` there is
        one."""
        unneeded = {name for name, each in self.reports.items() if each.status == "unneeded"}
        if unneeded and unneeded.intersection(results_used(self.plan, task)):
            return None
        if task.for_each is None:
            return [None] if task.when is None or holds(task.when, self._resolved) else None
        items = list(items_of(self._resolved(task.for_each)))
        if len(items) > MAX_ITEMS:
            raise ValueError(f"for_each has {len(items):,} items, and the limit is {MAX_ITEMS:,}")
        if task.when is None:
            return items
        return [item for item in items if holds(task.when, partial(self._resolved, local={ITEM: item}))]

    async def _call_for_each(self, task: PlanTask, items: list[Any], report: TaskReport) -> TaskReport:
        """Make a call for each item in turn, up to the first that fails. The journal knows each by its
        item."""
        results: list[Any] = []
        repeats = Counter[str]()
        for item in items:
            described = to_jsonable_python(item, fallback=repr, bytes_mode="base64", inf_nan_mode="strings")
            digest = journals.call_of(task.model_copy(update={"for_each": [described]}))
            repeats[digest] += 1
            name = f"{task.id}[{digest[:8]}-{repeats[digest]}]"
            own = task.model_copy(update={"id": name, "for_each": [described, repeats[digest]]})
            fingerprint = f"{self.fingerprints[task.id]} {name}"
            if fingerprint in self.journal.results and task.id not in self.options.rerun:
                results.append(self.journal.results[fingerprint])
                continue
            report = await self._call(
                own, fingerprint, replace(report, status="failed", result=None), {ITEM: item}
            )
            if report.status != "done":
                has_written = bool(results) and not self._is_repeatable(task, task.tool or "")
                error = f"item {len(results) + 1} of {len(items)}: {report.error}"
                return replace(report, error=error, in_doubt=report.in_doubt or has_written)
            results.append(report.result)
        return replace(report, status="done", result=results)

    async def _call(
        self, task: PlanTask, fingerprint: str, report: TaskReport, local: Mapping[str, Any]
    ) -> TaskReport:
        """Try a task's tool and then its fallbacks, and put the result in the journal."""
        try:
            for tool in (task.tool or "", *task.fallbacks):
                report = await self._try_tool(task, tool, replace(report, tool=tool), local)
                if report.status != "failed" or report.in_doubt:
                    break
            if report.status == "done" and self.journal.file is not None:
                self.journal.finished(task, fingerprint, report.result, {tool: self.bound[tool].identity})
        except Exception as error:
            report = replace(report, status="failed", error=f"{type(error).__name__}: {error}", in_doubt=True)
        return report

    async def _try_tool(
        self, task: PlanTask, tool: str, report: TaskReport, local: Mapping[str, Any]
    ) -> TaskReport:
        """Make one tool's attempts at a task, and return the updated report."""
        repeatable = self._is_repeatable(task, tool)
        if not repeatable and (objection := self._repeats_earlier_run(task, report.id)):
            return replace(report, error=objection, in_doubt=True)
        try:
            arguments = self._arguments(self.plan.by_id[report.id], self.bound[tool], local)
        except (LookupError, TypeError, ValueError) as unusable:
            return replace(report, error=str(unusable))
        call = (tool, journals.call_of(task.model_copy(update={"tool": tool})) if not repeatable else "")
        if call in self.called and report.id in self.revised:
            return replace(report, error=f"{tool} has failed with these arguments; {_NOT_AGAIN}")
        if not await self._is_approved(self.plan.by_id[report.id], tool, arguments):
            return replace(report, status="declined", error=f"{tool} was not approved")
        retries = self.options.retries if task.retries is None else task.retries
        limit = task.timeout or self.options.timeout
        for attempt in range(retries + 1):
            if attempt:
                await asyncio.sleep(min(_LONGEST_PAUSE, self.options.pause * 2 ** (attempt - 1)))
            report = replace(report, attempts=report.attempts + 1)
            async with self.semaphores.get(tool, asyncio.Semaphore()):
                if not repeatable:
                    await self.journal.started(task)
                try:
                    async with asyncio.timeout(limit) as deadline:
                        result = await self.bound[tool](copied(arguments))
                except (Exception, asyncio.CancelledError, SystemExit) as raised:
                    if (current := asyncio.current_task()) and current.cancelling():
                        raise
                    failure = raised
                else:
                    return replace(report, status="done", result=copied(result), error=None)
            timed_out = deadline.expired()
            error = f"timed out after {limit:g} s" if timed_out else f"{type(failure).__name__}: {failure}"
            report = replace(report, error=error)
            if repeatable:
                continue
            harmless = not timed_out and isinstance(failure, effects.NoEffect)
            # Only a tool that is not known to write is taken at its word that the call failed.
            known_to_write = effect_of(self.plan, tool, self.bound) == "writes"
            if not harmless and (timed_out or known_to_write or effects.was_interrupted(failure)):
                held_back = attempt < retries or task.fallbacks or self.options.replan
                return replace(report, error=f"{error}; {_NOT_AGAIN}" if held_back else error, in_doubt=True)
            self.journal.cleared(task.id)
            if not harmless:
                self.called.add(call)
                return replace(report, error=f"{error}; {_NOT_AGAIN}" if attempt < retries else error)
        return report

    def _repeats_earlier_run(self, task: PlanTask, name: str) -> str | None:
        earlier = None if name in self.options.rerun else self.journal.earlier_call(task, self.plan.by_id)
        if earlier is None:
            return None
        fate = "finished, though the plan has changed since" if earlier.finished else "may have taken effect"
        return (
            f"an earlier run's call for '{earlier.task}' {fate}. To make it again, give --rerun {name} "
            "(rerun= in Python); otherwise take the task out of the plan"
        )

    async def _is_approved(self, task: PlanTask, tool: str, arguments: Mapping[str, Any]) -> bool:
        if effect_of(self.plan, tool, self.bound) == "read_only":
            return True
        if self.options.approve is None:
            return not self.plan.planner
        # One question at a time, as a person may be answering.
        async with self.approving:
            call = task.model_copy(update={"tool": tool, "arguments": copied(arguments)})
            answer = await _call_back(self.options.approve, call)
        # The text "no" is true, so nothing but True will do.
        return answer is True or answer is np.True_

    def _arguments(self, task: PlanTask, binding: Binding, local: Mapping[str, Any]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        if binding.wants_results:
            earlier = {name: self._result_of(name) for name in waits_for(self.plan, task.id)}
            given[RESULTS] = whole_result(earlier, RESULTS)
        return given | binding.prepared(self._resolved(task.arguments, local))

    def _resolved(self, value: Any, local: Mapping[str, Any] | None = None) -> Any:
        own = local or {}
        ids = ChainMap(dict(own), self.plan.by_id)  # type: ignore[arg-type]
        return resolved(value, ids, lambda name: own[name] if name in own else self._result_of(name))

    def _result_of(self, name: str) -> Any:
        """Return a task's result. A group's result is a dict of its tasks' results, by id."""
        if name in self.plan.children:
            return {task.id: self._result_of(task.id) for task in self.plan.children[name]}
        return self.reports[name].result

    def _has_result(self, name: str) -> bool:
        return name in self.reports and self.reports[name].status in ("done", "restored")

    def _has_ended_well(self, name: str) -> bool:
        return self._has_result(name) or (name in self.reports and self.reports[name].status == "unneeded")

    async def _ask(self, failure: TaskReport) -> None:
        """Ask the replanner about a failure, while other branches go on."""
        assert self.options.replan is not None
        results = {name: each.result for name, each in self.reports.items() if self._has_result(name)}
        try:
            answer = await _call_back(self.options.replan, self.plan, failure, copied(results))
        except Exception as error:
            answer = error
        self.ended.put_nowait((failure, answer))

    def _revise(self, failure: TaskReport, answer: Any) -> None:
        self.replanning = None
        if answer is None:
            return
        if isinstance(answer, Plan):
            answer = _successor(self.plan, answer)
        if objection := self._objection(answer):
            self.rolled_back.append(f"after task '{failure.id}': {objection}")
            self.failures.insert(0, failure)
            return
        before = self.fingerprints
        after = journals.fingerprints(answer)
        self.revised |= {failure.id, *(name for name in after if after[name] != before.get(name))}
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
        if self.options.approve is None and (objection := _lacks_approval(answer, self.bound, self.journal)):
            return objection
        after = journals.fingerprints(answer)
        settled = [name for name, each in self.reports.items() if each.status != "failed" or each.in_doubt]
        begun = [*settled, *self.running]
        if changed := [name for name in begun if after.get(name) != self.fingerprints[name]]:
            return f"task '{changed[0]}' has finished or begun, and the new plan changes or drops it"
        return self._repeated_write(answer, begun)

    def _repeated_write(self, answer: Plan, begun: Collection[str]) -> str | None:
        """Object to a new plan that repeats, as another task, a call that may have taken effect."""
        made = {journals.call_of(self.plan.by_id[name]) for name in begun}
        doubtful = {report.tool for report in self.reports.values() if report.in_doubt}
        for task in answer.leaves:
            call = journals.call_of(task)
            old = self.plan.by_id.get(task.id)
            if old is not None and (journals.call_of(old), old.fallbacks) == (call, task.fallbacks):
                continue
            writing = {
                tool for tool in (task.tool or "", *task.fallbacks) if not self._is_repeatable(task, tool)
            }
            if writing & doubtful or (task.tool in writing and call in made):
                return f"task '{task.id}' would repeat a call that may have taken effect"
        return None

    def _now(self) -> float:
        return time.perf_counter() - self.began
