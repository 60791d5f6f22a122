"""This module writes out the benchmark's problems, and evaluates policies on them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from proctor import InputError
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.policies import baselines
from proctor.apps.lp.policies.loading import trained, weight_files
from proctor.apps.lp.problems.levels import BENCHMARK, GRADES, LEVELS
from proctor.apps.lp.reports.text_json import edit_records
from proctor.apps.lp.task import RepairTask, follow
from proctor.extend import (
    Exam,
    ProblemRef,
    ScriptedPolicy,
    Split,
    did_you_mean,
    drafting,
    evaluate_task,
    progress,
    sample_problems,
)

FORMAT = 1


def problems_of(levels: Sequence[str], count: int, seed: int, split: Split = "exam") -> list[ProblemRef]:
    """Draw `count` problems of each level. A grade or a letter selects its levels, and the default is all."""
    groups = {grade: [name for name in BENCHMARK if name.endswith(grade)] for grade in GRADES}
    groups |= {
        name[0].lower(): [other for other in BENCHMARK if other[0] == name[0]] for name in BENCHMARK[:4]
    }
    groups |= {name.lower(): [name] for name in LEVELS}
    if unknown := [level for level in levels if level.lower() not in groups]:
        raise InputError(f"--level {unknown[0]}: {did_you_mean(unknown[0], [*GRADES, *LEVELS])}")
    names = dict.fromkeys(name for level in levels for name in groups[level.lower()]) or BENCHMARK
    return [ref for name in names for ref in sample_problems(split, [name], count, "benchmark", seed, name)]


def generate(problems: Sequence[ProblemRef], folder: Path) -> None:
    """Write each problem's broken and original model, and an index with the edits that undo its faults."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not empty; choose another --out")
    task = RepairTask()
    counts = dict.fromkeys(LEVELS, 0)
    with drafting(folder.resolve()) as draft, progress("problems", len(problems)) as advance:
        records = []
        for ref in problems:
            problem = ref.draw(task)
            name = f"{ref.level}/{counts[ref.level]:04}.mps"
            counts[ref.level] += 1
            broken = problem.session.model
            for part, model in (("broken", broken), ("original", problem.original)):
                (draft / part / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / part / name).write_text(mps_text(model), "utf-8")
            faults = [
                {"kind": fault.kind, "repair": edit_records(broken, broken.edited(fault.undo))}
                for fault in problem.faults
            ]
            paths = {"model": f"broken/{name}", "original": f"original/{name}"}
            records.append(
                {"format": FORMAT, "split": ref.split, "level": ref.level, **paths, "faults": faults}
            )
            advance(1, "")
        (draft / "problems.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        draft.replace(folder.resolve())


class BenchmarkTask(RepairTask):
    """The repair task, with the trained policies in these weight files ahead of the scripted baselines."""

    def __init__(self, files: dict[str, Path]) -> None:
        super().__init__()
        own = {name: repairer.strategy for name, repairer in trained(files).items()}
        self.strategies = own | baselines.STRATEGIES

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        return {name: partial(follow, strategy) for name, strategy in self.strategies.items() if strategy}


def evaluate_policies(policy: str, problems: Sequence[ProblemRef], workers: int) -> Exam:
    """Evaluate the shipped policies, or those of a run folder, beside the baselines."""
    task = {"name": BenchmarkTask, "files": weight_files(policy)}
    # Starting a process takes longer than a few problems do.
    exam = evaluate_task(task, {}, problems, workers=workers if len(problems) > 30 else 1, batch=10)
    return replace(exam, task="lp-repair")
