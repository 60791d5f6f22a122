"""This adapts what Dask's `Client.get_executor()` returns."""

import asyncio
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from distributed import KilledWorker
from distributed.client import FutureCancelledError
from distributed.comm.core import CommClosedError

from proctor.apps.dispatch.executors.remote import RemoteExecutor


class DaskExecutor(RemoteExecutor):
    """Its slots are the threads of the workers that the executor may use."""

    def __init__(self, executor: Any) -> None:
        super().__init__()
        self._client = executor._client
        options = self._options = executor._kwargs
        workers = None if options.get("allow_other_workers") else options.get("workers")
        self._workers = [workers] if isinstance(workers, str | int) else workers
        self._resources = options.get("resources") or {}

    def slots(self) -> int:
        workers = self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]
        return sum(
            self._slots_of(worker) for address, worker in workers.items() if self._may_use(address, worker)
        )

    def _may_use(self, address: str, worker: Any) -> bool:
        names = {address, address.partition("://")[2], worker["name"], worker["host"]}
        return not self._workers or not names.isdisjoint(self._workers)

    def _slots_of(self, worker: Any) -> int:
        fits = (worker["resources"].get(name, 0) // need for name, need in self._resources.items() if need)
        return int(min([worker["nthreads"], *fits]))

    def _send(self, call: Callable[[], Any]) -> tuple[Future[Any], Callable[[], object]]:
        # By default Dask would run two equal calls only once.
        future = self._client.submit(call, **self._options | {"pure": False})

        async def result() -> Any:
            return await future

        # The future that Dask's executor makes never ends if the result cannot be pickled.
        return asyncio.run_coroutine_threadsafe(result(), self._client.loop.asyncio_loop), future.cancel

    def _translate(self, error: BaseException) -> BaseException:
        lost = isinstance(error, KilledWorker | FutureCancelledError | CommClosedError)
        return BrokenExecutor(f"Dask lost the job: {error}") if lost else error

    def _is_connected(self) -> bool:
        return self._client.status not in ("closing", "closed")
