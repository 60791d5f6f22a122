"""These are the futures that a job takes among its arguments, and the future that it gives."""

import copy
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, Self

from proctor import InputError


class Argument:
    """An argument may be a future, or a list, tuple or dict with futures among its items.

    Such a collection is copied, so that the caller can go on to change it. Any other is passed as it is.
    """

    def __init__(self, value: Any) -> None:
        items = value.values() if isinstance(value, dict) else value
        items = items if isinstance(value, dict | list | tuple) else [value]
        for kind in set(map(type, items)):
            if hasattr(kind, "add_done_callback") and not issubclass(kind, Future):
                raise InputError(
                    f"a job follows only futures of concurrent.futures, and not {kind.__module__}."
                    f"{kind.__name__}; pass its result, or make it with an executor's submit"
                )
        self.futures = [item for item in items if isinstance(item, Future)]
        self._value = copy.copy(value) if self.futures and isinstance(value, dict | list) else value

    def resolved(self) -> Any:
        """Return the argument with results in place of its futures, which must all have ended."""
        value = self._value
        if not self.futures:
            return value
        if isinstance(value, Future):
            return value.result()
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(_result, value))
        filled = copy.copy(value)
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            filled[place] = _result(item)
        return filled


class JobFuture(Future[Any]):
    """Its callbacks leave the dispatcher's own thread for `callbacks`, where they hold up no job."""

    def __init__(self, dispatching: threading.Thread, callbacks: Executor) -> None:
        super().__init__()
        self._dispatching = dispatching
        self._callbacks = callbacks

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        def hand_over(_: object) -> None:
            if threading.current_thread() is not self._dispatching:
                fn(self)
                return
            # A future of its own logs the callback's exception in the usual way.
            relay = Future[None]()
            relay.add_done_callback(lambda _: fn(self))
            self._callbacks.submit(relay.set_result, None)

        super().add_done_callback(hand_over)


def when_done(future: Future[Any], handler: Callable[[Future[Any]], object]) -> None:
    """Add a quick callback of the dispatcher's own, which must not wait behind a user's."""
    if isinstance(future, JobFuture):
        Future.add_done_callback(future, handler)
    else:
        future.add_done_callback(handler)


def _result(item: Any) -> Any:
    return item.result() if isinstance(item, Future) else item
