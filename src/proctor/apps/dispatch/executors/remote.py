"""The executors of Dask and Ray have this in common: their workers come and go."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError, wait as wait_for
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class RemoteExecutor(Executor, ABC):
    """Its jobs run in a cluster. One whose worker has died ends with `BrokenExecutor`.

    Shutting it down leaves the cluster running.
    """

    def __init__(self) -> None:
        self._open: set[Future[Any]] = set()
        self._lock = threading.Lock()
        self._closed = False

    @abstractmethod
    def slots(self) -> int:
        """Return how many jobs the living workers can run at a time."""

    @abstractmethod
    def _send(self, call: Callable[[], Any]) -> tuple[Future[Any], Callable[[], object]]:
        """Hand a call to the cluster, and return its future and a function that cancels it."""

    @abstractmethod
    def _translate(self, error: BaseException) -> BaseException:
        """Return the job's own exception, or `BrokenExecutor` if the cluster was at fault."""

    @abstractmethod
    def _is_connected(self) -> bool: ...

    def submit(
        self, fn: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        if self._closed or not self._is_connected():
            raise RuntimeError("cannot schedule new futures after shutdown, or without a connection")
        future = Future[Result]()
        try:
            inner, cancel = self._send(partial(fn, *args, **kwargs))
        except Exception as error:
            # As in a process pool, a job that cannot be pickled fails alone.
            future.set_exception(self._translate(error))
            return future
        with self._lock:
            self._open.add(future)
        future.add_done_callback(partial(self._forget, cancel))
        inner.add_done_callback(partial(self._pass_on, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        with self._lock:
            futures = list(self._open)
        for future in futures if cancel_futures else ():
            future.cancel()
        wait_for(futures if wait else ())

    def _pass_on(self, future: Future[Any], inner: Future[Any]) -> None:
        with suppress(InvalidStateError):
            if inner.cancelled():
                future.cancel()
            elif (error := inner.exception()) is not None:
                future.set_exception(self._translate(error))
            else:
                future.set_result(inner.result())

    def _forget(self, cancel: Callable[[], object], future: Future[Any]) -> None:
        with self._lock:
            self._open.discard(future)
        if future.cancelled():
            future.set_running_or_notify_cancel()
            # A cluster that has stopped answering must not hold up the caller.
            threading.Thread(target=lambda: self._is_connected() and cancel(), daemon=True).start()
