"""A whole run: the task's own stages, demonstrations, cloning, GRPO and the exam."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from proctor.core.device import choose_device, threads
from proctor.core.errors import InputError
from proctor.core.policy import Policy
from proctor.exam.report import Outcome, write_report
from proctor.runs.checkpoints import load_weights
from proctor.runs.folder import RunFolder
from proctor.runs.metrics import MetricLog
from proctor.runs.recipes import validate
from proctor.training.context import Context
from proctor.training.demonstrations import demonstrate
from proctor.training.examination import Examination, sit
from proctor.training.grpo import reinforce
from proctor.training.recipe import Plan, resolve
from proctor.training.supervised import clone, train_stage
from proctor.training.trainee import weights_of
from proctor.training.workers import Workers


class TrainedPolicy:
    """The best policy of a run, acting on one observation at a time."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self._rng = policy, np.random.default_rng()

    def act(self, observation: Any, deterministic: bool = True) -> Any:
        return self.policy.act([observation], None if deterministic else [self._rng])[0].action


def train(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any],
    source: str,
    folder: Path | None,
    run: RunFolder,
    *,
    resume: bool,
    debug: bool,
    device: str,
    workers: int,
) -> Outcome:
    plan = resolve(data, overrides, source, folder, debug=debug)
    with (
        _working(plan, device, workers) as pool,
        run.training(plan.recorded(), resume=resume, may_grow="grpo.steps"),
    ):
        _train(run, plan, pool)
        return _examine(run, plan, pool, plan.recipe.exam) if plan.recipe.exam else Outcome(run.path)


def examine(run: RunFolder, episodes: int | None, device: str, workers: int) -> Outcome:
    plan = _stored(run)
    usual = plan.recipe.exam or Examination()
    size = {} if episodes is None else {"episodes": episodes}
    settings = validate(Examination, usual.model_dump() | size, "the exam")
    with _working(plan, device, workers) as pool, run.writing(resume=True):
        for name in plan.recipe.own_stages:
            load_weights(run.best(name), pool.trainee.stages[name].network)
        return _examine(run, plan, pool, settings, "" if settings == usual else f"-{settings.episodes}")


def load(run: RunFolder, device: str) -> TrainedPolicy:
    policy = _stored(run).trainee().policy
    load_weights(run.best_policy(), policy)
    return TrainedPolicy(policy.to(choose_device(device)))


def _train(run: RunFolder, plan: Plan, workers: Workers) -> None:
    recipe, trainee = plan.recipe, workers.trainee
    context = Context(run, MetricLog(run.path), trainee, workers, recipe.levels or trainee.task.levels)
    for name in trainee.stages:
        if name in recipe.own_stages:
            train_stage(context, name, recipe.own_stages[name])
    if recipe.demonstrations:
        episodes = demonstrate(context, recipe.demonstrations)
        if recipe.cloning:
            clone(context, recipe.cloning, *episodes)
        del episodes
    if recipe.grpo:
        reinforce(context, recipe.grpo)


def _examine(
    run: RunFolder, plan: Plan, workers: Workers, settings: Examination, suffix: str = ""
) -> Outcome:
    trainee = workers.trainee
    policies = {}
    for stage in plan.recipe.policy_stages:
        load_weights(run.best(stage), trainee.policy)
        policies[stage] = weights_of(trainee.policy)
    if not plan.recipe.cloning:
        # Random weights can be lucky, so the policy that training started from always sits the exam too.
        policies["untrained"] = weights_of(plan.trainee().policy)
    exam = sit(workers, policies, plan.recipe.levels or trainee.task.levels, settings)
    return Outcome(run.path, exam, write_report(run, exam, suffix))


@contextmanager
def _working(plan: Plan, device: str, count: int) -> Iterator[Workers]:
    if count < 1:
        raise InputError(f"the number of workers must be at least 1, not {count}")
    place = choose_device(device)
    with threads(plan.recipe.threads):
        trainee = plan.trainee()
        trainee.networks.to(place)
        with closing(Workers(trainee, count, plan.recipe.batch, plan.recipe.threads)) as workers:
            yield workers


def _stored(run: RunFolder) -> Plan:
    return resolve(run.recipe(), {}, str(run.path / "recipe.yaml"), run.path)
