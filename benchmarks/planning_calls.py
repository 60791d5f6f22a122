"""The call policy on catalogues that it was not trained or selected on: BFCL's exam functions, and
Spotify."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.optimize import minimize

from benchmarks.figures import Figure, interval
from benchmarks.planning_office import offices, planner_for
from benchmarks.runs import SEEDS, finished
from proctor.apps.planning import Plan
from proctor.apps.planning.assembly.confidence import CALIBRATION, confidence, evidence
from proctor.apps.planning.call_training.cases import Case, scores
from proctor.apps.planning.call_training.task import CallTask, verdict
from proctor.apps.planning.calls.builder import Builder
from proctor.apps.planning.calls.decoding import decode
from proctor.apps.planning.calls.network import load_call_policy
from proctor.apps.planning.plans.measures import f1
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.openapi import operations
from proctor.apps.planning.training.public_datasets import read_set
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import ProblemRef
from proctor.exam.bootstrap import contrast, mean_of
from proctor.exam.statistics import estimate
from proctor.runs.folder import RunFolder

FOLDER = Path(os.environ.get("PROCTOR_BENCH_RUNS", "runs/bench-planning"))
_BFCL = {"multiple": 60, "parallel": 40, "irrelevance": 80}
_UNSEEN = ("simple_python", "multiple", "parallel", "irrelevance", "live_simple")


@cache
def task_of(data: Path) -> CallTask:
    return CallTask(data / "planning")


def runs(data: Path) -> list[Path]:
    overrides = {"exam": False, "task.data": data / "planning"}
    return [
        finished((FOLDER / f"calls-{seed}", "planning-calls", overrides | {"seed": seed})) for seed in SEEDS
    ]


def is_right(plan: Plan, case: Case) -> bool:
    """Tell whether a plan's calls are the case's, whatever questions it has."""

    def flattened(arguments: dict[str, Any], keys: set[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in arguments.items():
            is_holder = isinstance(value, dict) and prefix + name not in keys
            yield from flattened(value, keys, f"{prefix}{name}.") if is_holder else [(prefix + name, value)]

    calls = [
        (task.tool, dict(flattened(task.arguments, {each.key for each in case.tools[task.tool].parameters})))
        for task in plan.leaves
        if task.tool
    ]
    return scores(calls, case.calls)["calls"] == 1


def bfcl(data: Path) -> Iterator[Figure]:
    """A plan that has a question makes no call. `drafted` judges its calls all the same."""
    for level, least in _BFCL.items():
        cases = task_of(data).listed(level, "exam")
        made: dict[str | None, list[bool]] = {}
        drafted: dict[str | None, list[bool]] = {}
        for policy in (None, "heuristic"):
            plans = [planner_for(list(case.tools.values()), policy).plan(case.request) for case in cases]
            drafted[policy] = list(map(is_right, plans, cases))
            made[policy] = [
                not case.calls if plan.questions else right
                for plan, case, right in zip(plans, cases, drafted[policy], strict=True)
            ]
        value = 100 * float(np.mean(made[None]))
        details = {
            "interval": _points(made[None]),
            "requests": len(cases),
            "drafted": 100 * np.mean(drafted[None]),
        }
        yield Figure(
            f"bfcl_{level}",
            value,
            100 * float(np.mean(made["heuristic"])),
            f"≥ {least}",
            value >= least,
            details,
        )


def spotify(data: Path) -> Iterator[Figure]:
    """The published plans are chains, so a true link is a pair of operations that follow one another."""
    document = read_set(data / "planning" / "spotify_openapi.json.gz")
    names = {
        each.entry["name"]: _endpoint(f"{each.method} {each.path}")
        for each in operations(document, "Spotify")
    }
    cases = read_set(data / "planning" / "spotify_requests.json.gz")
    found = {}
    for policy in (None, "heuristic"):
        planner = planner_for(document, policy)
        rows = []
        for case in cases:
            made = Skeleton.of_plan(planner.plan(case["query"]))
            true = Skeleton.chain(list(map(_endpoint, case["solution"])))
            links = {(names[first], names[then]) for first, then in made.links}
            rows.append([f1({names[each] for each in made.tools}, set(true.tools)), f1(links, true.links)])
        found[policy] = np.array(rows).T
    for at, (name, least) in enumerate((("node", 55), ("link", 30))):
        value = 100 * found[None][at].mean()
        details = {"interval": _points(found[None][at]), "requests": len(cases)}
        yield Figure(
            f"spotify_{name}_f1",
            value,
            100 * found["heuristic"][at].mean(),
            f"≥ {least}",
            value >= least,
            details,
        )


def reinforcement(data: Path) -> Iterator[Figure]:
    """All calls right, on all of BFCL's exam requests and the generated ones, from three seeds."""
    task = task_of(data)
    cases = [case for level in (*_UNSEEN, "generated") for case in task.listed(level, "exam")]
    tables = {}
    for stage in ("cloning", "grpo"):
        policies = [load_call_policy(RunFolder(run).best(stage)) for run in runs(data)]
        tables[stage] = np.array([_successes(task, each, cases) for each in policies], float)
    public = len(cases) - len(task.listed("generated", "exam"))
    lead = contrast(
        100 * tables["grpo"][:, :public], 100 * tables["cloning"][:, :public], same_seeds=True
    ).difference
    details = {stage: interval(mean_of(100 * table[:, :public])) for stage, table in tables.items()}
    generated = {stage: 100 * table[:, public:].mean() for stage, table in tables.items()}
    more = {"lead": interval(lead), "requests": public, "generated": generated}
    yield Figure("calls_grpo_gain", lead.mean, 0, "clear of zero", (lead.low or 0) > 0, {**details, **more})


def calibration(data: Path) -> Iterator[Figure]:
    """The expected calibration error in points, over five bins of equal size, on BFCL's exam requests."""
    judged = list(_judged(data, _UNSEEN, "exam"))
    right = np.array([each for _, _, each in judged], float)

    def error(estimates: Sequence[float]) -> float:
        bins = np.array_split(np.argsort(estimates), 5)
        return 100 * float(
            np.mean([abs(np.array(estimates)[each].mean() - right[each].mean()) for each in bins])
        )

    raw = [np.exp(sum(each.of_tools.values()) + sum(each.of_values.values())) for _, each, _ in judged]
    value = error([confidence(reading, each) for reading, each, _ in judged])
    yield Figure("calibration_error", value, error(raw), "stated", True, {"plans": len(judged)})


def cold_start(data: Path) -> Iterator[Figure]:
    """The seconds of CPU for `plan make` in a new process, the best of three, beside those of importing
    torch."""
    with TemporaryDirectory() as folder:
        (tools := Path(folder, "tools.json")).write_text(json.dumps(offices()[0].listing))
        command = [
            str(Path(sys.executable).with_name("proctor")),
            "plan",
            "make",
            "Show issue 7 in a/b",
            "--tools",
            str(tools),
        ]
        timings = []
        for _ in range(3):
            start = (sum(os.times()[2:4]), time.perf_counter())
            subprocess.run(
                command,
                check=True,
                capture_output=True,
                env=os.environ | {"XDG_CACHE_HOME": folder, "HF_HOME": _hub_home()},
            )
            timings.append((sum(os.times()[2:4]) - start[0], time.perf_counter() - start[1]))
        start = (sum(os.times()[2:4]), time.perf_counter())
        subprocess.run([sys.executable, "-c", "import torch"], check=True)
        floor = sum(os.times()[2:4]) - start[0]
    details = {"wall": min(timings)[1], "first_with_these_tools": timings[0][0]}
    yield Figure("plan_make_seconds", min(timings)[0], floor, "≤ 3", min(timings)[0] <= 3, details)


def calibrate(data: Path) -> None:
    """Fit the shipped policy's confidence by logistic regression, on the validation catalogues."""
    judged = list(_judged(data, task_of(data).levels, "validation"))
    features = np.array([evidence(reading, decoded) for reading, decoded, _ in judged])
    signs = np.array([1 if right else -1 for _, _, right in judged])
    fitted = minimize(
        lambda weights: np.logaddexp(0, -signs * (features @ weights)).sum(), np.zeros(features.shape[1])
    )
    CALIBRATION.write_text(json.dumps({"weights": fitted.x.round(3).tolist()}) + "\n")


def _judged(data: Path, levels: Sequence[str], split: Any) -> Iterator[tuple[Any, Any, bool]]:
    """Yield the shipped policy's drafts that could run, and whether each is right."""
    task = task_of(data)
    policy = load_call_policy(None)
    for case in (case for level in levels for case in task.listed(level, split)):
        decoded = decode(Builder(reading := task.reading(case)), policy)
        steps = decoded.draft.steps
        if steps and all(
            step.picks.get(each.key) for step in steps for each in step.tool.parameters if each.required
        ):
            yield reading, decoded, verdict(case, reading, decoded.draft)["success"]


def _successes(task: CallTask, policy: Any, cases: Sequence[Case]) -> list[bool | None]:
    groups = collect_rollouts(task, policy, [ProblemRef("exam", "", 0)] * len(cases), cases, keep_turns=False)
    return [group.episodes[0].success for group in groups]


def _hub_home() -> str:
    from huggingface_hub import constants

    return str(constants.HF_HOME)


def _endpoint(text: str) -> str:
    return re.sub(r"\{\w+\}", "{}", text.strip())


def _points(values: Any) -> list[float]:
    return [100 * (each or 0) for each in interval(estimate(values))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=calibrate.__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    calibrate(parser.parse_args().data)
