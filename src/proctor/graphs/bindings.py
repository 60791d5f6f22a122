"""The user's callables, and calling one for a task."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cached_property
from typing import Any

from proctor.core.errors import InputError
from proctor.graphs.checking import Signature

RESULTS = "results"
"""A callable with a parameter of this name gets its task's dependencies' results in it, by id."""


class Binding:
    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter] | None:
        try:
            return inspect.signature(self.call).parameters
        except ValueError:
            return None

    @cached_property
    def signature(self) -> Signature:
        if (parameters := self._parameters) is None:
            return Signature()
        named = {
            name: each
            for name, each in parameters.items()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        }
        open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        needs = [name for name, each in named.items() if each.default is each.empty and name != RESULTS]
        return Signature(needs, None if open_ended else named.keys())

    @property
    def wants_results(self) -> bool:
        return RESULTS in (self._parameters or ())

    async def __call__(self, arguments: Mapping[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self.call):
            return await self.call(**arguments)
        result = await asyncio.wrap_future(_in_thread(lambda: self.call(**arguments)))
        return await result if inspect.isawaitable(result) else result


def bindings_of(tools: Any) -> dict[str, Binding]:
    """From a dict of callables, a list of functions, or an object's public methods. Of a module, only the
    functions that it defines count, so that a plan cannot call what the module happens to import."""
    if isinstance(tools, list | tuple | set):
        tools = {getattr(each, "__name__", repr(each)): each for each in tools}
    elif not isinstance(tools, Mapping):
        members = inspect.getmembers(tools, inspect.isroutine)
        home = tools.__name__ if inspect.ismodule(tools) else None
        tools = {name: each for name, each in members if name[0] != "_" and home in (None, each.__module__)}
    if wrong := [name for name, each in tools.items() if not callable(each)]:
        raise InputError(f"the tool '{wrong[0]}' is not callable")
    if not tools:
        raise InputError("no tools are bound; give a dict of callables, a list of functions, or a module")
    return {str(name): Binding(each) for name, each in tools.items()}


def _in_thread(work: Callable[[], Any]) -> Future[Any]:
    """A daemon thread of its own: a call that never returns then holds up neither a pool nor the exit."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except (StopIteration, SystemExit) as error:
                future.set_exception(RuntimeError(f"the tool raised {error!r}"))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future
