"""Calling reward functions as TRL does, and refusing whatever is not a score."""

import asyncio
import inspect
import math
import numbers
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from proctor.core.errors import InputError
from proctor.core.imports import import_named, name_of
from proctor.core.rollouts.deadline import Deadline, Overdue, can_interrupt


def _imported(given: Any) -> list[Any]:
    listed = given if isinstance(given, list | tuple) else [given]
    return [import_named(each, "function") if isinstance(each, str) else each for each in listed]


Functions = Annotated[
    list[Callable[..., Any]],
    BeforeValidator(_imported),
    PlainSerializer(lambda functions: list(map(name_of, functions)), when_used="json"),
]
"""In a recipe: a function, a `module:name`, or a list of those."""


def label(function: Any) -> str:
    """Return the name of a function's reward component."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return str(name).strip("<>")


def score(
    function: Callable[..., Any], arguments: Mapping[str, Any], seconds: float, where: str
) -> float | None:
    """Return the function's score for a batch of one. None means that it does not apply to this prompt."""
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    given = {name: value for name, value in arguments.items() if takes_all or name in parameters}

    def call() -> Any:
        result = function(**given)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    def failure(what: str) -> InputError:
        return InputError(
            f"the function '{label(function)}' {what}\n  at: {where}\n"
            f"  prompt: {arguments['prompts'][0]!r:.400}\n  completion: {arguments['completions'][0]!r:.400}"
        )

    try:
        result = _within(seconds, call)
    except Overdue:
        raise failure(f"did not return in {seconds:g} s (task.timeout)") from None
    except (Exception, SystemExit) as error:
        raise failure(f"raised {type(error).__name__}: {error}") from error
    scores = result.tolist() if hasattr(result, "tolist") else result
    if not isinstance(scores, list | tuple) or len(scores) != 1:
        raise failure(f"returned {result!r:.80}, and not a list with one score for each completion")
    value = scores[0].item() if hasattr(scores[0], "item") else scores[0]
    if value is not None and not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise failure(f"returned {value!r:.80}, which is not a finite number")
    return None if value is None else float(value)


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    if not can_interrupt():
        return _in_a_thread(seconds, call)
    with Deadline(seconds) as deadline:
        return deadline.call(call)


def _in_a_thread(seconds: float, call: Callable[[], Any]) -> Any:
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if not future.done():
        raise Overdue
    return future.result()
