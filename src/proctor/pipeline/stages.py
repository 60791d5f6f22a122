"""A whole run: the task's own stages, the probe, demonstrations, cloning, GRPO and the exam."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from proctor.core.errors import InputError, did_you_mean
from proctor.core.nets.device import choose_device, threads
from proctor.core.parallel import distributed
from proctor.core.parallel.pool import Pool
from proctor.core.policy import Policy
from proctor.core.text import LanguageModel
from proctor.exam.evaluator import ExamSettings, evaluate, exam_problems
from proctor.exam.report.html import RunResult, write_report
from proctor.pipeline.recipe import STAGES, LMPolicyFactory, ResolvedRecipe, resolve
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Alert, Journal
from proctor.runs.metrics import MetricLog
from proctor.runs.profile import span
from proctor.runs.recipes import validate
from proctor.runs.weights import load_weights
from proctor.runtime.task_and_policy import TaskAndPolicy, weights_as_arrays
from proctor.runtime.workers import Workers
from proctor.training.context import RunContext
from proctor.training.control.probe import probe
from proctor.training.grpo.trainer import GRPOTrainer
from proctor.training.supervised.demonstrations import collect_demonstrations
from proctor.training.supervised.trainer import clone, train_stage


@dataclass(frozen=True)
class Runtime:
    """What a run is carried out with. `lm_factory` makes a policy of a language model, and `pool` its
    workers."""

    lm_factory: LMPolicyFactory
    device: str = "auto"
    pool: Callable[[], Pool | None] = lambda: None
    shard: bool = False


class TrainedPolicy:
    """The best policy of a run, acting on one observation at a time."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._rng = np.random.default_rng()

    def act(self, observation: Any, deterministic: bool = True) -> Any:
        return self.policy.act([observation], None if deterministic else [self._rng])[0].action


def train(
    plan: ResolvedRecipe,
    run: RunFolder,
    means: Runtime,
    *,
    resume: bool,
    new_code: bool,
    only: str | None,
    on_alert: Callable[[Alert], object] | None,
) -> RunResult:
    recipe = plan.recipe
    with _working(plan, means) as pool:
        stages = _stages(plan, pool.task_and_policy)
        stages = stages if only is None else _up_to(only, stages, run)
        holding = run.training(
            plan.recorded(), plan.task.code, resume=resume, may_grow="grpo.steps", new_code=new_code
        )
        with distributed.entered_on_rank_zero(holding):
            on_alert = on_alert and distributed.on_rank_zero(on_alert)
            context = RunContext(
                run, MetricLog(run.path), pool.task_and_policy, pool, _levels(plan, pool), on_alert
            )
            if _train(context, plan, stages) and recipe.exam and "exam" in stages:
                return _examine(run, plan, means, pool, recipe.exam)
            return RunResult(run.path, alerts=Journal.read(run.path).alerts)


def examine(run: RunFolder, episodes: int | None, means: Runtime) -> RunResult:
    plan = stored(run)
    usual = plan.recipe.exam or ExamSettings()
    size = {} if episodes is None else {"episodes": episodes}
    settings = validate(ExamSettings, usual.model_dump() | size, "the exam")
    with _working(plan, means) as pool, distributed.entered_on_rank_zero(run.writing(resume=True)):
        for name, stage in pool.task_and_policy.stages.items():
            if name in plan.recipe.own_stages:
                load_weights(run.best(name), stage.network)
        return _examine(
            run, plan, means, pool, settings, "" if settings == usual else f"-{settings.episodes}"
        )


def load(run: RunFolder, means: Runtime) -> TrainedPolicy:
    # A language model needs nothing of its task, whose files and code may be gone.
    if model := run.recipe().get("model"):
        policy = means.lm_factory(
            validate(LanguageModel, model | {"lora": model["lora"] or None}, str(run.path))
        )
    else:
        policy = stored(run, needs_secrets=False).task_and_policy().policy
    load_weights(run.best_policy(), policy)
    return TrainedPolicy(policy.to(choose_device(means.device)))


def _stages(plan: ResolvedRecipe, task_and_policy: TaskAndPolicy) -> list[str]:
    own = [name for name in task_and_policy.stages if name in plan.recipe.own_stages]
    return own + [name for name in STAGES if getattr(plan.recipe, name)]


def _up_to(only: str, stages: list[str], run: RunFolder) -> list[str]:
    """Those before it must be finished, so that going through them only restores their results."""
    if only not in stages:
        raise InputError(f"--only: the recipe has no stage '{only}'; {did_you_mean(only, stages)}")
    for earlier in stages[: stages.index(only)]:
        if not run.has_finished(earlier):
            raise InputError(
                f"stage '{only}' builds on '{earlier}', which {run.path} has not finished; "
                f"run --only {earlier} first, or take that stage out of the recipe"
            )
    return stages[: stages.index(only) + 1]


def _train(context: RunContext, plan: ResolvedRecipe, stages: Sequence[str]) -> bool:
    """False if the probe stops the run. That comes after the task's own stages, which its game may use."""
    recipe = plan.recipe
    run = context.run
    for name in filter(recipe.own_stages.__contains__, stages):
        with span(name):
            train_stage(context, name, recipe.own_stages[name])
        run.finish(name)
    if "grpo" in stages and recipe.monitor and probe(context, recipe.monitor).stopped_at == 0:
        return False
    if recipe.demonstrations and "demonstrations" in stages:
        episodes = collect_demonstrations(context, recipe.demonstrations)
        run.finish("demonstrations")
        if recipe.cloning and "cloning" in stages:
            with span("cloning"):
                clone(context, recipe.cloning, *episodes)
            run.finish("cloning")
        del episodes
    if recipe.grpo and "grpo" in stages:
        with span("grpo"):
            GRPOTrainer(context, recipe.grpo, recipe.curriculum, recipe.monitor).run()
        run.finish("grpo")
    if recipe.policy_stages and recipe.policy_stages[0] in stages:
        context.task_and_policy.policy.export(run.path / "model")
    return True


def _examine(
    run: RunFolder,
    plan: ResolvedRecipe,
    means: Runtime,
    workers: Workers,
    settings: ExamSettings,
    suffix: str = "",
) -> RunResult:
    task_and_policy = workers.task_and_policy
    policies = {}
    for stage in plan.recipe.policy_stages:
        load_weights(run.best(stage), task_and_policy.policy)
        policies[stage] = weights_as_arrays(task_and_policy.policy)
    if plan.recipe.model or not plan.recipe.cloning:
        # Random weights can be lucky and a pretrained model able, so the starting policy sits the exam too.
        policies["untrained"] = weights_as_arrays(plan.task_and_policy(means.lm_factory).policy)
    exam = evaluate(
        workers, policies, exam_problems(workers, _levels(plan, workers), settings), settings.baselines
    )
    return RunResult(run.path, exam, write_report(run, exam, suffix), Journal.read(run.path).alerts)


def _levels(plan: ResolvedRecipe, workers: Workers) -> Sequence[str]:
    return plan.recipe.levels or workers.task_and_policy.task.levels


@contextmanager
def _working(plan: ResolvedRecipe, means: Runtime) -> Iterator[Workers]:
    """A language model plays in this process, where it has the device and all the threads."""
    if means.shard and distributed.WORLD.size == 1:
        raise InputError(
            "--shard splits a model among ranks; start several with torchrun, or --ray and --ranks"
        )
    recipe = plan.recipe
    place = choose_device(means.device)
    each = torch.get_num_threads() if recipe.model else 1
    with threads(recipe.threads or each):
        task_and_policy = plan.task_and_policy(means.lm_factory)
        if means.shard:
            task_and_policy.policy.shard(place)
        else:
            task_and_policy.policy.to(place)
        for stage in task_and_policy.stages.values():
            stage.network.to(place)
        with closing(
            Workers(
                task_and_policy, None if recipe.model else means.pool(), recipe.batch, recipe.threads or each
            )
        ) as workers:
            yield workers


def stored(run: RunFolder, *, needs_secrets: bool = True) -> ResolvedRecipe:
    return resolve(run.recipe(), {}, str(run.path / "recipe.yaml"), run.path, needs_secrets=needs_secrets)
