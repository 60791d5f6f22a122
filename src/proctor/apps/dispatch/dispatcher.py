"""`Dispatcher` is an executor that places jobs on other executors."""

import math
import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from proctor import InputError
from proctor.apps.dispatch.event_loop import DispatchLoop, DispatchSettings, Job, Node
from proctor.apps.dispatch.heuristics import Policy
from proctor.apps.dispatch.node_stats import Work
from proctor.apps.dispatch.placement import LEARNED, Placement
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


class Dispatcher(Executor):
    """A dispatcher places each job on one of the named `nodes`, and again on another if that one dies.

    A node is an executor, or a function that makes one and so can replace it. It dies when it raises
    `BrokenExecutor` or one of `node_errors`, or keeps a job for `timeout` seconds. A job that was running at
    `attempts` deaths gets the last error. A node whose jobs raise where the others' do not is avoided until
    it recovers. With a `store`, the policy goes through a staged rollout.
    """

    def __init__(
        self,
        nodes: Mapping[str, Executor | Callable[[], Executor]],
        *,
        policy: str | Path | Policy = LEARNED,
        slots: Mapping[str, int] | None = None,
        attempts: int = 5,
        timeout: float | None = None,
        node_errors: tuple[type[BaseException], ...] = (),
        store: str | Path | None = None,
        rollout: str = "canary",
    ) -> None:
        slots = slots or {}
        if not isinstance(nodes, Mapping) or not 0 < len(nodes) <= MAX_NODES:
            raise InputError(f"nodes must be a dict of 1 to {MAX_NODES:,} executors by name")
        if unknown := sorted(slots.keys() - nodes.keys()):
            raise InputError(f"slots: no node is called '{unknown[0]}'; {did_you_mean(unknown[0], nodes)}")
        if min([attempts, *slots.values()]) < 1 or not (timeout is None or 0 < timeout < 1e9):
            raise InputError("attempts and slots must be at least 1, and a timeout above 0")
        made = [_node(name, given, slots.get(name)) for name, given in nodes.items()]
        self._loop = DispatchLoop(
            made, Placement(policy, store, rollout), DispatchSettings(attempts, timeout, node_errors)
        )
        self._lock = threading.Lock()
        self._closed = False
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
        if not (math.isfinite(size) and size >= 0):
            raise InputError(f"a job's size must be zero or more, not {size}")
        job = Job(lambda executor: executor.submit(fn, *args, **kwargs), Work(float(size), str(kind)))
        with self._lock:
            if self._closed or not self._thread.is_alive():
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._loop.events.put(partial(self._loop.admit, job))
        return job.future

    def status(self) -> dict[str, NodeStatus]:
        return {
            node.name: NodeStatus(
                node.back_at is None, len(node.queue), len(node.running), node.done, node.deaths, node.failed
            )
            for node in self._loop.nodes
        }

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop taking jobs, and shut the nodes down once the jobs have ended."""
        with self._lock:
            self._closed = True
            self._loop.events.put(partial(self._loop.close, cancel_futures))
        if wait:
            self._thread.join()


def _node(name: str, given: Executor | Callable[[], Executor], slots: int | None) -> Node:
    factory = given if callable(given) else None
    executor = given() if callable(given) else given
    if not hasattr(executor, "submit"):
        raise InputError(f"the node '{name}' is neither an executor nor a function that makes one")
    standard = isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor)
    return Node(str(name), executor, factory, slots or (vars(executor)["_max_workers"] if standard else 1))


def _finish_open() -> None:
    for thread, reference in list(_OPEN.items()):
        if loop := reference():
            loop.events.put(partial(loop.close, False))
            thread.join()


_OPEN = weakref.WeakKeyDictionary[threading.Thread, weakref.ref[DispatchLoop]]()
# The standard pools' own hook. Theirs are registered first, so this runs while they still take jobs.
threading._register_atexit(_finish_open)  # type: ignore[attr-defined]
