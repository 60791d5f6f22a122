"""Setting the trained policies and the task's baselines the same unseen problems."""

from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import NonNegativeInt, PositiveInt

from proctor.core.episode import Episode
from proctor.core.errors import InputError, did_you_mean
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.rollouts.guard import draw
from proctor.core.rollouts.scripted import baselines_of
from proctor.core.settings import Settings
from proctor.core.splits import ProblemRef, digest, drop_repeats, sample_problems
from proctor.exam.results import Exam
from proctor.runs.profile import span
from proctor.runs.ui.terminal import progress
from proctor.runtime.task_and_policy import TaskAndPolicy, Weights, set_weights
from proctor.runtime.workers import Workers


class ExamSettings(Settings):
    episodes: PositiveInt = 500
    """Unseen problems to draw. Each player gets one episode of each distinct one."""
    seed: NonNegativeInt = 0
    """Apart from the run's seed, so that runs of different seeds sit the same exam."""
    baselines: list[str] | None = None
    """Those of the task's baselines that sit it; all of them if left out."""


@span("exam")
def evaluate(
    workers: Workers, policies: Mapping[str, Weights], levels: Sequence[str], settings: ExamSettings
) -> Exam:
    """The exam of the first policy. Policies take their likeliest actions."""
    task = workers.task_and_policy.task
    offered = list(baselines_of(task, workers.task_and_policy.actions))
    baselines = offered if settings.baselines is None else settings.baselines
    if unknown := [name for name in baselines if name not in offered]:
        raise InputError(
            f"exam.baselines: the task has no '{unknown[0]}'; {did_you_mean(unknown[0], offered)}"
        )
    if clash := policies.keys() & baselines:
        raise InputError(f"a baseline cannot be called '{clash.pop()}', which names a trained policy")
    problems = _distinct(
        workers, drop_repeats(task, sample_problems("exam", levels, settings.episodes, settings.seed))
    )
    sheets = []
    with progress("exam", len(problems)) as advance:
        for sheet in workers.map(partial(_answer, policies, baselines), problems):
            sheets.append(sheet)
            advance(1, "")
    judged = any(episode.success is not None for sheet in sheets for episode in sheet.values())
    scores = {player: [sheet[player].scores(judged=judged) for sheet in sheets] for player in sheets[0]}
    return Exam(workers.task_and_policy.spec.name, scores, [ref.level for ref in problems], task.success_name)


def _distinct(workers: Workers, problems: Sequence[ProblemRef]) -> Sequence[ProblemRef]:
    """A problem that came twice would count as two, and the intervals would be too narrow."""
    if _identities(workers.task_and_policy, problems[:1]) == [None]:
        return problems
    firsts: dict[object, ProblemRef] = {}
    for ref, identity in zip(problems, workers.map(_identities, problems), strict=True):
        firsts.setdefault(ref if identity is None else identity, ref)
    return list(firsts.values())


def _identities(task_and_policy: TaskAndPolicy, batch: Sequence[ProblemRef]) -> list[int | None]:
    identities = (task_and_policy.task.identity(draw(task_and_policy.task, ref)) for ref in batch)
    return [None if identity is None else digest(identity) for identity in identities]


def _answer(
    policies: Mapping[str, Weights],
    baselines: Sequence[str],
    task_and_policy: TaskAndPolicy,
    batch: Sequence[ProblemRef],
) -> list[dict[str, Episode]]:
    task = task_and_policy.task
    problems = [draw(task, ref) for ref in batch]
    groups = {}
    for name, weights in policies.items():
        set_weights(task_and_policy.policy, weights)
        groups[name] = collect_rollouts(task, task_and_policy.policy, batch, problems)
    rules = baselines_of(task, task_and_policy.actions)
    groups |= {name: collect_rollouts(task, rules[name], batch, problems) for name in baselines}
    return [
        {name: played[index].episodes[0].without_turns() for name, played in groups.items()}
        for index in range(len(batch))
    ]
