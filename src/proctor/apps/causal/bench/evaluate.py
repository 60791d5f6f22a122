"""The benchmark runs campaigns in unseen random SCMs, and in those of the literature."""

from collections.abc import Sequence
from typing import Any

from proctor import InputError
from proctor.apps.causal.scm.literature import NETWORKS
from proctor.apps.causal.training.loading import load_policy
from proctor.apps.causal.training.task import FAMILIES
from proctor.extend import Exam, did_you_mean, evaluate_task, sample_problems


def examine(
    policy: str,
    families: Sequence[str] | None,
    baselines: Sequence[str] | None,
    problems: int,
    workers: int,
    *,
    stages: Sequence[str] = ("grpo", "cloning"),
    **task: Any,
) -> Exam:
    """Evaluate on a task with these arguments. A family's problems do not depend on the other families."""
    offered = [name for name in FAMILIES if task.get("networks") or name not in NETWORKS]
    for name in families or ():
        if name not in offered:
            raise InputError(
                f"--family {name}: {'needs --networks' if name in NETWORKS else did_you_mean(name, offered)}"
            )
    policies = {stage: load_policy(policy, stage) for stage in stages}
    marks = list(range(task.get("experiments", 20)))
    section = {"name": "causal", "surrogate": policy, "marks": marks, **task}
    refs = [
        ref
        for name in dict.fromkeys(families or offered)
        for ref in sample_problems("exam", [name], problems, FAMILIES.index(name))
    ]
    return evaluate_task(section, policies, refs, baselines=baselines, workers=workers, batch=2)
