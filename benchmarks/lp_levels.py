"""LP repair on generated problems: the benchmark's table, and what reinforcement learning adds to cloning."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

import proctor
from benchmarks.figures import Figure, in_parallel, interval
from benchmarks.lp_real import calibration_error
from proctor.apps.lp.bench.evaluate import evaluate_policies, problems_of
from proctor.apps.lp.bench.results import MEASURES, by_grade
from proctor.apps.lp.policies.loading import find_repairer, load_policy
from proctor.apps.lp.task import RepairTask
from proctor.core.splits import ProblemRef, sample_problems
from proctor.exam.bootstrap import contrast
from proctor.exam.evaluator import evaluate_task
from proctor.exam.results import Exam
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Journal
from proctor.runs.metrics import read_metrics

PROBLEMS = problems_of((), 200, 0)
RUNS = [Path("runs", "benchmark", f"lp-repair-full-{seed}") for seed in (0, 1, 2)]
"""Kept, since each takes a quarter of an hour."""
# For each grade: RR@5, TR@5, and the lead over cloning in TR@5.
TARGETS = {
    "easy": (0.95, 0.92, 0.03),
    "medium": (0.95, 0.85, 0.1),
    "hard": (0.85, 0.75, 0.15),
    "expert": (0.7, 0.5, 0.2),
}
STAGES = ("grpo", "cloning")


def table(data: Path) -> Iterator[Figure]:
    yield from table_figures(evaluate_policies("shipped", PROBLEMS, os.cpu_count() or 1))


def table_figures(exam: Exam) -> Iterator[Figure]:
    for grade, part in by_grade(exam).items():
        for name, measure, aim in zip(("rr", "tr"), ("optimal", "success"), TARGETS[grade], strict=False):
            yield _figure(f"{name}_{grade}", part, measure, aim)
    yield _figure("diagnosis_f1", exam, "diagnosis_f1", 0.7)
    yield _figure("diagnosis_accuracy", exam, "conflict_named", 0.7)
    yield _figure("objective_kept", exam, "objective_kept", 0)


def leads(data: Path) -> Iterator[Figure]:
    in_parallel(_train, range(len(RUNS)))
    policies = {
        f"{stage}-{run.name}": load_policy(RunFolder(run).best(stage)) for stage in STAGES for run in RUNS
    }
    exam = evaluate_task({"name": "lp-repair"}, policies, PROBLEMS, baselines=[], workers=os.cpu_count() or 1)
    recovered = np.array([[row["success"] for row in exam.scores[name]] for name in policies], float)
    trained, cloned = recovered.reshape(len(STAGES), len(RUNS), -1)
    for grade, (_, _, aim) in TARGETS.items():
        own = [ref.level.endswith(grade) for ref in PROBLEMS]
        lead = contrast(trained[:, own], cloned[:, own], same_seeds=True).difference
        details = {
            "lead": interval(lead),
            "grpo": trained[:, own].mean(axis=1).tolist(),
            "cloning": cloned[:, own].mean(axis=1).tolist(),
        }
        met = lead.mean >= aim and (lead.low or 0) > 0
        yield Figure(f"lead_{grade}", lead.mean, 0, f"at least {aim}, and clear of zero", met, details)
    steps = [[row for row in read_metrics(run) if "group_variance" in row.values][:100] for run in RUNS]
    spreads = [fmean(row.values["group_variance"] for row in own) for own in steps]
    gates = [[str(each) for span in Journal.read(run).curriculum for each in span.results] for run in RUNS]
    details = {"by_seed": spreads, "gates": gates}
    yield Figure("group_variance", min(spreads), None, "above 0.5", min(spreads) > 0.5, details)


def calibration(data: Path) -> Iterator[Figure]:
    """On problems of the validation split, but not those to which the scaling was fitted."""
    problems = sample_problems(
        "validation", ["easy", "medium", "hard", "expert", "family"], 1000, "calibration"
    )
    batches = [problems[start : start + 50] for start in range(0, len(problems), 50)]
    error = calibration_error([pair for batch in in_parallel(_forecasts, batches) for pair in batch])
    yield Figure("calibration_error", error, None, "at most 0.05", error <= 0.05)


def _forecasts(batch: Sequence[ProblemRef]) -> list[tuple[float, bool]]:
    task, rank = RepairTask(), find_repairer("shipped").rank
    problems = (ref.draw(task) for ref in batch)
    return [
        (chance or 0.0, line in each.lines) for each in problems for line, chance in rank(each.session)[:3]
    ]


def _train(seed: int) -> None:
    overrides = {"seed": seed, "stages.suspects": False, "exam": False}
    proctor.train("lp-repair-full", RUNS[seed], overrides=overrides, resume=RUNS[seed].exists(), device="cpu")


def _figure(name: str, exam: Exam, measure: str, aim: float) -> Figure:
    ours, theirs = (exam.results[player][measure].mean for player in (exam.candidate, "heuristic"))
    details = {player: interval(row[measure]) for player, row in exam.results.items()}
    target = f"{MEASURES[measure]} of at least {aim}" if aim else "for information"
    return Figure(name, ours, theirs, target, ours >= aim, details)
