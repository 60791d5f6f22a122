"""The user's callables, and calling one for a task."""

import asyncio
import contextvars
import hashlib
import inspect
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType
from typing import Any

from proctor.core.errors import InputError
from proctor.graphs.checking import Signature
from proctor.graphs.effects import mark_of

RESULTS = "results"
"""A callable with a parameter of this name gets its task's dependencies' results in it, by id."""


class Binding:
    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call
        self.mark = mark_of(call)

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
        optional = [name for name in named if name not in (*needs, RESULTS)]
        return Signature(needs, None if open_ended else named.keys(), optional)

    @cached_property
    def identity(self) -> str:
        """The callable's name and a hash of its code, by which a journal knows the tools that wrote it."""
        function = inspect.unwrap(self.call)
        settings: list[Any] = []
        while isinstance(function, partial):
            settings += [*function.args, *function.keywords.values()]
            function = inspect.unwrap(function.func)
        named = function if hasattr(function, "__qualname__") else type(function)
        if code := getattr(function, "__code__", None):
            # Text that a function was made with tells `tools_for("staging")` from `tools_for("live")`.
            settings += inspect.getclosurevars(function).nonlocals.values()
        texts = [each for each in settings if isinstance(each, str)]
        content = repr([_instructions(code, function.__doc__), texts]).encode()
        digest = hashlib.blake2b(content, digest_size=4).hexdigest()
        return f"{named.__module__}:{named.__qualname__} ({digest})"

    def literal(self, name: str, value: Any) -> Any:
        """A plan keeps 10.50 as it was typed. A parameter that is annotated as a number gets the number."""
        parameter = (self._parameters or {}).get(name)
        if parameter is None or not isinstance(value, str):
            return value
        annotation = parameter.annotation
        spelled = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        kinds = set(re.findall(r"\w+", spelled)) - {"None", "Optional", "typing"}
        if kinds <= {"int", "float"}:
            for kind in (int, float):
                if kind.__name__ in kinds:
                    with suppress(ValueError):
                        return kind(value)
        return value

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


def _instructions(code: object, docstring: str | None) -> object:
    """What a function does, without its comments, its docstring or its place in its file."""
    if isinstance(code, CodeType):
        constants = [_instructions(each, None) for each in code.co_consts if each != docstring]
        return [code.co_code, code.co_names, constants]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code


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
