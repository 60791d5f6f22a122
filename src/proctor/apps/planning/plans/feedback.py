"""This module stores ratings, corrections and run outcomes of plans, in an append-only file of JSON lines."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, Field, field_validator

from proctor import InputError
from proctor.apps.planning.plans.measures import f1
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.extend import parse_json, read_text, validate
from proctor.extend.plans import IGNORED_KEY, Plan, RunReport, flaws_of, refuse_any

FORMAT = 1
_OPENING = b'{"feedback": '
_MAX_BYTES = 10**9


class Feedback(BaseModel, frozen=True, allow_inf_nan=False):
    """`rating` is from 0 to 10, and `done` is the share of a run's tasks that gave a result."""

    feedback: int = Field(default=FORMAT, le=FORMAT)
    plan: Plan
    correction: Plan | None = None
    rating: float | None = Field(default=None, ge=0, le=10)
    done: float | None = Field(default=None, ge=0, le=1)

    @field_validator("plan", "correction")
    @classmethod
    def _sound(cls, plan: Plan | None) -> Plan | None:
        flaws = [] if plan is None else flaws_of(plan)
        refuse_any([flaw for flaw in flaws if flaw.kind != IGNORED_KEY], "is unsound")
        return plan

    @property
    def quality(self) -> float:
        """Return a score from 0 to 10: the rating, else closeness to the correction, else how much ran."""
        if self.rating is not None or self.correction is None:
            return 10 * (self.done or 0) if self.rating is None else self.rating
        made = Skeleton.of_plan(self.plan)
        meant = Skeleton.of_plan(self.correction)
        tools = f1(set(made.tools), set(meant.tools))
        return 5 * (tools + f1(made.links, meant.links, tools))


def feedback_on(plan: Plan, correction: Plan | None = None, **verdict: float | None) -> Feedback:
    if correction is None and all(each is None for each in verdict.values()):
        raise InputError("feedback needs a rating or a corrected plan")
    if correction is not None and not correction.request:
        correction = correction.model_copy(update={"request": plan.request})
    return validate(Feedback, {"plan": plan, "correction": correction, **verdict}, "the feedback")


def outcome_of(plan: Plan, report: RunReport) -> Feedback:
    unneeded = sum(each.status == "unneeded" for each in report.tasks.values())
    return feedback_on(plan, done=(len(report.results) + unneeded) / max(1, len(report.tasks)))


def append(path: Path, entry: Feedback) -> None:
    plans = {"plan": entry.plan.record(), "correction": entry.correction and entry.correction.record()}
    record: dict[str, Any] = {"feedback": FORMAT, "rating": entry.rating, "done": entry.done, **plans}
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), path.open("a+b") as file:
        file.seek(0)
        if not _OPENING.startswith(start := file.read(len(_OPENING))):
            raise InputError(f"{path}: is not a file of feedback; choose another name")
        file.seek(-len(start[:1]), os.SEEK_END)
        # A line that a crash cut short is left on its own.
        file.write(b"\n" * (file.read(1) not in b"\n") + json.dumps(record).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def read_feedback(path: Path) -> list[Feedback]:
    entries = []
    for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), start=1):
        try:
            record = parse_json(line, f"{path}, line {number}") if line.strip() else None
        except InputError:
            if not _OPENING.startswith(line[: len(_OPENING)].encode()):
                raise
            warnings.warn(f"{path}, line {number}: is cut short or damaged, and is passed over", stacklevel=2)
        else:
            entries += [] if record is None else [validate(Feedback, record, f"{path}, line {number}")]
    return entries
