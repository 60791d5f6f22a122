"""A time limit on calls into a user's code."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self, TypeVar

Result = TypeVar("Result")
_RING_AGAIN = 0.1


class Overdue(BaseException):
    """A call ran past its deadline. This is not an Exception, which the user's code may well catch."""


def can_interrupt() -> bool:
    """Say whether this thread can be interrupted by an alarm, as only the main one can."""
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


class Deadline:
    """Inside this context, `call` raises Overdue when a function takes more than `seconds`.

    An alarm also breaks into a regular expression or a vast power, which a watching thread could not.
    """

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds if seconds and can_interrupt() else 0.0
        self._due = 0.0
        self._rung = False

    def __enter__(self) -> Self:
        if self.seconds:
            self._handler = signal.signal(signal.SIGALRM, self._ring)
            self._timer = signal.setitimer(signal.ITIMER_REAL, 0)
        return self

    def __exit__(self, *details: object) -> None:
        if self.seconds:
            signal.signal(signal.SIGALRM, self._handler)
            signal.setitimer(signal.ITIMER_REAL, *self._timer)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if not self.seconds:
            return function(*arguments)
        self._due = time.monotonic() + self.seconds
        self._rung = False
        # It rings again, and is remembered, in case a bare `except` swallows it.
        signal.setitimer(signal.ITIMER_REAL, self.seconds, _RING_AGAIN)
        try:
            result = function(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if self._rung:
            raise Overdue
        return result

    def _ring(self, number: int, frame: FrameType | None) -> None:
        if time.monotonic() < self._due - _RING_AGAIN and callable(self._handler):
            # The user's code has set an earlier alarm, for a handler of its own.
            self._handler(number, frame)
        else:
            self._rung = True
            raise Overdue
