"""This module wraps the user's callables as tools, and calls them with a task's arguments."""

import asyncio
import contextvars
import hashlib
import inspect
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, time
from enum import Enum
from functools import cached_property, partial
from types import CodeType, GeneratorType
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, TypeAdapter

from proctor.core.errors import InputError
from proctor.graphs.argument_schemas import conformed
from proctor.graphs.checking import Signature
from proctor.graphs.effects import mark_of

MAX_YIELDED = 1_000_000
_BOOLS = dict.fromkeys(("true", "yes", "y", "on", "1"), True)
_BOOLS |= dict.fromkeys(("false", "no", "n", "off", "0"), False)
RESULTS = "results"
"""A callable with a parameter of this name gets its task's dependencies' results in it, by id."""


class Binding:
    """A binding is a callable as a tool, with the JSON Schema of its arguments if one is known.

    A callable that stands for a remote tool gives its own `signature` and `identity`.
    """

    def __init__(self, call: Callable[..., Any], schema: Mapping[str, Any] | None = None) -> None:
        self.call = call
        self.mark = mark_of(call)
        self._schema = schema

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter] | None:
        try:
            return inspect.signature(self.call).parameters
        except ValueError:
            return None

    @cached_property
    def signature(self) -> Signature:
        if isinstance(own := getattr(self.call, "signature", None), Signature):
            return own
        if (parameters := self._parameters) is None:
            return Signature(schema=self._schema)
        named = {
            name: each
            for name, each in parameters.items()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        }
        open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        needs = [name for name, each in named.items() if each.default is each.empty and name != RESULTS]
        optional = [name for name in named if name not in (*needs, RESULTS)]
        return Signature(needs, None if open_ended else named.keys(), optional, self._schema)

    @cached_property
    def identity(self) -> str:
        """Return the callable's name and a hash of its code, by which a journal recognises its tools."""
        if isinstance(own := getattr(self.call, "identity", None), str):
            return own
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

    def prepared(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check arguments against the schema, and give them the types that the callable is declared to
        take."""
        if (schema := self.signature.schema) is not None:
            arguments = conformed(arguments, schema)
        return {name: self._as_declared(name, value) for name, value in arguments.items()}

    def _as_declared(self, name: str, value: Any) -> Any:
        """Turn text into the number or the bool that a parameter is declared to take.

        A plan keeps `10.50` and `no` as they were typed, and the text "no" would count as true.
        """
        if (parameter := (self._parameters or {}).get(name)) is None:
            return value
        if parameter.annotation is parameter.empty:
            is_switch = isinstance(parameter.default, bool) and isinstance(value, str)
            return _BOOLS.get(value.strip().lower(), value) if is_switch else value
        if self._schema is not None and isinstance(value, str | list | Mapping) and self._holds_models(name):
            return TypeAdapter(self._annotations[name]).validate_python(value)
        kinds = _value_types(parameter.annotation)
        return _converted(value, kinds, name) if kinds and kinds <= {"int", "float", "bool"} else value

    @cached_property
    def _annotations(self) -> Mapping[str, Any]:
        with suppress(NameError, TypeError):
            return get_type_hints(self.call)
        return {}

    def _holds_models(self, name: str) -> bool:
        """Tell whether a parameter takes something that JSON only describes: a model, an enum or a date."""
        parts = [self._annotations.get(name)]
        for part in parts:
            parts += get_args(part)
        classes = [part for part in parts if isinstance(part, type)]
        return any(issubclass(each, BaseModel | Enum | date | time) or is_dataclass(each) for each in classes)

    @property
    def wants_results(self) -> bool:
        return RESULTS in (self._parameters or ())

    async def __call__(self, arguments: Mapping[str, Any]) -> Any:
        """Call the tool. What it yields is gathered into a list, since until then it has done nothing."""
        if inspect.iscoroutinefunction(self.call):
            result = self.call(**arguments)
        else:
            result = await _in_thread(lambda: self.call(**arguments))
        while inspect.isawaitable(result):
            result = await result
        if inspect.isasyncgen(result):
            items: list[Any] = []
            async for item in result:
                _append_within_limit(items, item)
            return items
        if isinstance(result, GeneratorType | map | filter | zip):
            return await _in_thread(lambda: _listed(result))
        return result


def bindings_of(tools: Any, schemas: Mapping[str, Mapping[str, Any]] | None = None) -> dict[str, Binding]:
    """Bind a dict of callables, a list of functions, an object's public methods, or a module's functions.

    Only functions that a module defines count, so that a plan cannot call what the module happens to import.
    """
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
    return {str(name): Binding(each, (schemas or {}).get(name)) for name, each in tools.items()}


def _value_types(annotation: object) -> set[str]:
    """Name the types in an annotation, which may be a string. For a container, name those of its values."""
    spelled = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    spelled = re.sub(r"Annotated\[([^,]+),.*", r"\1", spelled)
    spelled = re.sub(r"\w+\.|(?:[dD]ict|Mapping)\[\w+,", " ", spelled)
    return set(re.findall(r"\b\w+\b(?!\[)", spelled)) - {"None", "NoneType"}


def _converted(value: Any, kinds: set[str], name: str) -> Any:
    if type(value) is list:
        return [_converted(item, kinds, name) for item in value]
    if type(value) is dict:
        return {key: _converted(item, kinds, name) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    for kind in (int, float):
        if kind.__name__ in kinds:
            with suppress(ValueError):
                return kind(value)
    if "bool" not in kinds:
        return value
    if (word := value.strip().lower()) not in _BOOLS:
        raise ValueError(f"the argument '{name}' should be true or false, and is {value!r:.60}")
    return _BOOLS[word]


def _listed(lazy: Iterable[Any]) -> list[Any]:
    items: list[Any] = []
    for item in lazy:
        _append_within_limit(items, item)
    return items


def _append_within_limit(items: list[Any], item: Any) -> None:
    if len(items) == MAX_YIELDED:
        raise ValueError(f"the tool was aborted, because it yielded more than {MAX_YIELDED:,} items")
    items.append(item)


def _instructions(code: object, docstring: str | None) -> object:
    """Return a function's bytecode, without its docstring or its position in its file."""
    if isinstance(code, CodeType):
        constants = [_instructions(each, None) for each in code.co_consts if each != docstring]
        return [code.co_code, code.co_names, constants]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code


def _in_thread(work: Callable[[], Any]) -> asyncio.Future[Any]:
    """Run work in its own daemon thread, so that a call that hangs blocks neither a pool nor the exit."""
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
    return asyncio.wrap_future(future)
