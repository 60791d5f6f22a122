"""Plans: the scheduler against known optimal times, and the executor against the critical path."""

import asyncio
import gzip
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.figures import Figure, main
from proctor.apps.planning import Plan, run_plan, schedule
from proctor.core.problems import generator


def asynchow(data: Path) -> Iterator[Figure]:
    """With the upper end of each duration."""
    with gzip.open(data / "planning" / "asynchow_async.jsonl.gz") as file:
        cases, right = list(map(json.loads, file)), 0
    for case in cases:
        tasks = {
            int(at): {"id": at, "seconds": span[1], "depends_on": []} for at, span in case["seconds"].items()
        }
        for first, then in case["edges"]:
            tasks[then]["depends_on"].append(first)
        right += math.isclose(schedule(Plan.of(list(tasks.values()))).makespan, case["optimal_seconds"][1])
    yield Figure("asynchow_optimal", right, None, f"all {len(cases)}", right == len(cases))


def executor(data: Path) -> Iterator[Figure]:
    """Tasks sleep in threads, with the journal on. The time includes checking the plan."""
    rng = generator("executor")
    seconds = rng.uniform(0.2, 1, 1000)
    before = [
        np.unique(rng.integers(max(0, at - 100), max(1, at), 2 * (at > 20))).tolist() for at in range(1000)
    ]

    def scaled(factor: float) -> Plan:
        own = [{"seconds": each, "arguments": {"seconds": each}} for each in (factor * seconds).tolist()]
        return Plan.of(
            [{"id": at, "tool": "wait", "depends_on": before[at], **own[at]} for at in range(1000)]
        )

    plan = scaled(10 / schedule(scaled(1)).makespan)
    with TemporaryDirectory() as folder:
        start, tools = time.perf_counter(), {"wait": lambda seconds: time.sleep(seconds)}
        report = asyncio.run(run_plan(plan, tools, journal=Path(folder, "journal")))
        ratio = (time.perf_counter() - start) / 10
    details = {"tasks_on_the_path": len(schedule(plan).critical_path)}
    yield Figure(
        "executor_over_critical_path", ratio, 1, "≤ 1.05", report.succeeded and ratio <= 1.05, details
    )


if __name__ == "__main__":
    main(__doc__, {("asynchow_optimal",): asynchow, ("executor_over_critical_path",): executor})
