"""A pool of local worker processes, and the interface that it shares with a Ray cluster."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol, TypeVar

from proctor.core.errors import InputError

Result = TypeVar("Result")
Pending = TypeVar("Pending")
# It copies arrays once less than the default does.
_PROTOCOL = 5
PREFETCH = 4
"""This many jobs are handed out for each worker, so that none waits and results do not pile up."""


class WorkerDied(InputError):
    """A worker process died twice on the same item."""

    def __init__(self, item: Any) -> None:
        super().__init__(
            "a worker process keeps dying: its code exits or crashes, memory has run out, "
            'or a script lacks `if __name__ == "__main__":`'
        )
        self.item = item


class Pool(Protocol):
    def map(
        self, work: Callable[..., Result], shared: Sequence[Any], items: Iterable[Any]
    ) -> Iterator[Result]:
        """Yield `work(*shared, item)` for each item, in order."""

    def close(self) -> None: ...


class ProcessPool:
    """A pool of spawned processes. A fork after a threaded solve or torch call could hang."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = self._start()

    def map(
        self, work: Callable[..., Result], shared: Sequence[Any], items: Iterable[Any]
    ) -> Iterator[Result]:
        """If a worker dies, the items under way are done again one at a time. One that kills again is
        raised."""
        common = pickle.dumps((work, shared), _PROTOCOL)
        submitted = ((item, self._submit(common, item)) for item in items)
        for item, future in prefetch(submitted, PREFETCH * self.count):
            try:
                yield pickle.loads(future.result())
            except BrokenProcessPool:
                yield pickle.loads(self._alone(common, item))

    def _start(self, count: int | None = None) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(count or self.count, multiprocessing.get_context("spawn"), serve_parent)

    def _submit(self, common: bytes, item: Any) -> Future[bytes]:
        try:
            return self._pool.submit(call, pickle.dumps, common, item)
        except BrokenProcessPool:
            self._pool = self._start()
            return self._pool.submit(call, pickle.dumps, common, item)

    def _alone(self, common: bytes, item: Any) -> bytes:
        with self._start(1) as pool:
            try:
                return pool.submit(call, pickle.dumps, common, item).result()
            except BrokenProcessPool:
                raise WorkerDied(item) from None

    def close(self) -> None:
        process_pool = list((self._pool._processes or {}).values())  # public only from Python 3.14
        self._pool.shutdown(wait=False, cancel_futures=True)
        for process in process_pool:
            process.kill()


def call(dumps: Callable[[Any, int], bytes], common: bytes, item: Any) -> bytes:
    """Run one job in a worker. What all the items share has been pickled only once."""
    work, shared = pickle.loads(common)
    return dumps(work(*shared, item), _PROTOCOL)


def process_pool(count: int) -> Pool | None:
    """Return a pool of this many workers, or None for one worker, which is this process."""
    if count < 1:
        raise InputError(f"the number of workers must be at least 1, not {count}")
    return ProcessPool(count) if count > 1 else None


def prefetch(submitted: Iterable[Pending], count: int) -> Iterator[Pending]:
    """Yield the same items, while drawing up to `count` more than have been yielded."""
    pending: deque[Pending] = deque()
    for each in submitted:
        pending.append(each)
        if len(pending) > count:
            yield pending.popleft()
    yield from pending


def serve_parent() -> None:
    """Leave Ctrl-C to the parent, and exit when it does, even if it was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
