"""This module runs a route: an adaptive one call by call, and any other as a plan on the executor.

A plan that fails is followed by an adaptive route, so no pattern loses a request that can be answered.
"""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from proctor.apps.orchestration.fallbacks import Chain, Fallbacks, rescue_of
from proctor.apps.orchestration.modules import Module, Registry, Request
from proctor.apps.orchestration.routes import ADAPTIVE, DIRECT, HIERARCHICAL, PARALLEL, Route
from proctor.extend.plans import Binding, Plan, TaskReport, run_plan

LATE = "the deadline passed"
_MERGE = "merge the parts"


@dataclass(frozen=True)
class RouteResult:
    """This is a request's result. `calls` pairs each module with whether it failed, or None if cancelled."""

    success: bool
    result: Any
    route: Route
    seconds: float
    reward: float
    calls: Sequence[tuple[str, bool | None]]
    error: str | None = None


class _Shared:
    """This wraps a module's result so that the executor does not spend time on copying it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def steps_of(route: Route, needs: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(needs)] if route.pattern == DIRECT else [(need,) for need in needs]


@lru_cache(4096)
def plan_of(route: Route, asked: tuple[str, ...], parts: int) -> tuple[Plan, list[str]]:
    """Return a route's plan, with a group for each chain, and the tasks whose results answer the request."""
    chains = {PARALLEL: [route.modules, route.spares], HIERARCHICAL: [route.modules] * parts}
    tasks: list[dict[str, Any]] = []
    ends = []
    for number, chain in enumerate(chains.get(route.pattern, [route.modules])):
        tasks.append({"id": (group := f"chain-{number}")})
        for step, (name, needs) in enumerate(zip(chain, steps_of(route, asked), strict=True)):
            part = number if route.pattern == HIERARCHICAL else None
            task: dict[str, Any] = {"id": f"{group}-{step}", "parent": group, "tool": name}
            task["depends_on"] = [tasks[-1]["id"]] if step else []
            task["arguments"] = {"needs": [asked.index(need) for need in needs], "part": part}
            tasks.append(task)
        ends.append(tasks[-1]["id"])
    if route.pattern == HIERARCHICAL:
        tasks.append({"id": "merge", "tool": _MERGE, "depends_on": ends, "arguments": {"order": ends}})
    return Plan.of(tasks), ["merge"] if route.pattern == HIERARCHICAL else ends


async def overhead(route: Route, needs: Sequence[str], parts: int) -> float:
    """Measure the executor's own time for a route, as the fastest of a few runs with idle modules."""

    async def idle(**arguments: Any) -> None:
        pass

    if route.pattern == ADAPTIVE:
        return 0.0
    plan = plan_of(route, tuple(needs), parts)[0]
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        await run_plan(plan, dict.fromkeys([*route.modules, *route.spares, _MERGE], idle))
        seconds.append(time.perf_counter() - began)
    return min(seconds)


async def call(module: Module, value: Any, needs: tuple[str, ...]) -> Any:
    """Call a module. A plain one runs in a thread of its own, and an async one in this event loop."""
    arguments = module.arguments(value, needs)
    try:
        async with asyncio.timeout(module.timeout):
            if asyncio.iscoroutinefunction(module.call):
                return await module.call(*arguments)
            return await Binding(lambda: module.call(*arguments))({})
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("it was cancelled from within") from None


async def run_route(
    registry: Registry, request: Request, route: Route, down: Collection[str] = ()
) -> RouteResult:
    """Run a route until a result passes the check. Modules that are `down` raise when they are called."""
    began = time.perf_counter()
    run = _Run(registry, request, down)
    running = asyncio.create_task(run.follow(route))
    try:
        waited = [running, run.answer]
        done, _ = await asyncio.wait(waited, timeout=request.deadline, return_when=asyncio.FIRST_COMPLETED)
    finally:
        running.cancel()
        await asyncio.wait([running])
    if not running.cancelled():
        running.result()
    seconds = time.perf_counter() - began
    # An async module that blocks cannot be cancelled, and may answer late.
    in_time = bool(done) and run.answered_at - began <= (request.deadline or math.inf)
    success = in_time and run.answer.done()
    reward = registry.reward(success, seconds, run.calls)
    if success:
        return RouteResult(True, run.answer.result(), route, seconds, reward, run.calls)
    return RouteResult(False, None, route, seconds, reward, run.calls, run.causes[-1] if in_time else LATE)


class _Run:
    """This holds the calls that were made for one request, the causes of their failures, and the answer."""

    def __init__(self, registry: Registry, request: Request, down: Collection[str]) -> None:
        self.registry = registry
        self.request = request
        self.down = down
        self.calls: list[tuple[str, bool | None]] = []
        self.causes: list[str] = []
        self.answered_at = -math.inf
        self.answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    async def follow(self, route: Route) -> None:
        if route.pattern != ADAPTIVE:
            await self._as_a_plan(route)
            route = rescue_of(self.registry, self.request, route, self.calls)
        if not self.answer.done():
            await self._in_turn(route)

    async def _in_turn(self, route: Route) -> None:
        needs = self.request.needs
        fallbacks = Fallbacks(self.registry, self.request, route)
        values: dict[Chain, Any] = {(): self.request.payload}
        while chain := fallbacks.chain:
            try:
                values[chain] = await self._call(chain[-1], values[chain[:-1]], (needs[len(chain) - 1],))
            except Exception as error:
                self.causes.append(f"{chain[-1]}: {type(error).__name__}: {error}")
            else:
                if len(chain) == len(needs) and not self._offer(values[chain]):
                    self.calls[-1] = (chain[-1], True)
            fallbacks.advance(not self.calls[-1][1])

    async def _as_a_plan(self, route: Route) -> None:
        registry = self.registry
        request = self.request
        parts = registry.parts(request) if route.pattern == HIERARCHICAL else ()
        plan, ends = plan_of(route, tuple(request.needs), len(parts))

        def tool(name: str) -> Callable[..., Any]:
            async def work(needs: list[int], part: int | None, results: dict[str, Any]) -> Any:
                start = request.payload if part is None else parts[part]
                value = next((each.value for each in results.values()), start)
                return _Shared(await self._call(name, value, tuple(request.needs[at] for at in needs)))

            return work

        async def merge(order: list[str], results: dict[str, Any]) -> Any:
            assert registry.merge is not None
            return _Shared(registry.merge([results[name].value for name in order]))

        def on_task(report: TaskReport) -> None:
            if report.error:
                self.causes.append(f"{report.tool}: {report.error}")
            elif report.id in ends and not self.answer.done():
                self._offer(report.result.value)

        tools = {name: tool(name) for name in {*route.modules, *route.spares}} | {_MERGE: merge}
        await run_plan(plan, tools, on_task=on_task)

    async def _call(self, name: str, value: Any, needs: tuple[str, ...]) -> Any:
        number = len(self.calls)
        self.calls.append((name, None))
        try:
            if name in self.down:
                raise ConnectionError("down")
            result = await call(self.registry.modules[name], value, needs)
        except Exception:
            self.calls[number] = (name, True)
            raise
        self.calls[number] = (name, False)
        return result

    def _offer(self, result: Any) -> bool:
        """Make a result the answer, if it passes the check."""
        if fault := self.registry.fault_in(self.request, result):
            self.causes.append(fault)
        else:
            self.answered_at = time.perf_counter()
            self.answer.set_result(result)
        return not fault
