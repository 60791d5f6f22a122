"""The benchmark: campaigns in unseen random worlds, and in those of the literature."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from proctor.apps.causal.scm.literature import NETWORKS
from proctor.apps.causal.training.loading import load_policy
from proctor.apps.causal.training.task import FAMILIES
from proctor.core.errors import InputError, did_you_mean
from proctor.core.nets.device import threads
from proctor.core.parallel.pool import process_pool
from proctor.exam.evaluator import ExamSettings, evaluate
from proctor.exam.results import Exam
from proctor.pipeline.recipe import resolve
from proctor.runtime.task_and_policy import weights_of
from proctor.runtime.workers import Workers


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
    """`task` holds arguments of the task. A family's problems are the same whatever else is asked for."""
    offered = [name for name in FAMILIES if task.get("networks") or name not in NETWORKS]
    for name in families or ():
        if name not in offered:
            raise InputError(
                f"--family {name}: {'needs --networks' if name in NETWORKS else did_you_mean(name, offered)}"
            )
    policies = {stage: weights_of(load_policy(policy, stage)) for stage in stages}
    section = {
        "name": "causal",
        "surrogate": policy,
        "marks": list(range(task.get("experiments", 20))),
        **task,
    }
    task_and_policy = resolve({"task": section, "exam": {}}, {}, "causal bench", None).task_and_policy()
    settings = ExamSettings(episodes=problems, baselines=None if baselines is None else list(baselines))
    with threads(1), closing(Workers(task_and_policy, process_pool(workers), 2, 1)) as pool:
        parts = [
            evaluate(pool, policies, [name], settings.model_copy(update={"seed": FAMILIES.index(name)}))
            for name in dict.fromkeys(families or offered)
        ]
    scores = {player: [row for part in parts for row in part.scores[player]] for player in parts[0].scores}
    return Exam("causal", scores, [level for part in parts for level in part.levels], parts[0].success_name)
