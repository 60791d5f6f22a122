"""The trained policy beside expected improvement, and regret in SCMs that begin with observations."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.causal_runs import FOLDER, policy_runs
from benchmarks.figures import Figure, Measurement, interval
from proctor.apps.causal.bench.evaluate import examine
from proctor.apps.causal.training.loading import load_policy
from proctor.apps.causal.training.task import FAMILIES
from proctor.core.splits import sample_problems
from proctor.exam.bootstrap import contrast
from proctor.exam.evaluator import evaluate_task
from proctor.runs.atomic import write_atomically

LABORATORIES = 30
CAMPAIGNS = 2
EXPERIMENTS = 5


def policy(data: Path) -> Iterator[Figure]:
    """Three seeds' policies and expected improvement finish the same unseen campaigns, on the same model."""
    yield _over_improvement("policy_over_improvement", {run.name: run for run in policy_runs()})


def shipped_policy(data: Path) -> Iterator[Figure]:
    yield _over_improvement("shipped_over_improvement", {"shipped": "shipped"})


def _over_improvement(name: str, sources: Mapping[str, str | Path]) -> Figure:
    policies = {label: load_policy(source) for label, source in sources.items()}
    problems = sample_problems("exam", ["laboratory-end"], LABORATORIES)
    task = {"name": "causal", "surrogate": "shipped"}
    scores = evaluate_task(task, policies, problems, baselines=["improvement"], workers=1).scores
    ours = np.array([[row["tried_regret"] for row in scores[label]] for label in policies])
    theirs = np.array([[row["tried_regret"] for row in scores["improvement"]]])
    lead = contrast(theirs, ours).difference
    details = {"lead": interval(lead), "seeds": ours.mean(axis=1).tolist()}
    return Figure(name, ours.mean(), theirs.mean(), "clearly below it", (lead.low or 0) > 0, details)


def _regrets(family: str, data: Path) -> dict[str, list[float]]:
    """Return each method's regrets in one family. They are kept, so that a broken run goes on."""
    if not (path := FOLDER / "families" / f"{family}.json").exists():
        methods = ["improvement", "parent-scale"]
        sizes: dict[str, Any] = {"experiments": EXPERIMENTS, "marks": [], "networks": data / "causal"}
        exam = examine("shipped", [family], methods, CAMPAIGNS, 1, stages=(), **sizes)
        write_atomically(
            path, json.dumps({name: [row["regret"] for row in exam.scores[name]] for name in methods})
        )
    return dict(json.loads(path.read_bytes()))


def families(data: Path) -> Iterator[Figure]:
    found = [_regrets(family, data) for family in FAMILIES]
    ours, theirs = (np.array([own[name] for own in found]) for name in ("improvement", "parent-scale"))
    lead = contrast(theirs.reshape(1, -1), ours.reshape(1, -1)).difference
    details = {"lead": interval(lead), **dict(zip(FAMILIES, ours.mean(axis=1), strict=True))}
    met = (lead.low or 0) > 0
    yield Figure("regret_against_parent_scale", ours.mean(), theirs.mean(), "clearly below it", met, details)


MEASUREMENTS: dict[object, Measurement] = {
    ("policy_over_improvement",): policy,
    ("shipped_over_improvement",): shipped_policy,
    ("regret_against_parent_scale",): families,
}
