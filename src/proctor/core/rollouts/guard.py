"""Calling a task's code so that a hang or an exception becomes a short error that names the problem."""

import copy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from proctor.core.errors import InputError
from proctor.core.rollouts.deadline import Deadline, Overdue
from proctor.core.rollouts.step_info import BadStep
from proctor.core.secrets import redacted
from proctor.core.splits import ProblemRef
from proctor.core.task import Task

Result = TypeVar("Result")
_NOT_THE_USERS = (sys.base_prefix, sys.prefix, str(Path(__file__).parents[2]))


def guarded(
    deadline: Deadline, where: Callable[[], str], function: Callable[..., Result], *arguments: Any
) -> Result:
    """Call a task's function. If it fails, the error begins with `where()`."""
    try:
        return deadline.call(function, *arguments)
    except Overdue:
        cause = f"did not return in {deadline.seconds:g} s; if it needs longer, raise step_timeout"
        raise InputError(f"{where()}: {cause}") from None
    except BadStep as error:
        raise InputError(f"{where()}: {error}") from None
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next(
            (each for each in frames[::-1] if not each.filename.startswith(_NOT_THE_USERS)), frames[-1]
        )
        message = redacted(str(error))
        cause = f"raised {type(error).__name__}: {message:.300} ({frame.filename}, line {frame.lineno})"
        # A traceback would show the original message.
        raise InputError(f"{where()}: {cause}") from error if message == str(error) else None


def draw(task: Task[Any], ref: ProblemRef) -> Any:
    """Draw a problem under the task's deadline."""
    with Deadline(task.step_timeout) as deadline:
        return guarded(deadline, lambda: f"{type(task).__name__}, drawing {ref}", ref.draw, task)


def fresh_copy(task: Task[Any], ref: ProblemRef, problem: Any) -> Any:
    """Return the problem as it was drawn, for one episode to use and perhaps to change."""
    if task.problems_are_immutable:
        return problem
    try:
        return copy.deepcopy(problem, {id(task): task})
    except TypeError as error:
        if task.listed(ref.level, ref.split):
            raise InputError(
                f"{type(task).__name__}: a listed problem cannot be copied ({error}); "
                "if no episode changes it, set problems_are_immutable = True"
            ) from None
        return ref.draw(task)
