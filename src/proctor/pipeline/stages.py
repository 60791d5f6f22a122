"""A whole run: the task's own stages, the probe, demonstrations, cloning, GRPO or an agent, and the exam."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from proctor.agents.evaluation import AgentPolicy, EnvTask, animate
from proctor.core.errors import InputError, did_you_mean
from proctor.core.nets.device import choose_device, threads
from proctor.core.parallel import distributed
from proctor.core.parallel.pool import Pool
from proctor.core.secrets import hide_secrets
from proctor.core.task import BatchedTask, TrainerState
from proctor.core.text import LanguageModel
from proctor.exam.evaluator import ExamSettings, evaluate, exam_problems
from proctor.exam.report.html import RunResult, write_report
from proctor.pipeline import warm_start
from proctor.pipeline.agent_stage import AgentTrainer
from proctor.pipeline.recipe import LMPolicyFactory, ResolvedRecipe, resolve
from proctor.pipeline.trained_language_model import TrainedLanguageModel, keep_prompting
from proctor.pipeline.trained_policy import TrainedPolicy, keep_spaces, load_policy
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Alert, Journal
from proctor.runs.metrics import MetricLog
from proctor.runs.profile import span
from proctor.runs.recipes import differences, validate
from proctor.runs.weights import load_weights
from proctor.runtime.task_and_policy import TaskAndPolicy, Weights, weights_as_arrays
from proctor.runtime.workers import Workers
from proctor.training.context import Observer, RunContext
from proctor.training.control.probe import probe
from proctor.training.grpo.trainer import GRPOTrainer
from proctor.training.supervised.demonstrations import collect_demonstrations
from proctor.training.supervised.trainer import clone, train_stage

_EXAM_MAY_SET = ("task", "env_kwargs", "levels", "exam", "step_timeout")


@dataclass(frozen=True)
class Runtime:
    """What a run is carried out with, besides its recipe."""

    lm_factory: LMPolicyFactory
    device: str = "auto"
    pool: Callable[[], Pool | None] = lambda: None
    shard: bool = False
    cpu_threads: int = field(default_factory=torch.get_num_threads)
    observer: Observer = field(default_factory=Observer)


def train(
    resolved: ResolvedRecipe,
    run: RunFolder,
    runtime: Runtime,
    *,
    resume: bool,
    new_code: bool,
    only: str | None,
    on_alert: Callable[[Alert], object] | None,
) -> RunResult:
    with _workers(resolved, runtime) as workers:
        task_and_policy = workers.task_and_policy
        stages = resolved.stages(task_and_policy)
        stages = stages if only is None else _up_to(only, stages, run)
        may_grow = ["steps"] if resolved.agent else ["grpo.steps", "grpo.updates"]
        holding = run.training(
            resolved.recorded(), resolved.code, resume=resume, may_grow=may_grow, new_code=new_code
        )
        with distributed.entered_on_rank_zero(holding):
            on_alert = on_alert and distributed.on_rank_zero(on_alert)
            context = RunContext(
                run,
                MetricLog(run.path),
                task_and_policy,
                workers,
                _levels(resolved, workers),
                resolved.recipe.exam or ExamSettings(),
                on_alert,
                runtime.observer,
            )
            if isinstance(task_and_policy.task, BatchedTask):
                task_and_policy.task.keep_inputs(run.path)
            if resolved.recipe.model:
                keep_prompting(run, task_and_policy.task)
            runtime.observer.before_training(context)
            if _run_stages(context, resolved, stages, runtime) and "exam" in stages:
                return _examine(run, resolved, runtime, workers)
            return RunResult(run.path, alerts=Journal.read(run.path).alerts)


def examine(run: RunFolder, overrides: Mapping[str, Any], runtime: Runtime) -> RunResult:
    """Evaluate a stored run again. An exam with other settings is written beside the first."""
    for key in overrides:
        if key.partition(".")[0] not in _EXAM_MAY_SET or key in ("task", "task.name"):
            raise InputError(
                f"an exam cannot set {key}; it can set the task's arguments, {', '.join(_EXAM_MAY_SET[1:])}"
            )
    resolved = stored(run, overrides)
    recorded = {"exam": ExamSettings().model_dump(exclude_none=True)}
    changes = differences(recorded | stored(run).recorded(), recorded | resolved.recorded())
    words = [
        str(new) if key == "exam.episodes" else f"{key.rpartition('.')[2]}-{new}"
        for key, (_, new) in changes.items()
    ]
    suffix = re.sub(r"[^\w.]+", "-", "".join(f"-{word}" for word in words))[:120].rstrip("-")
    with _workers(resolved, runtime) as workers, distributed.entered_on_rank_zero(run.writing(resume=True)):
        restore_task_networks(run, resolved, workers.task_and_policy)
        return _examine(run, resolved, runtime, workers, suffix, hide_secrets(overrides))


def load(run: RunFolder, runtime: Runtime, network: Any = None) -> TrainedPolicy:
    # A language model needs nothing of its task, whose files and code may be gone.
    if model := run.recipe().get("model"):
        settings = validate(LanguageModel, model | {"lora": model["lora"] or None}, str(run.path))
        load_weights(run.best_policy(), policy := runtime.lm_factory(settings, runtime.device))
        return TrainedLanguageModel(policy.to(choose_device(runtime.device)), run)
    trained = load_policy(run, lambda: stored(run, needs_secrets=False).task_and_policy(), network)
    trained.policy.to(choose_device(runtime.device))
    return trained


def stored(
    run: RunFolder, overrides: Mapping[str, Any] | None = None, *, needs_secrets: bool = True
) -> ResolvedRecipe:
    source = str(run.path / "recipe.yaml")
    return resolve(run.recipe(), overrides or {}, source, run.path, needs_secrets=needs_secrets)


def restore_task_networks(run: RunFolder, resolved: ResolvedRecipe, task_and_policy: TaskAndPolicy) -> None:
    """Give the task's own networks the weights with which the run ended."""
    if resolved.recipe.start:
        warm_start.start_from(resolved.recipe.start, run, task_and_policy)
    for name, stage in task_and_policy.stages.items():
        if name in resolved.recipe.own_stages:
            load_weights(run.best(name), stage.network)


def _up_to(only: str, stages: list[str], run: RunFolder) -> list[str]:
    """Return the stages up to `only`. The earlier ones must be finished, so that they only restore
    results."""
    if only not in stages:
        raise InputError(f"--only: the recipe has no stage '{only}'; {did_you_mean(only, stages)}")
    for earlier in stages[: stages.index(only)]:
        if not run.has_finished(earlier):
            raise InputError(
                f"stage '{only}' builds on '{earlier}', which {run.path} has not finished; "
                f"run --only {earlier} first, or take that stage out of the recipe"
            )
    return stages[: stages.index(only) + 1]


def _run_stages(
    context: RunContext, resolved: ResolvedRecipe, stages: Sequence[str], runtime: Runtime
) -> bool:
    """Run the stages that train. Return False if the probe stops the run."""
    recipe = resolved.recipe
    run = context.run
    policy = context.task_and_policy.policy
    if recipe.start:
        warm_start.start_from(recipe.start, run, context.task_and_policy)
    for name in filter(recipe.own_stages.__contains__, stages):
        with span(name):
            train_stage(context, name, recipe.own_stages[name])
        run.finish(name)
    # The probe comes after the task's own stages, because its episodes may use their networks.
    if {"grpo", "agent"} & set(stages) and recipe.monitor and probe(context, recipe.monitor).stopped_at == 0:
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
    if resolved.agent and isinstance(policy, AgentPolicy) and "agent" in stages:
        with span("learning"), threads(runtime.cpu_threads):
            trainer = AgentTrainer(
                context, policy.agent, resolved.agent.recipe, recipe.curriculum, recipe.monitor
            )
            trainer.run(is_pretrained=bool(recipe.cloning or recipe.start))
        run.finish("agent")
    if resolved.policy_stages and resolved.policy_stages[0] in stages:
        policy.export(run.path / "model")
        keep_spaces(run, context.task_and_policy, context.levels)
    return True


def _examine(
    run: RunFolder,
    resolved: ResolvedRecipe,
    runtime: Runtime,
    workers: Workers,
    suffix: str = "",
    overrides: Mapping[str, Any] | None = None,
) -> RunResult:
    recipe = resolved.recipe
    task = workers.task_and_policy.task
    policy = workers.task_and_policy.policy
    policies: dict[str, Weights] = {}
    for stage in [*resolved.policy_stages, *([warm_start.STAGE] if recipe.start else [])][::-1]:
        is_agent = isinstance(policy, AgentPolicy) and stage == "agent"
        load_weights(run.best(stage), policy.networks if is_agent else policy)  # type: ignore[arg-type]
        name = policy.agent.name if isinstance(policy, AgentPolicy) and is_agent else stage
        policies = {name: weights_as_arrays(policy)} | policies
    if not recipe.start and (recipe.model or not recipe.cloning):
        # Random weights can be lucky and a pretrained model able, so the starting policy is evaluated too.
        policies["untrained"] = weights_as_arrays(
            resolved.task_and_policy(runtime.lm_factory, runtime.device).policy
        )
    settings = recipe.exam or ExamSettings()
    problems = exam_problems(workers, _levels(resolved, workers), settings)
    exam = evaluate(workers, policies, problems, settings.baselines)
    animation = None
    if isinstance(task, EnvTask) and isinstance(policy, AgentPolicy):
        load_weights(run.best("agent"), policy.networks)
        animation = animate(
            policy, task.source, problems[0], int(exam.scores[exam.candidate][0]["episode_length"])
        )
    report = write_report(run, exam, suffix, animation, overrides)
    return RunResult(run.path, exam, report, Journal.read(run.path).alerts)


def _levels(resolved: ResolvedRecipe, workers: Workers) -> Sequence[str]:
    return resolved.recipe.levels or workers.task_and_policy.task.levels


@contextmanager
def _workers(resolved: ResolvedRecipe, runtime: Runtime) -> Iterator[Workers]:
    """Build the task and its policy on the device. A language model or a plain environment stays in this
    process."""
    if runtime.shard and distributed.WORLD.size == 1:
        raise InputError(
            "--shard splits a model among ranks; start several with torchrun, or --ray and --ranks"
        )
    recipe = resolved.recipe
    place = choose_device(runtime.device)
    thread_count = recipe.threads or (runtime.cpu_threads if recipe.model else 1)
    with threads(thread_count), ExitStack() as stack:
        task_and_policy = resolved.task_and_policy(runtime.lm_factory, runtime.device)
        policy = task_and_policy.policy
        if isinstance(policy, AgentPolicy):
            stack.callback(policy.agent.close)
        elif runtime.shard:
            policy.shard(place)
        else:
            policy.to(place)
        if isinstance(task_and_policy.task, BatchedTask) and recipe.grpo:
            task_and_policy.task.group_size = recipe.grpo.group_size
            task_and_policy.task.trainer_state = TrainerState(max_steps=recipe.grpo.steps)
        if isinstance(task_and_policy.task, EnvTask):
            stack.callback(task_and_policy.task.close)
        for stage in task_and_policy.stages.values():
            stage.network.to(place)
        pool = runtime.pool() if recipe.task and not recipe.model else None
        yield stack.enter_context(closing(Workers(task_and_policy, pool, recipe.batch, thread_count)))
