"""Regret after a campaign of experiments, beside the baselines'."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.causal_runs import FOLDER, full_runs
from benchmarks.figures import Figure, Measurement, in_parallel, interval
from benchmarks.runs import SEEDS
from proctor.apps.causal.bench import results
from proctor.apps.causal.bench.evaluate import examine
from proctor.apps.causal.scm.literature import CLASSICS
from proctor.apps.causal.training.task import FAMILIES
from proctor.exam.bootstrap import Scores, contrast, holm, mean_of
from proctor.exam.results import Exam
from proctor.exam.statistics import paired_difference
from proctor.runs.atomic import write_atomically

PROBLEMS, SLOW_PROBLEMS = 30, 15
BASELINES: Mapping[str, dict[str, Any]] = {
    "parent-scale": {"baselines": ["parent-scale"], "problems": PROBLEMS},
    "slow": {"baselines": ["dag-greedy", "botorch", "botorch-set"], "problems": SLOW_PROBLEMS},
    "rich": {
        "baselines": ["parent-scale"],
        "problems": 6,
        "observations": 1000,
        "experiments": 200,
        "marks": [],
    },
}
Sheets = Mapping[str, list[dict[str, float]]]


def sat(job: tuple[str, str, Path, Mapping[str, Any]]) -> Sheets:
    """Each policy's scores in one family. They are kept, so that a broken run goes on where it was."""
    name, family, data, options = job
    if not (path := FOLDER / "exams" / f"{name}-{family}.json").exists():
        given: dict[str, Any] = {"policy": "shipped", "stages": (), "networks": data / "causal", **options}
        write_atomically(path, json.dumps(examine(families=[family], workers=1, **given).scores))
    sheets: Sheets = json.loads(path.read_bytes())
    return sheets


def trained_groups(runs: list[Path]) -> dict[str, dict[str, Any]]:
    """The rules that need a surrogate are evaluated with the first seed's."""
    own = {"stages": ("grpo", "cloning"), "problems": PROBLEMS}
    return {
        run.name: own | {"policy": str(run), "baselines": ["improvement", "random"] * (run.name == "seed-0")}
        for run in runs
    }


@cache
def _sheets(data: Path) -> dict[tuple[str, str], Sheets]:
    groups = {**BASELINES, **trained_groups(full_runs())}
    jobs = [(name, family, data, options) for name, options in groups.items() for family in FAMILIES]
    return dict(zip([job[:2] for job in jobs], in_parallel(sat, jobs), strict=True))


def _regrets(data: Path, policy_name: str, families: list[str], count: int = PROBLEMS) -> Scores:
    """[seeds, problems]."""
    groups = {"grpo": [f"seed-{seed}" for seed in SEEDS], "cloning": [f"seed-{seed}" for seed in SEEDS]}
    groups |= {
        "improvement": ["seed-0"],
        "random": ["seed-0"],
        "rich": ["rich"],
        "parent-scale": ["parent-scale"],
    }
    name, sheets = "parent-scale" if policy_name == "rich" else policy_name, _sheets(data)
    return np.array(
        [
            [row["regret"] for family in families for row in sheets[group, family][name][:count]]
            for group in groups.get(policy_name, ["slow"])
        ]
    )


def _against(
    data: Path, baseline: str, families: list[str]
) -> tuple[float, float, list[float | None], float]:
    """Return our regret, the baseline's, our paired lead and its p-value, on the shared problems."""
    theirs = _regrets(data, baseline, families)
    ours = _regrets(data, "grpo", families, theirs.shape[1] // len(families))
    lead = contrast(theirs, ours, same_seeds=len(theirs) == len(ours))
    return float(ours.mean()), float(theirs.mean()), interval(lead.difference), lead.p


def by_family(data: Path) -> Iterator[Figure]:
    found = [_against(data, "parent-scale", [family]) for family in FAMILIES]
    for family, (ours, theirs, lead, _), p in zip(
        FAMILIES, found, holm([each[3] for each in found]), strict=True
    ):
        others = ("cloning", "improvement", "random", "dag-greedy", "botorch", "botorch-set", "rich")
        details = {"interval": interval(mean_of(_regrets(data, "grpo", [family]))), "lead": lead, "holm_p": p}
        details |= {policy_name: _regrets(data, policy_name, [family]).mean() for policy_name in others}
        yield Figure(f"regret_{family}", ours, theirs, "≤ PARENT_SCALE's", ours <= theirs, details)
    _draw(data)


def overall(data: Path) -> Iterator[Figure]:
    every = list(FAMILIES)
    large = [family for family in FAMILIES if family not in CLASSICS and not family.endswith("-5")]
    botorch = min(
        ("botorch", "botorch-set"), key=lambda policy_name: _regrets(data, policy_name, large).mean()
    )
    for name, baseline, families in (
        ("regret_against_botorch", botorch, large),
        ("sample_efficiency", "rich", every),
        ("grpo_over_cloning", "cloning", every),
        ("regret_against_dag", "dag-greedy", every),
        ("regret_against_random", "random", every),
        ("regret_against_improvement", "improvement", every),
    ):
        ours, theirs, lead, p = _against(data, baseline, families)
        details: dict[str, Any] = {"lead": lead, "p": p}
        if baseline == "cloning":
            pairs = zip(_regrets(data, baseline, families), _regrets(data, "grpo", families), strict=True)
            details["by_seed"] = [interval(paired_difference(*pair)) for pair in pairs]
        if baseline == "rich":
            yield Figure(name, ours, theirs, "≤ PARENT_SCALE's with 1,000 + 200", ours <= theirs, details)
        else:
            yield Figure(name, ours, theirs, f"clearly below {baseline}", (lead[1] or 0) > 0, details)


def _draw(data: Path) -> None:
    """The first seed's curves, on the problems that every policy ran."""
    scores: dict[str, list[dict[str, float]]] = {}
    for group in ("seed-0", "parent-scale", "slow"):
        for family in FAMILIES:
            for policy_name, rows in _sheets(data)[group, family].items():
                scores.setdefault(policy_name, []).extend(rows[:SLOW_PROBLEMS])
    levels = [family for family in FAMILIES for _ in range(SLOW_PROBLEMS)]
    write_atomically(FOLDER / "regret.png", results.curves(Exam("causal", scores, levels)))


MEASUREMENTS: dict[object, Measurement] = {
    tuple(f"regret_{family}" for family in FAMILIES): by_family,
    (
        *("sample_efficiency", "grpo_over_cloning"),
        *(f"regret_against_{baseline}" for baseline in ("botorch", "dag", "random", "improvement")),
    ): overall,
}
