"""The one evaluator: it runs trained policies and a task's baselines on the same unseen problems."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from proctor.core.episode import Episode
from proctor.core.errors import InputError, did_you_mean
from proctor.core.nets.device import threads
from proctor.core.parallel.pool import process_pool
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.rollouts.guard import draw
from proctor.core.rollouts.scripted import baselines_of
from proctor.core.settings import Settings
from proctor.core.splits import ProblemRef, digest, drop_repeats, sample_problems
from proctor.exam.results import Exam
from proctor.runs.profile import span
from proctor.runs.ui.terminal import progress
from proctor.runtime.task_and_policy import (
    TaskAndPolicy,
    Weights,
    WorkerSpec,
    restore_arrays,
    weights_as_arrays,
)
from proctor.runtime.task_registry import find_task
from proctor.runtime.workers import Workers


class ExamSettings(Settings):
    episodes: PositiveInt = 500
    """How many unseen problems to draw. Each policy gets one episode of each distinct one. With `env`, the
    default is 100."""
    seed: NonNegativeInt = 0
    """The seed of the problems. It is apart from the run's, so that runs of different seeds get the same
    exam."""
    baselines: list[str] | None = None
    """Which of the task's baselines to evaluate. By default all of them are."""
    max_episode_steps: PositiveInt | None = None
    """An episode is cut off after this many steps. With `env` the default is 10,000, and a task
    has its `max_turns`."""


def exam_problems(workers: Workers, levels: Sequence[str], settings: ExamSettings) -> Sequence[ProblemRef]:
    """Draw the exam's problems, each once. One that came twice would make the intervals too narrow."""
    task = workers.task_and_policy.task
    problems = drop_repeats(task, sample_problems("exam", levels, settings.episodes, settings.seed))
    if _identities(workers.task_and_policy, problems[:1]) == [None]:
        return problems
    firsts: dict[object, ProblemRef] = {}
    for ref, identity in zip(problems, workers.map(_identities, problems), strict=True):
        firsts.setdefault(ref if identity is None else identity, ref)
    return list(firsts.values())


@span("exam")
def evaluate(
    workers: Workers,
    policies: Mapping[str, Weights],
    problems: Sequence[ProblemRef],
    baselines: Sequence[str] | None,
) -> Exam:
    """Run each policy and each baseline once on each problem. Trained policies take their likeliest
    actions."""
    task = workers.task_and_policy.task
    offered = list(baselines_of(task, workers.task_and_policy.actions))
    baselines = offered if baselines is None else baselines
    if unknown := [name for name in baselines if name not in offered]:
        raise InputError(
            f"exam.baselines: the task has no '{unknown[0]}'; {did_you_mean(unknown[0], offered)}"
        )
    if clash := policies.keys() & baselines:
        raise InputError(f"a baseline cannot be called '{clash.pop()}', which names a trained policy")
    results = []
    with progress("exam", len(problems)) as advance:
        for episodes in workers.map(partial(_run_all, policies, baselines), problems):
            results.append(episodes)
            advance(1, "")
    judged = any(episode.success is not None for episodes in results for episode in episodes.values())
    scores = {name: [episodes[name].scores(judged=judged) for episodes in results] for name in results[0]}
    return Exam(workers.task_and_policy.spec.name, scores, [ref.level for ref in problems], task.success_name)


def evaluate_task(
    task: Mapping[str, Any],
    policies: Mapping[str, nn.Module],
    problems: Sequence[ProblemRef],
    *,
    baselines: Sequence[str] | None = None,
    workers: int = 1,
    batch: int = 16,
) -> Exam:
    """Evaluate policies outside a run, as an application's benchmark does. `task` is as in a recipe."""
    arguments = {key: value for key, value in task.items() if key != "name"}
    task_and_policy = TaskAndPolicy(WorkerSpec(find_task(task["name"], arguments, None, "the task"), seed=0))
    weights = {name: weights_as_arrays(policy) for name, policy in policies.items()}
    with threads(1), closing(Workers(task_and_policy, process_pool(workers), batch, threads=1)) as pool:
        return evaluate(pool, weights, problems, baselines)


def _identities(task_and_policy: TaskAndPolicy, batch: Sequence[ProblemRef]) -> list[int | None]:
    task = task_and_policy.task
    identities = (task.identity(draw(task, ref)) for ref in batch)
    return [None if identity is None else digest(identity) for identity in identities]


def _run_all(
    policies: Mapping[str, Weights],
    baselines: Sequence[str],
    task_and_policy: TaskAndPolicy,
    batch: Sequence[ProblemRef],
) -> list[dict[str, Episode]]:
    task = task_and_policy.task
    problems = [draw(task, ref) for ref in batch]
    groups = {}
    for name, weights in policies.items():
        restore_arrays(task_and_policy.policy, weights)
        groups[name] = collect_rollouts(task, task_and_policy.policy, batch, problems, keep_turns=False)
    scripted = baselines_of(task, task_and_policy.actions)
    for name in baselines:
        groups[name] = collect_rollouts(task, scripted[name], batch, problems, keep_turns=False)
    return [{name: own[index].episodes[0] for name, own in groups.items()} for index in range(len(batch))]
