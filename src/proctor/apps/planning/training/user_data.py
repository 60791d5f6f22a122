"""This module reads a team's plans and feedback, and splits them for training, validation and evaluation."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from proctor import InputError
from proctor.apps.planning.language.clauses import clauses
from proctor.apps.planning.plans.feedback import read_feedback
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.plan_builder import MAX_STEPS
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.training.env import Request
from proctor.extend import Split, did_you_mean, digest, split_of
from proctor.extend.plans import Plan, flaws_of, read_plans, refuse_any

Splits = Mapping[Split, list[Request]]
Answers = dict[str, Skeleton | None]
"""This maps each request to its reference plan, if it has one."""
_APPROVED = 8


def from_files(
    tools: Mapping[str, Tool], plans: Path | None, feedback: Path | None, *, judged: bool
) -> tuple[Answers, Answers]:
    """Return the reference plans in `plans`, and those in `feedback`: corrections and well-rated plans."""
    given = {} if plans is None else _answers(read_plans(plans), tools, plans)
    if not judged and (bare := next((said for said, skeleton in given.items() if skeleton is None), None)):
        raise InputError(
            f"{plans}: the request {bare!r:.60} has no tasks; give them, or a task.check to judge by"
        )
    if feedback is None:
        return given, {}
    entries = read_feedback(feedback)
    liked = [each.plan for each in entries if each.rating is not None and each.rating >= _APPROVED]
    return given, _answers(
        [*liked, *(each.correction for each in entries if each.correction)], tools, feedback
    )


def split_requests(
    catalogue: str, given: Mapping[str, Skeleton | None], corrected: Answers | None = None
) -> Splits:
    """Split requests by a hash of their words. Corrections all go to training if there are other plans."""
    splits: dict[Split, list[Request]] = {"train": [], "validation": [], "exam": []}
    everything = {**given, **(corrected or {})}
    if len(everything) < len(splits):
        raise InputError(f"training needs at least 3 different requests, and there are {len(everything)}")
    taught = {said.lower() for said in corrected or ()} if given else set()
    for said, skeleton in sorted(everything.items(), key=lambda pair: digest(pair[0])):
        split = "train" if said.lower() in taught else split_of(said.lower())
        splits[split].append(Request(said, catalogue, skeleton))
    if empty := next((split for split, own in splits.items() if not own), None):
        raise InputError(
            f"none of the {len(everything)} different requests falls in the {empty} split, as each is placed "
            "by the hash of its words; give more, about 30 in all"
        )
    return splits


def _answers(plans: Iterable[Plan], tools: Mapping[str, Tool], source: Path) -> Answers:
    """Map requests to plans. Of several for one request, the highest `score` counts, or else the last."""
    found: Answers = {}
    for number, plan in sorted(enumerate(plans, start=1), key=lambda pair: _score(pair[1])):
        where = f"{source}, plan {number}"
        said = " ".join(plan.request.split())
        refuse_any(flaws_of(plan), where)
        try:
            clauses(said)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if unknown := next((task for task in plan.leaves if task.tool not in tools), None):
            hint = did_you_mean(unknown.tool, tools)[:200] if unknown.tool else "give it one"
            raise InputError(f"{where}: task '{unknown.id}' has no tool of the catalogue; {hint}")
        if len(plan.leaves) > MAX_STEPS:
            raise InputError(f"{where}: has {len(plan.leaves)} tasks, and the policy makes up to {MAX_STEPS}")
        found[said] = Skeleton.of_plan(plan) if plan.tasks else found.get(said)
    return found


def _score(plan: Plan) -> float:
    try:
        return float((plan.model_extra or {}).get("score", -math.inf))
    except (TypeError, ValueError):
        return -math.inf
