"""This module runs a route. One that fails is followed by an adaptive one, so no pattern loses a request."""

import asyncio
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from proctor.apps.orchestration.fallbacks import Chain, Fallbacks, rescue_of
from proctor.apps.orchestration.modules import Module, Registry, Request
from proctor.apps.orchestration.routes import ADAPTIVE, DIRECT, HIERARCHICAL, PARALLEL, Route
from proctor.extend.plans import Binding

LATE = "the deadline passed"
_FAILED = object()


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


def steps_of(route: Route, needs: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(needs)] if route.pattern == DIRECT else [(need,) for need in needs]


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
        if route.pattern == ADAPTIVE:
            await self._in_turn(route)
            return
        if route.pattern == HIERARCHICAL:
            await self._in_parts(route)
        elif route.pattern == PARALLEL:
            await asyncio.gather(self._whole(route, route.modules), self._whole(route, route.spares))
        else:
            await self._whole(route, route.modules)
        if not self.answer.done():
            await self._in_turn(rescue_of(self.registry, self.request, route, self.calls))

    async def _in_turn(self, route: Route) -> None:
        needs = self.request.needs
        fallbacks = Fallbacks(self.registry, self.request, route)
        values: dict[Chain, Any] = {(): self.request.payload}
        while chain := fallbacks.chain:
            values[chain] = await self._call(chain[-1], values[chain[:-1]], (needs[len(chain) - 1],))
            if values[chain] is not _FAILED and len(chain) == len(needs) and not self._offer(values[chain]):
                self.calls[-1] = (chain[-1], True)
            fallbacks.advance(not self.calls[-1][1])

    async def _whole(self, route: Route, modules: Sequence[str]) -> None:
        result = await self._chain(route, modules, self.request.payload)
        if result is not _FAILED and not self.answer.done():
            self._offer(result)

    async def _in_parts(self, route: Route) -> None:
        parts = self.registry.parts(self.request)
        results = await asyncio.gather(*(self._chain(route, route.modules, part) for part in parts))
        if all(result is not _FAILED for result in results):
            assert self.registry.merge is not None
            try:
                merged = self.registry.merge(results)
            except Exception as error:
                self.causes.append(f"merge: {type(error).__name__}: {error}")
            else:
                self._offer(merged)

    async def _chain(self, route: Route, modules: Sequence[str], value: Any) -> Any:
        for name, needs in zip(modules, steps_of(route, self.request.needs), strict=True):
            if (value := await self._call(name, value, needs)) is _FAILED:
                break
        return value

    async def _call(self, name: str, value: Any, needs: tuple[str, ...]) -> Any:
        number = len(self.calls)
        self.calls.append((name, None))
        try:
            if name in self.down:
                raise ConnectionError("down")
            result = await call(self.registry.modules[name], value, needs)
        except Exception as error:
            self.calls[number] = (name, True)
            self.causes.append(f"{name}: {type(error).__name__}: {error}")
            return _FAILED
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
