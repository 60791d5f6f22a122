"""Calling a user's functions under a time limit: plain ones here or in a thread, async ones on one loop."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from proctor.core.imports import import_named, name_of
from proctor.core.rollouts.deadline import Deadline, Overdue, can_interrupt


def as_list(given: Any) -> list[Any]:
    """Return a list of what was given, where TRL takes one thing or several."""
    return list(given) if isinstance(given, list | tuple) else [given]


def _imported(given: Any) -> list[Any]:
    return [import_named(each, "function") if isinstance(each, str) else each for each in as_list(given)]


Functions = Annotated[
    list[Callable[..., Any]],
    BeforeValidator(_imported),
    PlainSerializer(
        lambda functions: [getattr(each, "recorded_as", None) or name_of(each) for each in functions],
        when_used="json",
    ),
]
"""In a recipe, this is a function, a `module:name`, or a list of those."""


def label(function: Any) -> str:
    """Return the name by which a function is shown."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return str(name).strip("<>")


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def begin(call: Callable[[], Any], *, on_the_loop: bool) -> Future[Any]:
    """Begin a call in the background. Its thread does not keep the process from ending."""
    if on_the_loop:
        return asyncio.run_coroutine_threadsafe(_awaited(call), _loop())
    future: Future[Any] = Future()

    def run() -> None:
        future.set_running_or_notify_cancel()
        try:
            future.set_result(_resolved(call(), None))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def finish(future: Future[Any], seconds: float | None) -> Any:
    """Return the result of a call that has begun, or raise Overdue."""
    if wait([future], seconds).not_done:
        future.cancel()
        raise Overdue
    return future.result()


def call_within(seconds: float | None, call: Callable[[], Any]) -> Any:
    """Make a call in this thread if an alarm could interrupt it, and otherwise in another."""
    if seconds and not can_interrupt():
        return finish(begin(call, on_the_loop=False), seconds)
    with Deadline(seconds) as deadline:
        return _resolved(deadline.call(call), seconds)


def _resolved(result: Any, seconds: float | None) -> Any:
    """Await the result of a plain function that wraps an async one."""
    return finish(begin(lambda: result, on_the_loop=True), seconds) if inspect.isawaitable(result) else result


async def _awaited(call: Callable[[], Any]) -> Any:
    try:
        return await call()
    except SystemExit as error:
        raise RuntimeError(f"it called exit({error.code})") from None


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Return the loop of all async calls. A client or a semaphore is bound to the first loop that uses it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="proctor-async").start()
    return loop
