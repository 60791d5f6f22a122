"""A node is a user's executor, with what the dispatcher knows of its slots and its deaths."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, NamedTuple

from proctor import InputError
from proctor.apps.dispatch.executors.remote import RemoteExecutor
from proctor.apps.dispatch.scheduling.health import FIRST_PAUSE
from proctor.extend import note

_POLL_SECONDS = 0.5


class Run(NamedTuple):
    start: float
    future: Future[Any]


class Node:
    """A node is made from an executor, or from a function that makes one and so can replace it."""

    def __init__(self, name: str, given: Executor | Callable[[], Executor], slots: int | None) -> None:
        self.name = name
        self.factory = given if callable(given) else None
        self.executor = as_executor(given() if callable(given) else given)
        if not hasattr(self.executor, "submit"):
            raise InputError(f"the node '{name}' is neither an executor nor a function that makes one")
        self.fixed_slots = slots
        workers = _workers(self.executor)
        self.first_slots = slots or workers or 1
        self.is_empty = not workers
        """This is true while it is a cluster without workers, which is waited for and never given up."""
        self.running: dict[Any, Run] = {}
        self.back_at: float | None = None
        """This is when to restart the node: None while it is up, and infinity once it is gone for good."""
        self.pause = FIRST_PAUSE
        self.done = 0
        self.failed = 0
        self.late = 0
        self.deaths = 0
        self.failed_restarts = 0
        self.error: BaseException | None = None
        self._is_abandoned = False
        self._closed = threading.Event()
        if self.is_empty:
            note(f"the node '{name}' has no workers that could run its jobs, and gets none until it has")

    def watch(self, report: Callable[[int | None], None]) -> None:
        """If the node is a cluster, report its slots from another thread until it is closed."""
        if isinstance(self.executor, RemoteExecutor):
            self._closed = threading.Event()
            threading.Thread(target=_poll, args=(self.executor, self._closed, report), daemon=True).start()

    def abandon(self) -> list[Any]:
        """Forget the running jobs, and return them. They are cancelled, or a node that recovers would run
        them."""
        running = self.running
        self.running = {}
        self._is_abandoned = True
        for run in running.values():
            run.future.cancel()
        return list(running)

    def close(self, *, wait: bool) -> None:
        """Shut the executor down. A process pool that was made here loses the workers of abandoned jobs."""
        self._closed.set()
        if self.factory and isinstance(self.executor, ProcessPoolExecutor) and self._is_abandoned:
            for process in list((vars(self.executor)["_processes"] or {}).values()):
                process.kill()
        self._is_abandoned = False
        self.executor.shutdown(wait=wait)


def as_executor(given: Executor) -> Executor:
    """Return the executor, in an adapter if it is Dask's."""
    dask = sys.modules.get("distributed.cfexecutor")
    if dask is not None and isinstance(given, dask.ClientExecutor | sys.modules["distributed"].Client):
        from proctor.apps.dispatch.executors.dask_executor import DaskExecutor

        return DaskExecutor(given if isinstance(given, dask.ClientExecutor) else given.get_executor())
    return given


def _workers(executor: Executor) -> int:
    if isinstance(executor, RemoteExecutor):
        return executor.slots()
    standard = isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor)
    return int(vars(executor)["_max_workers"]) if standard else 1


def _poll(executor: RemoteExecutor, closed: threading.Event, report: Callable[[int | None], None]) -> None:
    while not closed.wait(_POLL_SECONDS):
        try:
            slots = executor.slots()
        except Exception:
            # Dask and Ray each have many errors for a cluster that does not answer.
            slots = None
        if not closed.is_set():
            report(slots)
