"""The call policy on catalogues that it was not trained or selected on: BFCL's exam functions, and
Spotify."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from benchmarks.figures import Figure, interval
from benchmarks.planning_office import offices, outcomes, planner_for
from benchmarks.runs import SEEDS, finished, share_data
from proctor.apps.planning import Plan
from proctor.apps.planning.assembly.confidence import CALIBRATION, Chosen, choose, merits, weights
from proctor.apps.planning.call_training.cases import Case, scores
from proctor.apps.planning.call_training.task import CallTask, verdict
from proctor.apps.planning.calls.builder import Builder
from proctor.apps.planning.calls.decoding import Decoded, decode
from proctor.apps.planning.calls.network import SHIPPED, load_call_policy
from proctor.apps.planning.calls.reading import Reading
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
_MOST_OF_A_LEVEL = 150
Searched = tuple[Reading, list[Decoded], NDArray[np.bool_]]


@cache
def task_of(data: Path) -> CallTask:
    return CallTask(data / "planning")


def runs(data: Path) -> list[Path]:
    """Train the recipe with each seed. The later seeds clone the first one's demonstrations."""
    overrides = {"exam": False, "task.data": data.resolve() / "planning"}
    paths = [FOLDER / f"calls-{seed}" for seed in SEEDS]
    for seed, path in zip(SEEDS, paths, strict=True):
        share_data(paths[0], path, "demonstrations", seed)
        finished((path, "planning-calls", overrides | {"seed": seed}))
    return paths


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
        made, drafted = _on_bfcl(data, level, None)
        value = 100 * made.mean()
        details = {"interval": _points(made), "requests": len(made), "drafted": 100 * drafted.mean()}
        baseline = 100 * _on_bfcl(data, level, "heuristic")[0].mean()
        yield Figure(f"bfcl_{level}", value, baseline, f"≥ {least}", value >= least, details)


def spotify(data: Path) -> Iterator[Figure]:
    """The published plans are chains, so a true link is a pair of operations that follow one another."""
    found = zip(
        ("node", "link"), (55, 30), _on_spotify(data, None), _on_spotify(data, "heuristic"), strict=True
    )
    for name, least, ours, plain in found:
        value = 100 * ours.mean()
        details = {"interval": _points(ours), "requests": len(ours)}
        yield Figure(f"spotify_{name}_f1", value, 100 * plain.mean(), f"≥ {least}", value >= least, details)


def by_seed(data: Path) -> Iterator[Figure]:
    """Repeat the exams with each seed's policy, under the shipped ranking and confidence."""
    names = [*_BFCL, "node_f1", "link_f1", "office_rightly", "office_wrongly"]
    rows = [
        [*(_on_bfcl(data, level, run)[0] for level in _BFCL), *_on_spotify(data, run), *outcomes(run)]
        for run in runs(data)
    ]
    tables = {name: 100 * np.array(own, float) for name, *own in zip(names, *rows, strict=True)}
    details = {name: [interval(mean_of(each)), each.mean(axis=1).tolist()] for name, each in tables.items()}
    yield Figure("calls_by_seed", tables["multiple"].mean(), None, "stated", True, details)


def _on_bfcl(data: Path, level: str, policy: Path | str | None) -> NDArray[np.float64]:
    """Return whether each request's calls were made rightly, and whether they were drafted rightly."""
    rows = []
    for case in task_of(data).listed(level, "exam"):
        plan = planner_for(list(case.tools.values()), policy).plan(case.request)
        rows.append([not case.calls if plan.questions else is_right(plan, case), is_right(plan, case)])
    return np.array(rows, float).T


def _on_spotify(data: Path, policy: Path | str | None) -> NDArray[np.float64]:
    """Return each request's node-F1 and link-F1."""
    document = read_set(data / "planning" / "spotify_openapi.json.gz")
    names = {
        each.entry["name"]: _endpoint(f"{each.method} {each.path}")
        for each in operations(document, "Spotify")
    }
    planner = planner_for(document, policy)
    rows = []
    for case in read_set(data / "planning" / "spotify_requests.json.gz"):
        made = Skeleton.of_plan(planner.plan(case["query"]))
        true = Skeleton.chain(list(map(_endpoint, case["solution"])))
        links = {(names[first], names[then]) for first, then in made.links}
        rows.append([f1({names[each] for each in made.tools}, set(true.tools)), f1(links, true.links)])
    return np.array(rows).T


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
    judged = list(_judged(_searched(data, _UNSEEN, "exam")))
    right = np.array([each for _, each in judged], float)

    def error(estimates: Sequence[float]) -> float:
        bins = np.array_split(np.argsort(estimates), 5)
        return 100 * float(
            np.mean([abs(np.array(estimates)[each].mean() - right[each].mean()) for each in bins])
        )

    raw = [np.exp(each.decoded.tools + each.decoded.values) for each, _ in judged]
    value = error([each.confidence() for each, _ in judged])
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


def ship(data: Path) -> None:
    """Train three seeds, ship the one that does best on the validation catalogues, and calibrate it."""
    task = task_of(data)
    most = {level: 80 for level in task.levels if level != "nestful"} | {"generated": 250}
    cases = [case for level, count in most.items() for case in task.listed(level, "validation")[:count]]
    best = max(runs(data), key=lambda run: _successes(task, load_call_policy(run), cases).count(True))
    shutil.copyfile(RunFolder(best).best("grpo"), SHIPPED)
    calibrate(data)


def calibrate(data: Path) -> None:
    """Fit the shipped policy's ranking and its confidence, on the validation catalogues."""
    searched = list(_searched(data, task_of(data).levels, "validation"))
    choices = []
    for reading, drafts, right in searched:
        calling = [at for at, each in enumerate(drafts) if each.draft.steps]
        if right[calling].any() and not right[calling].all():
            choices.append((np.array([merits(reading, drafts[at]) for at in calling], float), right[calling]))

    def ranking_loss(own: NDArray[np.float64]) -> float:
        scores = [(features @ own, right) for features, right in choices]
        lost = sum(np.logaddexp.reduce(each) - np.logaddexp.reduce(each[right]) for each, right in scores)
        return float(lost + own @ own / 2)

    fitted = weights()
    fitted["ranking"] = minimize(ranking_loss, np.zeros(choices[0][0].shape[1])).x.round(3).tolist()
    signed = np.array([np.multiply(each.evidence(), 2 * right - 1) for each, right in _judged(searched)])
    best = minimize(
        lambda own: np.logaddexp(0, -signed @ own).sum() + own @ own / 2, np.zeros(signed.shape[1])
    )
    fitted["confidence"] = best.x.round(3).tolist()
    CALIBRATION.write_text(json.dumps(fitted) + "\n")


def _searched(data: Path, levels: Sequence[str], split: Any) -> Iterator[Searched]:
    """Yield the shipped policy's drafts of each request, and whether each is right."""
    task = task_of(data)
    policy = load_call_policy(None)
    for case in (case for level in levels for case in task.listed(level, split)[:_MOST_OF_A_LEVEL]):
        drafts = decode(Builder(reading := task.reading(case)), policy)
        yield reading, drafts, np.array([verdict(case, reading, each.draft)["success"] for each in drafts])


def _judged(searched: Iterable[Searched]) -> Iterator[tuple[Chosen, bool]]:
    """Yield the chosen drafts that could run, and whether each is right."""
    for reading, drafts, right in searched:
        chosen = choose(reading, drafts)
        steps = chosen.draft.steps
        if steps and all(
            step.picks.get(each.key) for step in steps for each in step.tool.parameters if each.required
        ):
            yield chosen, bool(right[drafts.index(chosen.decoded)])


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
    parser = argparse.ArgumentParser(description=ship.__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    ship(parser.parse_args().data)
