"""`Dispatcher` is an executor that places jobs on other executors."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from proctor import InputError
from proctor.apps.dispatch.event_loop import DispatchLoop, DispatchSettings, Submission
from proctor.apps.dispatch.executors.nodes import Node
from proctor.apps.dispatch.futures import Argument, JobFuture
from proctor.apps.dispatch.heuristics import Policy
from proctor.apps.dispatch.jobs import Job, checked_limits, limited_host
from proctor.apps.dispatch.placement import DEFAULT, Placement
from proctor.apps.dispatch.scheduling.node_stats import Work
from proctor.apps.dispatch.scheduling.scheduler import Scheduler
from proctor.extend import did_you_mean

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
MAX_NODES = 4096


@dataclass(frozen=True)
class NodeStatus:
    up: bool
    queued: int
    running: int
    done: int
    deaths: int
    failed: int
    """This many of the jobs that are done raised an exception."""
    late: int
    """This many of the jobs that are done ended after their deadlines."""
    slots: int


class Dispatcher(Executor):
    """A dispatcher places each job on one of the named `nodes`, and again on another if that one dies.

    A node is an executor, or a function that makes one and so can replace it. It dies when it raises
    `BrokenExecutor` or one of `node_errors`, or keeps a job for `timeout` seconds. A job that was running at
    `attempts` deaths gets the last error. A node whose jobs raise where the others' do not is avoided until
    it recovers. With a `store`, the policy goes through a staged rollout.

    `rate_limits` has the most jobs that may start in a second for each host, or for any other under `*`. Each
    node is taken to keep the last `cache_size` keys that its jobs used.
    """

    def __init__(
        self,
        nodes: Mapping[str, Executor | Callable[[], Executor]],
        *,
        policy: str | Path | Policy = DEFAULT,
        slots: Mapping[str, int] | None = None,
        attempts: int = 5,
        timeout: float | None = None,
        node_errors: tuple[type[BaseException], ...] = (),
        store: str | Path | None = None,
        rollout: str = "canary",
        rate_limits: Mapping[str, float] | None = None,
        cache_size: int = 4,
    ) -> None:
        slots = slots or {}
        if not isinstance(nodes, Mapping) or not 0 < len(nodes) <= MAX_NODES:
            raise InputError(f"nodes must be a dict of 1 to {MAX_NODES:,} executors by name")
        if not isinstance(slots, Mapping):
            raise InputError("slots must be a dict of numbers by node, as in {'big': 4}")
        if unknown := sorted(slots.keys() - nodes.keys()):
            raise InputError(f"slots: no node is called '{unknown[0]}'; {did_you_mean(unknown[0], nodes)}")
        counts = {f"slots of '{name}'": count for name, count in slots.items()}
        for name, count in ({"attempts": attempts, "cache_size": cache_size} | counts).items():
            if not (isinstance(count, Real) and count >= 1 and (count == math.inf or count % 1 == 0)):
                raise InputError(f"{name} must be a whole number from 1, not {count!r}")
        if not (timeout is None or (isinstance(timeout, Real) and 0 < timeout < 1e9)):
            raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        node_errors = tuple(node_errors) if isinstance(node_errors, tuple | list | set) else (node_errors,)
        for each in node_errors:
            if not (isinstance(each, type) and issubclass(each, BaseException)):
                raise InputError(f"node_errors takes classes of exceptions, such as OSError, not {each!r}")
        self._rate_limits = checked_limits(rate_limits or {})
        placement = Placement(policy, store, rollout)
        made = [Node(str(name), given, slots.get(name)) for name, given in nodes.items()]
        scheduler = Scheduler[Submission]([node.first_slots for node in made], self._rate_limits, cache_size)
        self._loop = DispatchLoop(
            made, scheduler, placement, DispatchSettings(attempts, timeout, node_errors)
        )
        self._lock = threading.Lock()
        self._closed = False
        self._callbacks = ThreadPoolExecutor(1, "dispatcher-callbacks")
        self._thread = threading.Thread(target=self._loop.run, name="dispatcher")
        self._thread.start()
        # Like the standard pools, one that is dropped, or still open at exit, finishes its jobs first.
        weakref.finalize(self, self._loop.events.put, partial(self._loop.close, False))
        _OPEN[self._thread] = weakref.ref(self._loop)

    @property
    def decider(self) -> Any:
        """Return the `proctor.Decider` of the staged rollout, or None without a store."""
        return self._loop.placement.decider

    def submit(
        self, fn: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        """Submit a job of unknown size, whose kind is its function."""
        kind = getattr(getattr(fn, "func", fn), "__qualname__", type(fn).__qualname__)
        return self.submit_job(1.0, kind, fn, *args, **kwargs)

    def submit_job(
        self,
        size: float,
        kind: str,
        fn: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        """Submit a job whose time grows with `size`, such as bytes or rows, in one unit for each kind."""
        return self._admit(Job(kind, size), lambda executor: executor.submit(fn, *args, **kwargs), [])

    def schedule(self, job: Job, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        """Submit a job of a pipeline. It follows any futures among its arguments, and gets their results."""
        if not isinstance(job, Job):
            raise InputError("schedule takes a Job first, as in schedule(Job('download'), fetch, url)")

        placed = list(map(Argument, args))
        named = {name: Argument(value) for name, value in kwargs.items()}

        def call(executor: Executor) -> Future[Result]:
            by_name = {name: each.resolved() for name, each in named.items()}
            return executor.submit(fn, *(each.resolved() for each in placed), **by_name)

        inputs = [future for each in (*placed, *named.values()) for future in each.futures]
        return self._admit(job, call, [*cast(tuple[Future[Any], ...], job.after), *inputs])

    def _admit(
        self, job: Job, call: Callable[[Executor], Future[Result]], after: list[Future[Any]]
    ) -> Future[Result]:
        due = math.inf if job.deadline is None else time.perf_counter() + float(job.deadline)
        work = Work(float(job.size), str(job.kind), job.cache_key)
        host = limited_host(job.host, self._rate_limits)
        future = JobFuture(self._thread, self._callbacks)
        submission = Submission(work=work, host=host, due=due, deadline=due, call=call, future=future)
        with self._lock:
            if self._closed or not self._thread.is_alive():
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._loop.events.put(partial(self._loop.admit, submission, after))
        return future

    def status(self) -> dict[str, NodeStatus]:
        scheduler = self._loop.scheduler
        return {
            node.name: NodeStatus(
                up=node.back_at is None,
                queued=len(queue),
                running=len(node.running),
                done=node.done,
                deaths=node.deaths,
                failed=node.failed,
                late=node.late,
                slots=stats.slots,
            )
            for node, queue, stats in zip(
                self._loop.nodes, scheduler.queues, scheduler.stats.nodes, strict=True
            )
        }

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop taking jobs, and shut the nodes down once the jobs have ended."""
        with self._lock:
            self._closed = True
            self._loop.events.put(partial(self._loop.close, cancel_futures))
        if wait:
            self._thread.join()
            self._callbacks.shutdown()


def _finish_open() -> None:
    for thread, reference in list(_OPEN.items()):
        if loop := reference():
            loop.events.put(partial(loop.close, False))
            thread.join()


_OPEN = weakref.WeakKeyDictionary[threading.Thread, weakref.ref[DispatchLoop]]()
# The standard pools' own hook. Theirs are registered first, so this runs while they still take jobs.
threading._register_atexit(_finish_open)  # type: ignore[attr-defined]
