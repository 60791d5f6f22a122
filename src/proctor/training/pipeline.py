"""A whole run: the task's own stages, demonstrations, cloning, GRPO and the exam."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from proctor.core.device import choose_device, threads
from proctor.core.errors import InputError
from proctor.core.policy import Policy
from proctor.exam.report import write_report
from proctor.exam.results import Exam
from proctor.runs.checkpoints import load_weights
from proctor.runs.folder import RunFolder, default_folder
from proctor.runs.metrics import MetricLog
from proctor.runs.recipes import differences, find_recipe, read_recipe, validate
from proctor.runs.terminal import note
from proctor.training.context import Context
from proctor.training.demonstrations import demonstrate
from proctor.training.examination import Examination, sit
from proctor.training.grpo import reinforce
from proctor.training.recipe import Plan, resolve
from proctor.training.supervised import clone, train_stage
from proctor.training.trainee import Trainee, weights_of
from proctor.training.workers import Workers


@dataclass(frozen=True)
class Outcome:
    """Where a run is, and its exam and report if it has sat one."""

    run: Path
    exam: Exam | None = None
    report: Path | None = None


class TrainedPolicy:
    """The best policy of a run, acting on one observation at a time."""

    def __init__(self, policy: Policy, seed: int | None) -> None:
        self.policy, self._rng = policy, np.random.default_rng(seed)

    def act(self, observation: Any, deterministic: bool = True) -> Any:
        return self.policy.act([observation], None if deterministic else [self._rng])[0].action


def train(
    recipe: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    debug: bool = False,
    device: str = "auto",
    workers: int = 1,
) -> Outcome:
    """Run a recipe: a built-in name, a YAML file, or the same content as a dict.

    `overrides` maps dotted keys to values. With more than one worker, a script needs the usual
    `if __name__ == "__main__"` guard.
    """
    if isinstance(recipe, Mapping):
        name, plan = "run", resolve(recipe, overrides or {}, "the recipe", None, debug=debug)
    else:
        path = find_recipe(recipe)
        name, plan = (
            path.stem,
            resolve(read_recipe(path), overrides or {}, str(recipe), path.parent, debug=debug),
        )
    run = RunFolder(default_folder(name, resume=resume) if out is None else Path(out))
    with _working(plan, device, workers) as pool, run.writing(resume=resume):
        if run.started:
            _check_same_recipe(run, plan)
        elif resume:
            note(f"{run.path} holds no run to resume, so one starts there")
        run.write_recipe(plan.recorded())
        try:
            _train(run, plan, pool)
            return _examine(run, plan, pool, plan.recipe.exam) if plan.recipe.exam else Outcome(run.path)
        except (KeyboardInterrupt, OSError) as error:
            error.add_note(f"To continue: proctor train {run.path / 'recipe.yaml'} --out {run.path} --resume")
            raise


def examine(
    run: str | Path, episodes: int | None = None, *, device: str = "auto", workers: int = 1
) -> Outcome:
    """Sit a run's exam again. One of another size is written beside the first, as `exam-N.json`."""
    folder, plan = _stored(run)
    usual = plan.recipe.exam or Examination()
    size = {} if episodes is None else {"episodes": episodes}
    settings = validate(Examination, usual.model_dump() | size, "the exam")
    with _working(plan, device, workers) as pool, folder.writing(resume=True):
        _load_stages(folder, plan, pool.trainee)
        return _examine(folder, plan, pool, settings, "" if settings == usual else f"-{settings.episodes}")


def load(run: str | Path, *, seed: int | None = None) -> TrainedPolicy:
    """A run's best policy, on the CPU. This imports the task that the run's recipe names."""
    folder, plan = _stored(run)
    trainee = plan.trainee()
    load_weights(folder.best_policy(), trainee.policy)
    return TrainedPolicy(trainee.policy, seed)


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


def _stored(run: str | Path) -> tuple[RunFolder, Plan]:
    folder = RunFolder(Path(run))
    return folder, resolve(folder.recipe(), {}, str(folder.path / "recipe.yaml"), folder.path)


def _load_stages(run: RunFolder, plan: Plan, trainee: Trainee) -> None:
    for name in plan.recipe.own_stages:
        load_weights(run.best(name), trainee.stages[name].network)


def _check_same_recipe(run: RunFolder, plan: Plan) -> None:
    """A resume may add GRPO steps, or find the task's module elsewhere, and change nothing else."""
    changed = differences(run.recipe(), plan.recorded())
    changed.pop("imports", None)
    if "grpo.steps" in changed and changed["grpo.steps"][0] < changed["grpo.steps"][1]:
        del changed["grpo.steps"]
    if changed:
        listed = "; ".join(
            f"{key} was {old!r:.60}, not {new!r:.60}" for key, (old, new) in list(changed.items())[:3]
        )
        raise InputError(
            f"{run.path}: was started with another recipe: {listed}\n"
            f"To continue as it was: proctor train {run.path / 'recipe.yaml'} --out {run.path} --resume"
        )
