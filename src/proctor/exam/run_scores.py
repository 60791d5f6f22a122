"""Run folders as the rows of a comparison. Runs whose recipes differ only by seed make one row."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from proctor.core.errors import InputError, did_you_mean
from proctor.exam.bootstrap import Scores
from proctor.exam.results import FORMAT, Exam
from proctor.runs.folder import RunFolder
from proctor.runs.formats import check_format
from proctor.runs.recipes import differences

_SET_THE_PROBLEMS = ("task", "env", "levels", "exam.seed", "exam.max_episode_steps")
_OF_ONE_RUN = ("cloning", "start", "untrained")
_LEAVE_THE_POLICY = ("seed", "imports", "exam")


@dataclass(frozen=True)
class RunScores:
    path: Path
    recipe: Mapping[str, Any]
    exam: Exam


@dataclass(frozen=True)
class Variant:
    """The scores of one recipe over its seeds, or of a baseline, which has no `runs`."""

    name: str
    scores: Scores
    runs: Sequence[Path] = ()
    seeds: Sequence[int] = ()


def read_runs(paths: Sequence[Path]) -> list[RunScores]:
    """Read the exams of runs. Each path is a run, or a folder with runs up to two levels below."""
    found = []
    for path in paths:
        below = sorted(each.parent for pattern in ("*", "*/*") for each in path.glob(f"{pattern}/run.json"))
        found += [path] if RunFolder(path).started or not below else below
    return [_read_run(path) for path in {path.resolve(): path for path in found}.values()]


def variants_of(runs_read: Sequence[RunScores]) -> dict[str, list[RunScores]]:
    groups: list[list[RunScores]] = []
    for run_scores in runs_read:
        own = next(
            (group for group in groups if not _differing(group[0], run_scores, but=_LEAVE_THE_POLICY)), None
        )
        if own is None:
            groups.append([run_scores])
        elif twin := next((each for each in own if each.recipe["seed"] == run_scores.recipe["seed"]), None):
            raise InputError(
                f"{twin.path} and {run_scores.path} have the same recipe and seed; leave one out"
            )
        else:
            own.append(run_scores)
    names = [_name([each.path.resolve() for each in group]) or group[0].exam.candidate for group in groups]
    return {
        f"{name} ({group[0].path})" if names.count(name) > 1 else name: group
        for name, group in zip(names, groups, strict=True)
    }


def variants_and_baselines(variants: Mapping[str, Sequence[RunScores]], measure: str) -> Iterator[Variant]:
    """Yield the variants, and then their baselines, on the problems that all of them share."""
    runs_read = [each for group in variants.values() for each in group]
    first = runs_read[0]
    count = min(len(each.exam.levels) for each in runs_read)
    for other in runs_read[1:]:
        shared = (*_SET_THE_PROBLEMS, *(("rewards",) if measure == "reward" else ()))
        if keys := [key for key in _differing(first, other) if _is_under(key, shared)]:
            raise InputError(f"{first.path} and {other.path} had different exams: they differ in {keys[0]}")

    def scores(group: Sequence[RunScores], policy: str | None) -> Scores:
        tables = [each.exam.scores.get(policy or each.exam.candidate, [{}] * count)[:count] for each in group]
        return np.array([[row.get(measure, np.nan) for row in scored] for scored in tables], np.float64)

    for name, unsorted in variants.items():
        group = sorted(unsorted, key=lambda each: each.recipe["seed"])
        if np.isnan(table := scores(group, None)).any():
            hint = did_you_mean(measure, set(group[0].exam.measures) - {measure})
            raise InputError(f"{group[0].path}: '{measure}' was not measured on every problem; {hint}")
        yield Variant(name, table, [each.path for each in group], [each.recipe["seed"] for each in group])
    for policy in dict.fromkeys(policy for each in runs_read for policy in list(each.exam.scores)[1:]):
        found = {name: scores(group, policy) for name, group in variants.items()}
        found = {name: table for name, table in found.items() if not np.isnan(table).any()}
        # A clone, or a run's starting weights, is a baseline of that run alone.
        is_shared = len(found) == len(variants) and len({each[0].tobytes() for each in found.values()}) == 1
        if policy in _OF_ONE_RUN and not is_shared:
            found = {f"{policy} of {name}": table for name, table in found.items()}
        elif found:
            label = f"{policy} (baseline)" if policy in variants else policy
            found = {label: min(found.values(), key=lambda each: (-len(each), each.sum()))}
        for name, table in found.items():
            yield Variant(name, table[:1] if (table == table[0]).all() else table)


def _read_run(path: Path) -> RunScores:
    recipe = RunFolder(path).recipe()
    file = path / "exam.json"
    if not file.exists():
        raise InputError(f"{path}: has no exam yet; run `proctor exam {path}`, or resume it")
    try:
        record = json.loads(file.read_bytes())
        found = record["format"]
        exam = Exam(record["task"], record["scores"], record["levels"], record["success_name"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file}: damaged ({error})") from None
    check_format(file, found, FORMAT)
    return RunScores(path, {"exam": {"seed": 0}} | recipe, exam)


def _differing(one: RunScores, other: RunScores, but: Sequence[str] = ()) -> list[str]:
    return [key for key in differences(one.recipe, other.recipe) if not _is_under(key, but)]


def _is_under(key: str, sections: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def _name(paths: Sequence[Path]) -> str:
    """Return what the folders' names share, less a seed's number: `dapo` for dapo-0 and dapo-1, or
    dapo/seed-0.
    """
    shared = os.path.commonprefix([path.name for path in paths])  # noqa: RUF071 - names, not paths
    if len(paths) > 1 or shared.startswith("seed"):
        shared = re.sub(r"(?i)([-_. ]*seed|[-_. ]s)?[-_. =]*\d*$", "", shared)
    return shared or (paths[0].parent.name if len({path.parent for path in paths}) == 1 else "")
