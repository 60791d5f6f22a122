"""Policies race through a scenario on real process pools, whose jobs sleep and whose workers are killed."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Mapping
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from ctypes import c_double
from functools import partial
from typing import Any, NamedTuple

from proctor.apps.dispatch import Dispatcher, Job
from proctor.apps.dispatch.heuristics import Policy
from proctor.apps.dispatch.simulation.scenarios import Scenario

TICK = 0.03
"""This is the real time of one of the simulator's seconds."""
_PRELOADED = [
    __name__,
    "benchmarks.figures",
    "benchmarks.runs",
    "proctor.apps.dispatch.env",
    "proctor.exam.bootstrap",
]
"""A worker imports the benchmark as it starts, so the fork server has the slow imports ready."""
_CONTEXT = multiprocessing.get_context("forkserver")


class _Home(NamedTuple):
    scenario: Scenario
    node: int
    zero: c_double
    """This is the time of the scenario's start, which waits for every worker to be ready."""
    last_used: Any
    """This is the cache that the pool's workers share: the time at which each key was last used."""


_HOME: list[_Home] = []


def race(scenario: Scenario, compared: Mapping[str, Policy]) -> dict[str, list[float]]:
    """Return when each job ended under each policy, in the scenario's seconds.

    Every policy gets each job at the same moment, on pools of its own, so all meet the same load on the
    machine.
    """
    _CONTEXT.set_forkserver_preload(_PRELOADED)
    zero = _CONTEXT.RawValue(c_double, math.inf)
    nodes = {str(index): partial(_pool, scenario, index, zero) for index in range(len(scenario.machines))}
    limits = {host: rate / TICK for host, rate in scenario.rate_limits.items()}
    ends = {name: [math.inf] * len(scenario.jobs) for name in compared}
    futures: dict[str, list[Future[None]]] = {name: [] for name in compared}

    def note(name: str, number: int, _: Future[None]) -> None:
        ends[name][number] = (time.time() - zero.value) / TICK

    with ExitStack() as stack:
        make = partial(Dispatcher, nodes, attempts=50, rate_limits=limits, cache_size=scenario.cache_size)
        racers = [(name, stack.enter_context(make(policy=rule))) for name, rule in compared.items()]
        zero.value = time.time()
        for number, arrival in enumerate(scenario.jobs):
            time.sleep(max(0.0, zero.value + arrival.time * TICK - time.time()))
            needs = scenario.needs_of(number)
            turn = number % len(racers)
            for name, dispatcher in racers[turn:] + racers[:turn]:
                job = Job(
                    arrival.kind,
                    arrival.size,
                    after=() if needs.after is None else futures[name][needs.after],
                    host=needs.host,
                    cache_key=needs.key,
                    deadline=needs.deadline * TICK,
                )
                futures[name].append(dispatcher.schedule(job, _work, number))
                futures[name][-1].add_done_callback(partial(note, name, number))
    for own in futures.values():
        for future in own:
            future.result(0)
    return ends


def _pool(scenario: Scenario, node: int, zero: c_double) -> ProcessPoolExecutor:
    machine = scenario.machines[node]
    if any(death <= (time.time() - zero.value) / TICK < back for death, back in machine.outages):
        raise ConnectionError("the node is still down")
    home = _Home(scenario, node, zero, _CONTEXT.RawArray(c_double, len(scenario.cold_starts) or 1))
    pool = ProcessPoolExecutor(machine.slots, _CONTEXT, _move_in, (home,))
    greetings = [pool.submit(time.sleep, 0.01) for _ in range(machine.slots)]
    wait(greetings if zero.value == math.inf else [])
    return pool


def _move_in(home: _Home) -> None:
    _HOME.append(home)


def _work(job: int) -> None:
    """Wait as long as this node needs just now. If the node dies in that time, the worker is killed."""
    scenario, node, zero, last_used = _HOME[0]
    cold = False
    if (key := scenario.needs_of(job).key) is not None:
        cold = not last_used[key] or sum(used > last_used[key] for used in last_used) >= scenario.cache_size
        last_used[key] = time.time()
    start = max(0.0, (time.time() - zero.value) / TICK)
    end = start + scenario.seconds(job, node, start, cold=cold)
    deaths = [death for death, back in scenario.machines[node].outages if start < back and death <= end]
    time.sleep(max(0.0, min([end, *deaths]) - start) * TICK)
    if deaths:
        os.kill(os.getpid(), signal.SIGKILL)
