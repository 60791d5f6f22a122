"""Plans: what the policy learns, how quick it is, the scheduler and the executor."""

import asyncio
import gzip
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import (
    planning_calls as calls,
    planning_learning as learning,
    planning_llm,
    planning_office as office,
)
from benchmarks.figures import Figure, main
from proctor.apps.planning import HTDAGPlanner, Plan, run_plan, schedule
from proctor.apps.planning.calls.network import load_call_policy
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.training.public_task import PublicPlanning
from proctor.core.splits import generator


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


def latency(data: Path) -> Iterator[Figure]:
    """In milliseconds. A plan is timed whole, from the text to the checked plan, on 200 exam requests."""
    weights, text_encoder = _timed(load_call_policy, None), _timed(embeddings.model.__wrapped__)
    yield Figure("weights_load_ms", weights, None, "< 100", weights < 100, {"encoder_ms": text_encoder})
    task = PublicPlanning(data / "planning", ("ultratool", "seal"))
    for name, most in (("ultratool", 50), ("seal", 500)):
        planner = HTDAGPlanner(tools=(tools := list(task.catalogues[name].values())))
        times = [_timed(planner.plan, each.text) for each in task.listed(name, "exam")[:200]]
        median, slow = np.percentile(times, [50, 95]).tolist()
        yield Figure(f"plan_ms_{len(tools)}", median, None, f"< {most}", median < most, {"p95": slow})


def _timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    main(
        __doc__,
        {
            ("bfcl_multiple", "bfcl_parallel", "bfcl_irrelevance"): calls.bfcl,
            ("spotify_node_f1", "spotify_link_f1"): calls.spotify,
            ("office_ran_rightly", "office_ran_wrongly"): office.requests,
            ("unasked_writes",): office.restraint,
            ("right_llm_ran_rightly",): office.right_model,
            ("corrections_kept",): office.corrections,
            ("calibration_error",): calls.calibration,
            ("plan_make_seconds",): calls.cold_start,
            ("small_llm_all_right",): planning_llm.small_model,
            ("calls_by_seed",): calls.by_seed,
            ("calls_grpo_gain",): calls.reinforcement,
            ("weights_load_ms", "plan_ms_260", "plan_ms_4076"): latency,
            ("asynchow_optimal",): asynchow,
            ("executor_over_critical_path",): executor,
            ("general_quality_over_heuristic", "general_parallelism_over_heuristic"): learning.general,
            tuple(
                f"unseen_{name}_{each}_f1" for name in ("ultratool", "nestful") for each in ("node", "link")
            ): learning.unseen,
            ("ultratool_node_f1", "ultratool_link_f1", "quality_over_heuristic"): learning.on_ultratool,
            ("grpo_gain_node_f1", "grpo_gain_link_f1"): learning.reinforcement,
            ("augmented_chains", "augmented_true"): learning.augmentation,
        },
    )
