"""Dispatch on unseen traces, in the simulator and on real process pools."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from ctypes import c_double
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np

import proctor
from benchmarks.figures import Figure, interval, main
from benchmarks.runs import SEEDS
from proctor.apps.dispatch import Dispatcher
from proctor.apps.dispatch.network import learned_rule
from proctor.apps.dispatch.rules import RULES, Rule
from proctor.apps.dispatch.simulator import completion_times
from proctor.apps.dispatch.worlds import World, draw_trace, draw_world
from proctor.core.problems import generator
from proctor.exam.resampling import Scores, bootstrap

FOLDER = Path("runs/bench-dispatch")
_TICK = 0.1
"""Real seconds for one of the simulator's."""
_CONTEXT = multiprocessing.get_context("forkserver")
_HOME: list[tuple[World, int, c_double]] = []


@cache
def policies() -> dict[str, Rule]:
    runs = [FOLDER / f"seed-{seed}" for seed in SEEDS]
    for seed, run in enumerate(runs):
        if not (run / "exam.json").exists():
            proctor.train("dispatch", run, overrides={"seed": seed}, resume=run.exists())
    return {run.name: learned_rule(run) for run in runs}


def worlds(name: str, count: int, fewest: int, most: int, jobs: int = 300) -> list[World]:
    streams = [generator("dispatch benchmark", name, index) for index in range(count)]
    return [draw_world(rng, draw_trace(rng, jobs), int(rng.integers(fewest, most + 1))) for rng in streams]


def figures(prefix: str, times: Mapping[str, list[float]]) -> Iterator[Figure]:
    """The share by which the mean completion time, over all jobs, is below a rule's."""
    ours = np.array([times[name] for name in policies()])

    def saving(rule: str) -> list[float | None]:
        def share(learned: Scores, theirs: Scores) -> float:
            return float(1 - learned.mean() / theirs.mean())

        return interval(bootstrap(share, ours, np.array([times[rule]]))[0])

    shared = {"seeds": ours.mean(axis=1).tolist(), "traces": ours.shape[1]}
    shared |= {"saving_on_least_loaded_quickest": saving("least-loaded-quickest")}
    for rule, least in (("least-loaded", 0.2), ("shortest-delay", 0.0)):
        saved = saving(rule)
        name, target = f"{prefix}_{rule.replace('-', '_')}", f"at least {least:.0%} below {rule}"
        met = (saved[0] or 0) >= least
        yield Figure(name, float(ours.mean()), fmean(times[rule]), target, met, {"saving": saved, **shared})


def simulated(prefix: str, problems: list[World]) -> Iterator[Figure]:
    players = {**policies(), **RULES}
    yield from figures(
        prefix,
        {name: [fmean(completion_times(each, rule)) for each in problems] for name, rule in players.items()},
    )


def on_pools(_: Path) -> Iterator[Figure]:
    players = {**policies(), **RULES}
    rows = [race(world, players) for world in worlds("pools", 12, 3, 6)]
    yield from figures("pools", {name: [row[name] for row in rows] for name in players})


def race(world: World, players: Mapping[str, Rule]) -> dict[str, float]:
    """Every player gets each job at the same moment, on pools of its own, so all meet the same load."""
    _CONTEXT.set_forkserver_preload(["benchmarks.dispatch"])
    zero, times = _CONTEXT.RawValue(c_double, math.inf), {name: list[float]() for name in players}
    nodes = {str(index): partial(_pool, world, index, zero) for index in range(len(world.machines))}
    futures: list[Future[None]] = []

    def note(name: str, since: float, _: Future[None]) -> None:
        times[name].append(time.time() - since)

    with ExitStack() as stack:
        racers = [
            (name, stack.enter_context(Dispatcher(nodes, policy=rule, attempts=50)))
            for name, rule in players.items()
        ]
        zero.value = time.time()
        for index, job in enumerate(world.jobs):
            time.sleep(max(0.0, zero.value + job.time * _TICK - time.time()))
            now, turn = time.time(), index % len(racers)
            for name, dispatcher in racers[turn:] + racers[:turn]:
                futures.append(dispatcher.submit_job(job.size, job.kind, _download, index))
                futures[-1].add_done_callback(partial(note, name, now))
    for future in futures:
        future.result(0)
    return {name: fmean(own) for name, own in times.items()}


def _pool(world: World, node: int, zero: c_double) -> ProcessPoolExecutor:
    """`zero` is the time of the trace's start, which waits for every worker to be ready."""
    machine = world.machines[node]
    if any(death <= (time.time() - zero.value) / _TICK < back for death, back in machine.outages):
        raise ConnectionError("the node is still down")
    pool = ProcessPoolExecutor(machine.slots, _CONTEXT, _move_in, (world, node, zero))
    greetings = [pool.submit(time.sleep, 0.01) for _ in range(machine.slots)]
    wait(greetings if zero.value == math.inf else [])
    return pool


def _move_in(world: World, node: int, zero: c_double) -> None:
    _HOME.append((world, node, zero))


def _download(job: int) -> None:
    """Waits as long as this node needs just now. If the node dies in that time, the worker is killed."""
    world, node, zero = _HOME[0]
    start = max(0.0, (time.time() - zero.value) / _TICK)
    end = start + world.seconds(job, node, start)
    deaths = [death for death, back in world.machines[node].outages if start < back and death <= end]
    time.sleep(max(0.0, min([end, *deaths]) - start) * _TICK)
    if deaths:
        os.kill(os.getpid(), signal.SIGKILL)


def _names(prefix: str) -> tuple[str, str]:
    return f"{prefix}_least_loaded", f"{prefix}_shortest_delay"


if __name__ == "__main__":
    main(
        __doc__,
        {
            _names("traces"): lambda _: simulated("traces", worlds("traces", 200, 2, 12)),
            _names("many_nodes"): lambda _: simulated("many_nodes", worlds("many", 20, 24, 48, jobs=1500)),
            _names("pools"): on_pools,
        },
    )
