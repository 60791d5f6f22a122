"""The benchmark: four types of fault at three grades, and an expert level, on unseen base models."""

import json
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from proctor import InputError
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.policies import baselines
from proctor.apps.lp.policies.loading import trained, weight_files
from proctor.apps.lp.problems.levels import BENCHMARK, GRADES, LEVELS
from proctor.apps.lp.reports.text_json import edit_records
from proctor.apps.lp.task import RepairTask, follow
from proctor.core.parallel.pool import serve_parent
from proctor.core.rollouts.collect import collect_rollouts
from proctor.extend import Exam, ProblemRef, Split, did_you_mean, drafting, progress, sample_problems

FORMAT = 1
_BATCH = 10


def problems_of(levels: Sequence[str], count: int, seed: int, split: Split = "exam") -> list[ProblemRef]:
    """`count` of each level. A grade or a type's letter stands for its levels, and none for all."""
    groups = {grade: [name for name in BENCHMARK if name.endswith(grade)] for grade in GRADES}
    groups |= {
        name[0].lower(): [other for other in BENCHMARK if other[0] == name[0]] for name in BENCHMARK[:4]
    }
    groups |= {name.lower(): [name] for name in LEVELS}
    if unknown := [level for level in levels if level.lower() not in groups]:
        raise InputError(f"--level {unknown[0]}: {did_you_mean(unknown[0], [*GRADES, *LEVELS])}")
    names = dict.fromkeys(name for level in levels for name in groups[level.lower()]) or BENCHMARK
    return [
        ticket for name in names for ticket in sample_problems(split, [name], count, "benchmark", seed, name)
    ]


def generate(problems: Sequence[ProblemRef], folder: Path) -> None:
    """Write each problem's broken and original model, and an index with the edits that undo its faults."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not empty; choose another --out")
    task = RepairTask()
    counts = dict.fromkeys(LEVELS, 0)
    with drafting(folder.resolve()) as draft, progress("problems", len(problems)) as advance:
        records = []
        for ticket in problems:
            problem = ticket.draw(task)
            name = f"{ticket.level}/{counts[ticket.level]:04}.mps"
            counts[ticket.level] += 1
            broken = problem.bench.model
            for part, model in (("broken", broken), ("original", problem.original)):
                (draft / part / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / part / name).write_text(mps_text(model), "utf-8")
            faults = [
                {"kind": fault.kind, "repair": edit_records(broken, broken.edited(fault.undo))}
                for fault in problem.faults
            ]
            paths = {"model": f"broken/{name}", "original": f"original/{name}"}
            records.append(
                {"format": FORMAT, "split": ticket.split, "level": ticket.level, **paths, "faults": faults}
            )
            advance(1, "")
        (draft / "problems.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        draft.replace(folder.resolve())


def examine(policy: str, problems: Sequence[ProblemRef], workers: int) -> Exam:
    """`policy` is 'shipped' or a run folder."""
    batches = [problems[start : start + _BATCH] for start in range(0, len(problems), _BATCH)]
    files = weight_files(policy)
    scores: dict[str, list[dict[str, float]]] = {name: [] for name in _players(files)}
    with progress("bench", len(problems)) as advance:
        for batch, sheet in zip(batches, _mapped(partial(_answer, files), batches, workers), strict=True):
            for name, rows in sheet.items():
                scores[name] += rows
            advance(len(batch), "")
    return Exam("lp-repair", scores, [ticket.level for ticket in problems], RepairTask.success_name)


def _mapped(job: Any, batches: Sequence[Sequence[ProblemRef]], workers: int) -> Iterator[Any]:
    if workers == 1 or len(batches) < 4:
        yield from map(job, batches)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start)
    try:
        yield from pool.map(job, batches)
    finally:
        pool.shutdown(cancel_futures=True)


def _start() -> None:
    serve_parent()
    torch.set_num_threads(1)


def _answer(files: Mapping[str, Path], batch: Sequence[ProblemRef]) -> dict[str, list[dict[str, float]]]:
    task = RepairTask()
    problems = [ticket.draw(task) for ticket in batch]
    played = {
        name: collect_rollouts(task, partial(follow, strategy), batch, problems)
        for name, strategy in _players(files).items()
    }
    return {
        name: [group.episodes[0].scores(judged=True) for group in groups] for name, groups in played.items()
    }


def _players(files: Mapping[str, Path]) -> dict[str, baselines.Strategy]:
    """What `lp repair` would use, then its parts, then the scripted baselines."""
    own = {name: repairer.strategy for name, repairer in trained(files).items()}
    return {name: strategy for name, strategy in (own | baselines.STRATEGIES).items() if strategy}
