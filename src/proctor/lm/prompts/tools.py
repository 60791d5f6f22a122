"""Python functions as a model's tools: their schemas, and running many calls together."""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, cast

from pydantic import TypeAdapter

from proctor.core.errors import InputError
from proctor.core.rollouts.deadline import Overdue
from proctor.core.secrets import redacted
from proctor.lm.prompts.calling import begin, call_within, finish, is_async, label

_SLOW = 0.02
"""A plain tool that waits for this many seconds has its calls made in threads from then on."""
_AT_ONCE = 256
_LONGEST_RESULT = 100_000


class ToolResult(NamedTuple):
    name: str
    text: str
    failed: bool


class Toolbox:
    def __init__(self, tools: Sequence[Callable[..., Any]], timeout: float | None) -> None:
        self.tools = {label(tool): tool for tool in tools}
        if len(self.tools) < len(tools):
            raise InputError("each tool needs a name of its own")
        self.schemas = [_schema(name, tool) for name, tool in self.tools.items()]
        self.timeout = timeout
        self._slow: set[str] = set()

    def run(self, calls: Sequence[Mapping[str, Any]]) -> list[ToolResult]:
        """Make the calls. A failure is the model's to read, and is no error."""
        results = []
        waiting = (call.get("function", call) for call in calls)
        while batch := list(islice(waiting, _AT_ONCE)):
            begun = [(call["name"], self._begin(call["name"], call.get("arguments"))) for call in batch]
            due = self.timeout and time.monotonic() + self.timeout
            results += [
                self._result(name, future, due and max(0.0, due - time.monotonic())) for name, future in begun
            ]
        return results

    def _begin(self, name: str, arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        tool = self.tools.get(name)
        if tool is None or not isinstance(arguments or {}, Mapping):
            future.set_exception(
                ValueError(f"Tool {name} not found." if tool is None else "Arguments must be an object.")
            )
            return future
        call = partial(tool, **(arguments or {}))
        if is_async(tool) or name in self._slow:
            return begin(call, on_the_loop=is_async(tool))
        # A tool that only computes stays in this thread, where its connections are and an alarm can stop it.
        idle = time.monotonic() - time.thread_time()
        try:
            future.set_result(call_within(self.timeout, call))
        except (Exception, SystemExit, Overdue) as error:
            future.set_exception(error)
        if time.monotonic() - time.thread_time() - idle > _SLOW:
            self._slow.add(name)
        return future

    def _result(self, name: str, future: Future[Any], seconds: float | None) -> ToolResult:
        try:
            return ToolResult(name, redacted(str(finish(future, seconds))[:_LONGEST_RESULT]), False)
        except (Exception, SystemExit, Overdue) as error:
            cause = (
                f"No result in {self.timeout:g} s." if isinstance(error, Overdue) else redacted(str(error))
            )
            return ToolResult(name, str({"error": cause}), True)


def _schema(name: str, tool: Callable[..., Any]) -> dict[str, Any]:
    """Describe a tool as transformers does, or by its signature where its docstring has no `Args`."""
    from transformers.utils import chat_template_utils as templates

    try:
        return templates.get_json_schema(tool)
    except (templates.DocstringParsingException, templates.TypeHintParsingException, AttributeError):
        description = inspect.getdoc(getattr(tool, "func", tool)) or ""
        parameters = TypeAdapter[Any](cast(Any, tool)).json_schema()
        return {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": parameters},
        }
