"""This module caches real calls and replays them, so that learning tries many routes with few calls."""

import asyncio
import hashlib
import math
import pickle
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from proctor.apps.orchestration.execution import RouteResult, call, steps_of
from proctor.apps.orchestration.fallbacks import Chain, Fallbacks, rescue_of
from proctor.apps.orchestration.modules import Registry, Request
from proctor.apps.orchestration.routes import ADAPTIVE, HIERARCHICAL, PARALLEL, Route


class _Value(NamedTuple):
    """Equal values have the same `name`, so that modules which agree share the calls that follow them."""

    content: Any
    name: object


class _Recording(NamedTuple):
    value: _Value | None
    seconds: float
    computing: float


class _Chain(NamedTuple):
    value: _Value | None
    seconds: float
    computing: float
    calls: list[tuple[str, bool, float, float]]
    """Each call has its module, whether it failed, its start and its end."""

    def then(self, name: str, recording: _Recording) -> "_Chain":
        end = self.seconds + recording.seconds
        calls = [*self.calls, (name, recording.value is None, self.seconds, end)]
        return _Chain(recording.value, end, self.computing + recording.computing, calls)


_DOWN = _Recording(None, 0.0, 0.0)


class CallCache:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._recordings: dict[object, _Recording] = {}
        self._inputs: dict[int, tuple[Request, _Value, list[_Value]]] = {}
        self._verdicts: dict[object, bool] = {}

    def replay(
        self, request: Request, route: Route, down: Collection[str] = (), turn: int = 0
    ) -> RouteResult:
        """Return what `run_route` would, without the result itself.

        Each call is recorded twice, because a second try may go differently. `turn` picks which comes first.
        """
        if id(request) not in self._inputs:
            parts = list(map(_named, self.registry.parts(request)))
            self._inputs[id(request)] = request, _named(request.payload), parts
        _, whole, parts = self._inputs[id(request)]
        steps = steps_of(route, request.needs)
        starts = parts if route.pattern == HIERARCHICAL else [whole]
        if route.pattern == ADAPTIVE:
            chains = [self._in_turn(request, route, whole, down, turn, 0.0)]
        else:
            chains = [self._chain(start, steps, route.modules, down, turn) for start in starts]
        if route.pattern == PARALLEL:
            chains.append(self._chain(whole, steps, route.spares, down, turn + 1))
        answers = [chains] if route.pattern == HIERARCHICAL else [[chain] for chain in chains]
        right = [answer for answer in answers if self._accepted(request, [each.value for each in answer])]
        seconds = min(max(chain.seconds for chain in answer) for answer in right or [chains])
        # Python computes on one thread at a time, so chains overlap only while they wait.
        seconds = max(seconds, sum(min(chain.computing, seconds) for chain in chains))
        if not right and route.pattern != ADAPTIVE:
            made = [(name, failed) for chain in chains for name, failed, *_ in chain.calls]
            route_after = rescue_of(self.registry, request, route, made)
            rescue = self._in_turn(request, route_after, whole, down, turn + 1, seconds)
            chains = [*chains, rescue]
            right = [[rescue]] if rescue.value is not None else []
            seconds = rescue.seconds
        end = min(seconds, request.deadline or math.inf)
        calls = [
            (name, failed if last <= end else None)
            for chain in chains
            for name, failed, first, last in chain.calls
            if first <= end
        ]
        success = bool(right) and seconds <= end
        return RouteResult(success, None, route, end, self.registry.reward(success, end, calls), calls)

    def _chain(
        self,
        start: _Value,
        steps: Sequence[tuple[str, ...]],
        modules: Sequence[str],
        down: Collection[str],
        turn: int,
    ) -> _Chain:
        chain = _Chain(start, 0.0, 0.0, [])
        for needs, name in zip(steps, modules, strict=True):
            if chain.value is not None:
                chain = chain.then(
                    name, _DOWN if name in down else self._recording(name, needs, chain.value, turn)
                )
        return chain

    def _in_turn(
        self, request: Request, route: Route, start: _Value, down: Collection[str], turn: int, began: float
    ) -> _Chain:
        fallbacks = Fallbacks(self.registry, request, route)
        values: dict[Chain, Any] = {(): start}
        chain = _Chain(None, began, 0.0, [])
        while (names := fallbacks.chain) and chain.seconds < (request.deadline or math.inf):
            needs = (request.needs[len(names) - 1],)
            is_again = names in values
            recording = _DOWN
            if names[-1] not in down:
                recording = self._recording(names[-1], needs, values[names[:-1]], turn + is_again)
            if len(names) == len(request.needs) and not self._accepted(request, [recording.value]):
                recording = recording._replace(value=None)
            values[names] = recording.value
            chain = chain.then(names[-1], recording)
            fallbacks.advance(recording.value is not None)
        return chain if names is None else chain._replace(value=None)

    def _recording(self, name: str, needs: tuple[str, ...], value: _Value, number: int) -> _Recording:
        async def record() -> _Recording:
            began = time.perf_counter()
            computed = time.process_time()
            try:
                result = await call(self.registry.modules[name], value.content, needs)
                failed = False
            except Exception:
                result = None
                failed = True
            seconds = time.perf_counter() - began
            computing = time.process_time() - computed
            return _Recording(None if failed else _named(result), seconds, min(seconds, computing))

        if (key := (name, needs, value.name, number % 2)) not in self._recordings:
            self._recordings[key] = run_sync(record())
        return self._recordings[key]

    def _accepted(self, request: Request, results: Sequence[_Value | None]) -> bool:
        values = [each for each in results if each is not None]
        if len(values) < len(results):
            return False
        if (key := (id(request), *(value.name for value in values))) not in self._verdicts:
            contents = [value.content for value in values]
            merge = self.registry.merge
            try:
                result = merge(contents) if merge and len(contents) > 1 else contents[0]
            except Exception:
                self._verdicts[key] = False
            else:
                self._verdicts[key] = not self.registry.fault_in(request, result)
        return self._verdicts[key]


def run_sync(work: Any) -> Any:
    """Run a coroutine to its end, even where an event loop is running already, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def _named(content: Any) -> _Value:
    """Name a value by the hash of its pickle, which is never loaded. An unpicklable value is unique."""
    try:
        return _Value(content, hashlib.blake2b(pickle.dumps(content), digest_size=16).digest())
    except (pickle.PicklingError, TypeError, AttributeError):
        return _Value(content, object())
