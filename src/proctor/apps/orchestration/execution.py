"""This module turns a route into a plan, and runs it on the plan executor."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from proctor.apps.orchestration.modules import Module, Registry, Request
from proctor.apps.orchestration.routes import ADAPTIVE, DIRECT, HIERARCHICAL, PARALLEL, Route
from proctor.extend.plans import Binding, Plan, TaskReport, run_plan

_MERGE = "merge the parts"


@dataclass(frozen=True)
class RouteResult:
    """This is a request's result. `calls` pairs each module with whether it raised, or None if cancelled."""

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
            task["fallbacks"] = [route.spares[step]] if route.pattern == ADAPTIVE else []
            # Modules must be safe to call again, so after any failure a spare may take over.
            tasks.append(task | {"idempotent": True})
        ends.append(tasks[-1]["id"])
    if route.pattern == HIERARCHICAL:
        tasks.append({"id": "merge", "tool": _MERGE, "depends_on": ends, "arguments": {"order": ends}})
    return Plan.of(tasks), ["merge"] if route.pattern == HIERARCHICAL else ends


async def overhead(route: Route, needs: Sequence[str], parts: int) -> float:
    """Measure the executor's own time for a route, as the fastest of a few runs with idle modules."""

    async def idle(**arguments: Any) -> None:
        pass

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
    async with asyncio.timeout(module.timeout):
        if asyncio.iscoroutinefunction(module.call):
            return await module.call(*arguments)
        return await Binding(lambda: module.call(*arguments))({})


async def run_route(
    registry: Registry, request: Request, route: Route, down: Collection[str] = ()
) -> RouteResult:
    """Run a route until a result passes the check. Modules that are `down` raise when they are called."""
    began = time.perf_counter()
    calls: list[tuple[str, bool | None]] = []
    parts = registry.parts(request) if route.pattern == HIERARCHICAL else ()
    plan, ends = plan_of(route, tuple(request.needs), len(parts))
    answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
    causes: list[str] = []

    def tool(module: Module) -> Callable[..., Any]:
        async def work(needs: list[int], part: int | None, results: dict[str, Any]) -> Any:
            start = request.payload if part is None else parts[part]
            number = len(calls)
            calls.append((module.name, None))
            try:
                if module.name in down:
                    raise ConnectionError("down")
                asked = tuple(request.needs[place] for place in needs)
                result = await call(module, next((each.value for each in results.values()), start), asked)
            except Exception:
                calls[number] = (module.name, True)
                raise
            calls[number] = (module.name, False)
            return _Shared(result)

        return work

    async def merge(order: list[str], results: dict[str, Any]) -> Any:
        assert registry.merge is not None
        return _Shared(registry.merge([results[name].value for name in order]))

    def on_task(report: TaskReport) -> None:
        if report.error:
            causes.append(f"{report.tool}: {report.error}")
        elif report.id in ends and not answer.done():
            if registry.accepts(request, report.result.value):
                answer.set_result(report.result.value)
            else:
                causes.append("the result failed the check")

    tools = {name: tool(registry.modules[name]) for name in {*route.modules, *route.spares}} | {_MERGE: merge}
    running = asyncio.create_task(run_plan(plan, tools, on_task=on_task))
    try:
        await asyncio.wait([running, answer], return_when=asyncio.FIRST_COMPLETED)
    finally:
        running.cancel()
        await asyncio.wait([running])
    if not running.cancelled():
        running.result()
    success = answer.done()
    seconds = time.perf_counter() - began
    reward = registry.reward(success, seconds, calls)
    result = answer.result() if success else None
    return RouteResult(success, result, route, seconds, reward, calls, None if success else causes[-1])
