"""Setting the trained policies and the task's baselines the same unseen problems."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from proctor.core.episode import Episode
from proctor.core.errors import InputError
from proctor.core.policy import random_action
from proctor.core.problems import Ticket, tickets
from proctor.core.settings import Settings
from proctor.core.task import Rule, Task
from proctor.exam.results import Exam
from proctor.runs.terminal import progress
from proctor.training.rollouts import play
from proctor.training.trainee import Trainee, Weights, set_weights
from proctor.training.workers import Workers


class Examination(Settings):
    episodes: PositiveInt = 500
    """Unseen problems. Each player gets one episode of each."""
    seed: NonNegativeInt = 0
    """Apart from the run's seed, so that runs of different seeds sit the same exam."""


def sit(
    workers: Workers, policies: Mapping[str, Weights], levels: Sequence[str], settings: Examination
) -> Exam:
    """The exam of the first policy. Policies take their likeliest actions."""
    task = workers.trainee.task
    if clash := policies.keys() & _baselines(task).keys():
        raise InputError(f"a baseline cannot be called '{clash.pop()}', which names a trained policy")
    problems = tickets("exam", levels, settings.episodes, settings.seed)
    sheets = []
    with progress("exam", len(problems)) as advance:
        for sheet in workers.map(partial(_answer, policies), problems):
            sheets.append(sheet)
            advance(1, "")
    judged = any(episode.success is not None for sheet in sheets for episode in sheet.values())
    scores = {player: [sheet[player].scores(judged=judged) for sheet in sheets] for player in sheets[0]}
    return Exam(workers.trainee.spec.name, scores, [ticket.level for ticket in problems], task.success_name)


def _baselines(task: Task[Any]) -> Mapping[str, Rule]:
    if (named := task.baselines()) is not None:
        return named
    expert = task.expert()
    return {**({"expert": expert} if expert else {}), "random": random_action}


def _answer(
    policies: Mapping[str, Weights], trainee: Trainee, batch: Sequence[Ticket]
) -> list[dict[str, Episode]]:
    task = trainee.task
    problems = [ticket.draw(task) for ticket in batch]
    groups = {}
    for name, weights in policies.items():
        set_weights(trainee.policy, weights)
        groups[name] = play(task, trainee.policy, batch, problems)
    for name, rule in _baselines(task).items():
        groups[name] = play(task, rule, batch, problems)
    return [
        {name: played[index].episodes[0].without_turns() for name, played in groups.items()}
        for index in range(len(batch))
    ]
