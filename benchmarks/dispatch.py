"""What learning adds to the strongest simple dispatch rule, in the simulator and on real process pools."""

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
from proctor.apps.dispatch.heuristics import RULES, Policy
from proctor.apps.dispatch.network import load_policy
from proctor.apps.dispatch.node_stats import DELAY, Features
from proctor.apps.dispatch.scenarios import Scenario, draw_scenario, draw_trace
from proctor.apps.dispatch.simulator import completion_times
from proctor.core.splits import generator
from proctor.exam.bootstrap import Scores, bootstrap

FOLDER = Path("runs/bench-dispatch")
_TICK = 0.1
"""Real seconds for one of the simulator's."""
_CONTEXT = multiprocessing.get_context("forkserver")
_HOME: list[tuple[Scenario, int, c_double]] = []


@cache
def policies() -> dict[str, Policy]:
    runs = [FOLDER / f"seed-{seed}" for seed in SEEDS]
    for seed, run in enumerate(runs):
        if not (run / "exam.json").exists():
            proctor.train("dispatch", run, overrides={"seed": seed}, resume=run.exists())
    return {run.name: load_policy(run) for run in runs}


def scenarios(name: str, count: int, fewest: int, most: int, jobs: int = 300) -> list[Scenario]:
    streams = [generator("dispatch benchmark", name, index) for index in range(count)]
    return [draw_scenario(rng, draw_trace(rng, jobs), int(rng.integers(fewest, most + 1))) for rng in streams]


def untrained(features: Features) -> int:
    """What the network does before training: the shortest expected delay, with ties going to the first."""
    return int(features[:, DELAY].argmin())


BASELINES: Mapping[str, Policy] = {**RULES, "untrained": untrained}


def figure(name: str, condition: str, times: Mapping[str, list[float]]) -> Figure:
    """The share by which the learned policies' mean completion time is below the strongest baseline's."""
    learned = np.array([times[each] for each in times if each not in BASELINES])

    def share(ours: Scores, theirs: Scores) -> float:
        return float(1 - ours.mean() / theirs.mean())

    savings = {rule: interval(bootstrap(share, learned, np.array([times[rule]]))[0]) for rule in BASELINES}
    strongest = min(BASELINES, key=lambda rule: fmean(times[rule]))
    saving, low, _ = savings[strongest]
    details = {
        "interval": savings[strongest],
        "strongest_baseline": strongest,
        "condition": condition,
        "savings": savings,
        "seconds": {name: fmean(own) for name, own in times.items()},
    }
    return Figure(name, saving or 0.0, 0.0, "above 0 by its interval", (low or 0) > 0, details)


def simulated(name: str, stream: str, count: int, nodes: tuple[int, int], jobs: int) -> Iterator[Figure]:
    problems = scenarios(stream, count, *nodes, jobs)
    compared = {**policies(), **BASELINES}
    times = {
        name: [fmean(completion_times(each, rule)) for each in problems] for name, rule in compared.items()
    }
    condition = (
        f"simulated: {count} unseen traces of {jobs:,} jobs on {nodes[0]} to {nodes[1]} nodes, "
        "from the generator that training uses"
    )
    yield figure(name, condition, times)


def on_pools(_: Path) -> Iterator[Figure]:
    compared = {**policies(), **BASELINES}
    rows = [race(scenario, compared) for scenario in scenarios("pools", 12, 3, 6)]
    condition = "real process pools whose jobs sleep: 12 generated traces of 300 jobs on 3 to 6 nodes"
    yield figure("pools_saving", condition, {name: [row[name] for row in rows] for name in compared})


def race(scenario: Scenario, compared: Mapping[str, Policy]) -> dict[str, float]:
    """Every policy gets each job at the same moment, on pools of its own, so all meet the same load."""
    _CONTEXT.set_forkserver_preload(["benchmarks.dispatch"])
    zero, times = _CONTEXT.RawValue(c_double, math.inf), {name: list[float]() for name in compared}
    nodes = {str(index): partial(_pool, scenario, index, zero) for index in range(len(scenario.machines))}
    futures: list[Future[None]] = []

    def note(name: str, since: float, _: Future[None]) -> None:
        times[name].append(time.time() - since)

    with ExitStack() as stack:
        racers = [
            (name, stack.enter_context(Dispatcher(nodes, policy=rule, attempts=50)))
            for name, rule in compared.items()
        ]
        zero.value = time.time()
        for index, job in enumerate(scenario.jobs):
            time.sleep(max(0.0, zero.value + job.time * _TICK - time.time()))
            now, turn = time.time(), index % len(racers)
            for name, dispatcher in racers[turn:] + racers[:turn]:
                futures.append(dispatcher.submit_job(job.size, job.kind, _download, index))
                futures[-1].add_done_callback(partial(note, name, now))
    for future in futures:
        future.result(0)
    return {name: fmean(own) for name, own in times.items()}


def _pool(scenario: Scenario, node: int, zero: c_double) -> ProcessPoolExecutor:
    """`zero` is the time of the trace's start, which waits for every worker to be ready."""
    machine = scenario.machines[node]
    if any(death <= (time.time() - zero.value) / _TICK < back for death, back in machine.outages):
        raise ConnectionError("the node is still down")
    pool = ProcessPoolExecutor(machine.slots, _CONTEXT, _move_in, (scenario, node, zero))
    greetings = [pool.submit(time.sleep, 0.01) for _ in range(machine.slots)]
    wait(greetings if zero.value == math.inf else [])
    return pool


def _move_in(scenario: Scenario, node: int, zero: c_double) -> None:
    _HOME.append((scenario, node, zero))


def _download(job: int) -> None:
    """Waits as long as this node needs just now. If the node dies in that time, the worker is killed."""
    scenario, node, zero = _HOME[0]
    start = max(0.0, (time.time() - zero.value) / _TICK)
    end = start + scenario.seconds(job, node, start)
    deaths = [death for death, back in scenario.machines[node].outages if start < back and death <= end]
    time.sleep(max(0.0, min([end, *deaths]) - start) * _TICK)
    if deaths:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(
        __doc__,
        {
            ("traces_saving",): lambda _: simulated("traces_saving", "traces", 200, (2, 12), 300),
            ("many_nodes_saving",): lambda _: simulated("many_nodes_saving", "many", 20, (24, 48), 1500),
            ("pools_saving",): on_pools,
        },
    )
