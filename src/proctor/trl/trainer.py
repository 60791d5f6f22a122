"""TRL's `GRPOTrainer`, which writes a recipe from its arguments and has the one pipeline run it."""

import json
import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import torch
from peft import PeftModel, get_peft_model
from transformers import TrainerControl, TrainerState
from transformers.trainer_utils import TrainOutput

from proctor.core.errors import InputError
from proctor.core.nets.device import choose_device, seeded
from proctor.core.parallel import distributed
from proctor.core.rollouts.collect import collect_rollouts, mean_scores
from proctor.core.splits import ProblemRef, digest
from proctor.core.text import LanguageModel
from proctor.exam.report.html import RunResult
from proctor.exam.report.terminal import verdicts
from proctor.lm.model.loading import load_model, load_tokenizer, without_progress_bars
from proctor.lm.policy import LanguagePolicy
from proctor.lm.prompts.calling import as_list
from proctor.lm.prompts.rewards import labelled
from proctor.pipeline import stages
from proctor.pipeline.recipe import ResolvedRecipe, resolve
from proctor.runs.atomic import drafting, write_atomically
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Journal
from proctor.runs.recipes import validate
from proctor.runs.ui.terminal import note
from proctor.runs.weights import load_weights
from proctor.runtime.task_and_policy import restore_arrays, weights_as_arrays
from proctor.trl import translation
from proctor.trl.base_weights import differs_from_its_source, save_base
from proctor.trl.config import GRPOConfig
from proctor.trl.inputs import FEWEST_FOR_AN_EXAM, records, reward_functions, with_held_out
from proctor.trl.reporting import Reporter
from proctor.trl.run_folders import checkpoints_in, move_aside, place_for_a_run, run_to_resume

_MAX_TOOL_TURNS = 100
_INNER_METHODS = re.compile(
    r"_?(compute_loss|compute_liger_loss|training_step|prediction_step|evaluation_loop|inner_training_loop)$"
    r"|_(generate|get_|prepare_input|calculate_rewards|tool_call_loop|tokenize_prompts|save|load_|maybe_log)"
    r"|create_(optimizer|scheduler)|get_(train|eval)_dataloader|get_(high_entropy_mask|off_policy_mask)"
)
"""A subclass of TRL's trainer changes its training through these methods."""


class GRPOTrainer:
    """Trains a model in place, as TRL's does. After `train`, `result` holds the run, its exam and its
    alerts."""

    def __init_subclass__(cls) -> None:
        for name in filter(_INNER_METHODS.match, vars(cls)):
            raise InputError(f"proctor.trl never calls '{name}', so {cls.__name__} cannot override it")

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: GRPOConfig | None = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        reward_processing_classes: Any = None,
        callbacks: Sequence[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        quantization_config: Any = None,
        peft_config: Any = None,
        tools: Sequence[Callable[..., Any]] | None = None,
        rollout_func: Any = None,
        environment_factory: Any = None,
    ) -> None:
        lacking = {
            "optimizers": any(optimizers),
            "quantization_config": quantization_config,
            "rollout_func": rollout_func,
            "environment_factory": environment_factory,
        }
        for name in filter(lacking.get, lacking):
            raise InputError(f"proctor.trl lacks the argument '{name}', which would change results")
        if reward_funcs is None or train_dataset is None:
            raise InputError("GRPOTrainer needs reward_funcs and a train_dataset")
        name = str(model) if isinstance(model, str | Path) else model.config.name_or_path
        self.args = args or GRPOConfig(f"{Path(name).name}-GRPO")
        if not isinstance(self.args, GRPOConfig):
            raise InputError("args should be a GRPOConfig that is imported from proctor.trl too")
        self.args.check()
        self.train_dataset = train_dataset
        self.eval_dataset = eval_dataset
        self.tools = tools
        self.reward_funcs = reward_functions(reward_funcs, reward_processing_classes)
        names = list(labelled(self.reward_funcs))
        if len(weights := self.args.reward_weights or [1.0] * len(names)) != len(names):
            raise InputError(f"reward_weights has {len(weights)} weights, for {len(names)} reward functions")
        self.weights = dict(zip(names, weights, strict=True))
        self.callbacks: list[Any] = []
        for callback in callbacks or ():
            self.add_callback(callback)
        self.state = TrainerState()
        self.control = TrainerControl()
        self.result: RunResult | None = None
        self._device = "cpu" if self.args.use_cpu else "auto"
        # A model that lies in the output folder is about to be moved aside or replaced.
        is_in_the_way = Path(name).is_dir() and Path(name).resolve().is_relative_to(
            Path(str(self.args.output_dir)).resolve()
        )
        is_changed = not isinstance(model, str | Path) and (not name or differs_from_its_source(model))
        has_own_model = is_in_the_way or is_changed
        self._is_given = {"model": has_own_model, "tokenizer": has_own_model or processing_class is not None}
        self._policy = self._policy_of(model, name, processing_class, peft_config)
        self.model = self._policy.model
        self.processing_class = self._policy.tokenizer
        self._first_weights: Any = None
        if self.args.use_vllm or set(as_list(self.args.report_to)) - {"none", "tensorboard", None}:
            note("warning: Proctor samples without vLLM, and reports to TensorBoard and its own page alone")

    def train(self, resume_from_checkpoint: str | Path | bool | None = None) -> TrainOutput:
        """Train, and then examine the model beside its untrained self on prompts that training never saw."""
        args = self.args
        args.check()
        began = time.monotonic()
        resume = resume_from_checkpoint or args.resume_from_checkpoint
        with distributed.process_group():
            output = Path(str(args.output_dir)).resolve()
            run = RunFolder(run_to_resume(output, resume) if resume else place_for_a_run(output))
            if self._first_weights is None or not resume:
                self._first_weights = weights_as_arrays(self._policy)
            training = records(self.train_dataset, args.max_steps * args.generation_size)
            resolved = self._recipe(run.path, training, self.eval_dataset)
            assert resolved.recipe.grpo is not None
            if not resume:
                move_aside(run.path)
                distributed.on_rank_zero(run.write_recipe)(resolved.recorded())
            reporter = Reporter(self, resolved.recipe.grpo, len(training))
            runtime = stages.Runtime(self._as_first_given, self._device, observer=reporter)
            try:
                self.result = stages.train(
                    resolved, run, runtime, resume=True, new_code=False, only=None, on_alert=None
                )
            except InputError as error:
                if not (run.has_finished("grpo") and self.state.global_step == self.state.max_steps > 0):
                    raise
                note(f"warning: the model is trained, and has no exam, since {error}")
                self.result = RunResult(run.path, alerts=Journal.read(run.path).alerts)
            load_weights(run.best_policy(), self._policy)
            self.model.eval()
        if self.result.exam:
            note("\n".join([*verdicts(self.result.exam), f"Report: {self.result.report}"]))
        metrics = {"train_runtime": time.monotonic() - began, "train_loss": fmean(reporter.losses or [0.0])}
        self.log(metrics)
        self.save_state(run.path)
        self.call_event("on_train_end")
        return TrainOutput(self.state.global_step, metrics["train_loss"], metrics)

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """Sample `num_generations_eval` replies to each prompt, and log their scores."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if dataset is None:
            raise InputError("evaluation needs an eval_dataset")
        if isinstance(dataset, dict):
            parts = (
                self.evaluate(part, None, f"{metric_key_prefix}_{name}") for name, part in dataset.items()
            )
            return {name: value for part in parts for name, value in part.items()}
        rows = records(dataset)
        resolved = self._recipe(Path(), rows, None, with_exam=False)
        settings = resolved.recipe.grpo
        assert settings is not None
        task: Any = resolved.task.kind(**resolved.task.settings)
        task.weights = self.weights
        task.trainer_state = self.state
        policy = self._policy.to(choose_device(self._device))
        policy.temperature = settings.temperature
        policy.truncation = settings.top_k, settings.top_p, settings.min_p
        refs = [
            ProblemRef("train", "default", digest(self.args.seed, place), place) for place in range(len(rows))
        ]
        size = self.args.num_generations_eval or self.args.num_generations
        step = resolved.recipe.batch
        batches = (refs[start : start + step] for start in range(0, len(refs), step))
        groups = [
            group
            for batch in batches
            for group in collect_rollouts(task, policy, batch, size=size, sample=True)
        ]
        scores = mean_scores([episode for group in groups for episode in group.episodes])
        logs = translation.logs_of(scores, groups, self.weights)
        logs = {f"{metric_key_prefix}_{name}": value for name, value in logs.items()}
        self.log(logs)
        self.call_event("on_evaluate", metrics=logs)
        return logs

    @distributed.on_rank_zero
    def save_model(self, output_dir: str | Path | None = None) -> None:
        """Write the model, or its adapter, and the tokenizer. Each file arrives whole."""
        if distributed.WORLD.rank:
            return
        folder = Path(output_dir or str(self.args.output_dir))
        with drafting(folder / "model") as draft, without_progress_bars():
            self.model.save_pretrained(draft)
            self.processing_class.save_pretrained(draft)
            for file in draft.iterdir():
                if file.name != "README.md" or not (folder / file.name).exists():
                    file.replace(folder / file.name)

    @distributed.on_rank_zero
    def save_state(self, folder: Path | None = None) -> None:
        with drafting(path := (folder or Path(str(self.args.output_dir))) / "trainer_state.json") as draft:
            self.state.save_to_json(str(draft))
            draft.replace(path)

    def save_checkpoint(self, run: Path) -> None:
        """Write `checkpoint-N`, which transformers or peft can load, and drop those past
        `save_total_limit`."""
        self.save_model(folder := run / f"checkpoint-{self.state.global_step}")
        self.save_state(folder)
        if self.args.save_total_limit and not distributed.WORLD.rank:
            for old in checkpoints_in(run)[: -self.args.save_total_limit]:
                shutil.rmtree(old)
        self.call_event("on_save")

    @distributed.on_rank_zero
    def save_metrics(self, split: str, metrics: Mapping[str, float], combined: bool = True) -> None:
        write_atomically(
            Path(str(self.args.output_dir), f"{split}_results.json"), json.dumps(metrics, indent=1)
        )

    def log_metrics(self, split: str, metrics: Mapping[str, float]) -> None:
        note("\n".join([f"{split} metrics", *(f"  {name} = {value:.4g}" for name, value in metrics.items())]))

    def log(self, logs: dict[str, float]) -> None:
        logs["epoch"] = self.state.epoch or 0.0
        self.state.log_history.append({**logs, "step": self.state.global_step})
        note(
            ", ".join(
                f"{name} {value:.4g}" for name, value in {"step": self.state.global_step, **logs}.items()
            )
        )
        self.call_event("on_log", logs=logs)

    def is_world_process_zero(self) -> bool:
        return self.args.should_log

    @property
    def accelerator(self) -> SimpleNamespace:
        """The few members of accelerate's object that scripts use around training."""
        return SimpleNamespace(
            is_main_process=self.args.should_log,
            device=self.args.device,
            num_processes=self.args.world_size,
            print=print if self.args.should_log else lambda *values: None,
            unwrap_model=lambda model: model,
            wait_for_everyone=lambda: distributed.all_gather(lambda: None),
        )

    def create_model_card(self, *arguments: Any, **keywords: Any) -> None:
        note("proctor.trl writes no model card; the run's report.html describes the training")

    def push_to_hub(self, *arguments: Any, **keywords: Any) -> None:
        raise InputError("proctor.trl lacks push_to_hub; call trainer.model.push_to_hub")

    def add_callback(self, callback: Any) -> None:
        self.callbacks.append(callback() if isinstance(callback, type) else callback)

    def remove_callback(self, callback: Any) -> None:
        self.callbacks = [each for each in self.callbacks if callback not in (each, type(each))]

    def call_event(self, event: str, **details: Any) -> None:
        shared = {
            "model": self.model,
            "processing_class": self.processing_class,
            "optimizer": None,
            "lr_scheduler": None,
        }
        for callback in self.callbacks:
            self.control = (
                getattr(callback, event)(self.args, self.state, self.control, **shared, **details)
                or self.control
            )

    @distributed.on_rank_zero
    def keep_inputs(self, run: Path) -> None:
        """Write what exists only in memory into the run, so that `proctor.load` finds it."""
        if self._is_given["tokenizer"] and not (run / "data" / "tokenizer").exists():
            self.processing_class.save_pretrained(run / "data" / "tokenizer")
        if self._is_given["model"] and not (run / "data" / "model").exists():
            save_base(self.model, run / "data" / "model")

    def _policy_of(self, model: Any, name: str, tokenizer: Any, peft_config: Any) -> LanguagePolicy:
        if isinstance(model, PeftModel) and peft_config:
            raise InputError("the model has an adapter already, so give no peft_config")
        adapter = model.active_peft_config if isinstance(model, PeftModel) else peft_config
        self._section = translation.model_section(self.args, name, adapter)
        settings = validate(LanguageModel, self._section, "GRPOConfig")
        device = choose_device(self._device)
        with seeded(self.args.seed, "weights"):
            if isinstance(model, str | Path):
                model = load_model(settings, device)
            elif peft_config:
                model = get_peft_model(model, peft_config)
        for parameter in (each for each in model.parameters() if each.requires_grad):
            parameter.data = parameter.data.to(torch.promote_types(parameter.dtype, torch.float32))
        rates = [
            getattr(each, "p", 0)
            if isinstance(each, torch.nn.Dropout)
            else getattr(each, "attention_dropout", 0)
            for each in model.modules()
        ]
        self._section["dropout"] = any(rates) and not self.args.disable_dropout
        settings = settings.model_copy(update={"dropout": self._section["dropout"]})
        return LanguagePolicy(
            settings, device, model, load_tokenizer(settings) if tokenizer is None else tokenizer
        )

    def _as_first_given(self, settings: LanguageModel, device: str) -> LanguagePolicy:
        restore_arrays(self._policy, self._first_weights)
        return self._policy

    def _recipe(
        self, run: Path, training: list[Any], evaluation: Any, *, with_exam: bool = True
    ) -> ResolvedRecipe:
        args = self.args
        grpo = translation.grpo_section(args, translation.total_updates(args, len(training)))
        if with_exam and evaluation is None and args.eval_strategy != "no":
            raise InputError(f"eval_strategy='{args.eval_strategy}' needs an eval_dataset")
        training, exam = with_held_out(training, evaluation, args.exam_problems * with_exam)
        if with_exam and args.exam_problems and not exam:
            note(
                f"There is no exam: that needs {FEWEST_FOR_AN_EXAM} prompts, or an eval_dataset with others."
            )
        task: dict[str, Any] = {"name": "prompts", "file": training, "validation_file": [], "exam_file": exam}
        task |= {
            "reward": self.reward_funcs,
            "success_at": args.success_at,
            "timeout": None,
            "drop_nan": True,
        }
        task |= {"tools": self.tools, "max_tool_turns": args.max_tool_calling_iterations or _MAX_TOOL_TURNS}
        task |= {"one_level": True, "in_order": not args.shuffle_dataset}
        kept = {"name": "model", "tokenizer": "tokenizer"}
        model = self._section | {
            key: str(run / "data" / kind) for key, kind in kept.items() if self._is_given[kind]
        }
        model["chat"] = not any(isinstance(row["prompt"], str) for row in training)
        recipe = {
            "task": task,
            "model": model | {"lora": model["lora"] or False},
            "grpo": grpo,
            "seed": args.seed,
            "monitor": args.monitor,
        }
        recipe |= {"rewards": self.weights, "exam": bool(exam) and {"episodes": args.exam_problems}}
        recipe |= {"batch": max(1, grpo["groups"] // args.world_size)} if args.world_size > 1 else {}
        return resolve(recipe, {}, "GRPOConfig", None)
