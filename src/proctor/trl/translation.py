"""TRL's arguments as the sections of a recipe, and a step's metrics under TRL's names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

from peft import LoraConfig

from proctor.core.episode import Group
from proctor.core.errors import InputError
from proctor.trl.config import GRPOConfig

_WEIGHTS = {"dapo": "token", "bnpo": "token", "grpo": "episode", "dr_grpo": "constant"}
_NO_LIMIT = 10**9
_RENAMED = {
    "loss": "loss",
    "grad_norm": "grad_norm",
    "kl": "kl",
    "entropy": "entropy",
    "clipped": "clip_ratio/region_mean",
}
_SET_BY_PEFT = (
    "base_model_name_or_path",
    "revision",
    "inference_mode",
    "peft_type",
    "peft_version",
    "runtime_config",
)


def total_updates(args: GRPOConfig, prompts: int) -> int:
    """Return TRL's `max_steps`. As there, a last batch of prompts that is not full counts for nothing."""
    generations = max(1, prompts // (args.generation_size // args.num_generations))
    an_epoch = generations * args.num_iterations * args.generation_size // args.update_size
    return args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * an_epoch)


def grpo_section(args: GRPOConfig, updates: int) -> dict[str, Any]:
    sampling = {
        "temperature": args.temperature,
        "top_k": args.top_k,
        "top_p": args.top_p,
        "min_p": args.min_p,
    }
    sampling |= {key: value for key, value in (args.generation_kwargs or {}).items() if key in sampling}
    warmup = 0 if args.lr_scheduler_type == "constant" else args.warmup_steps or args.warmup_ratio or 0
    return {
        **{key: value for key, value in sampling.items() if value and value > 0},
        "steps": updates,
        "updates": updates,
        "groups": args.generation_size // args.num_generations,
        "group_size": args.num_generations,
        "epochs": args.num_iterations,
        "minibatches": args.generation_size // args.update_size,
        "learning_rate": args.learning_rate or 1e-300,
        "schedule": None
        if "constant" in args.lr_scheduler_type
        else str(getattr(args.lr_scheduler_type, "value", args.lr_scheduler_type)),
        "warmup_updates": int(warmup) if warmup >= 1 else math.ceil(warmup * updates),
        "weight_decay": args.weight_decay,
        "adam": [args.adam_beta1, args.adam_beta2, args.adam_epsilon],
        "max_grad_norm": args.max_grad_norm or _NO_LIMIT,
        "validation_problems": 0,
        "validate_every": _NO_LIMIT,
        "checkpoint_every": 10,
        "objective": {
            "weights": _WEIGHTS[args.loss_type],
            "scale_advantages": "batch"
            if args.scale_rewards == "batch"
            else args.scale_rewards in ("group", True),
            "ratio": "episode" if args.importance_sampling_level == "sequence" else "token",
            "clip_low": args.epsilon,
            "clip_high": args.epsilon if args.epsilon_high is None else args.epsilon_high,
            "kl": args.beta,
            "kl_by_ratio": args.use_bias_correction_kl,
            "mask_truncated": args.mask_truncated_completions,
            "max_tokens": _reply_length(args),
        },
    }


def model_section(args: GRPOConfig, name: str, peft_config: Any) -> dict[str, Any]:
    stop = (args.generation_kwargs or {}).get("stop_strings")
    return {
        "name": name,
        "revision": (args.model_init_kwargs or {}).get("revision"),
        "lora": peft_config and _lora_section(peft_config),
        "dtype": "float32" if args.bf16 is False and not args.fp16 else "auto",
        "gradient_checkpointing": bool(args.gradient_checkpointing or args.activation_checkpointing),
        "max_new_tokens": _reply_length(args),
        "stop": [stop] if isinstance(stop, str) else stop,
        "template_options": args.chat_template_kwargs,
        "chat": False,
    }


def logs_of(
    metrics: Mapping[str, float], groups: Sequence[Group], weights: Mapping[str, float]
) -> dict[str, float]:
    """Return a step's figures as TRL logs them. `weights` has each reward function's, by name."""
    episodes = [episode for group in groups for episode in group.episodes]
    lengths = [float(episode.length) for episode in episodes]
    ended = [float(episode.length) for episode in episodes if episode.terminated] or [0.0]
    logs = {theirs: metrics[ours] for ours, theirs in _RENAMED.items() if ours in metrics}
    logs |= {
        "completions/mean_length": fmean(lengths),
        "completions/min_length": min(lengths),
        "completions/max_length": max(lengths),
        "completions/clipped_ratio": fmean(episode.truncated for episode in episodes),
        "completions/mean_terminated_length": fmean(ended),
        "completions/min_terminated_length": min(ended),
        "completions/max_terminated_length": max(ended),
        "frac_reward_zero_std": fmean(group.is_flat for group in groups),
    }
    for name, weight in weights.items():
        paid = (each.rewards.get(name) if weight else each.metrics.get(name) for each in episodes)
        scores = [score / (weight or 1) for score in paid if score is not None]
        logs[f"rewards/{name}/mean"], logs[f"rewards/{name}/std"] = _moments(scores)
    logs["reward"], logs["reward_std"] = _moments([each.reward for each in episodes if each.is_scored])
    logs |= {
        name.removeprefix("logged/"): value for name, value in metrics.items() if name.startswith("logged/")
    }
    if (calls := metrics.get("tools/calls")) is not None:
        logs["tools/call_frequency"] = calls
        logs["tools/failure_frequency"] = calls and metrics["tools/failures"] / calls
    return logs


def _moments(values: Sequence[float]) -> tuple[float, float]:
    return fmean(values) if values else math.nan, stdev(values) if len(values) > 1 else math.nan


def _reply_length(args: GRPOConfig) -> int:
    length = (args.generation_kwargs or {}).get("max_new_tokens", args.max_completion_length)
    if length is None:
        raise args.refusal("max_completion_length", "; give a number")
    return int(length)


def _lora_section(config: Any) -> dict[str, Any]:
    if type(config) is not LoraConfig:
        raise InputError(f"proctor.trl lacks peft_config={type(config).__name__}; it has LoraConfig")
    defaults = asdict(LoraConfig())
    options = {
        key: sorted(value) if isinstance(value, set) else getattr(value, "value", value)
        for key, value in asdict(config).items()
        if key not in _SET_BY_PEFT
        and (value != defaults[key] or key in ("target_modules", "lora_alpha", "r"))
    }
    targets = (
        {"targets": options.pop("target_modules")} if isinstance(options["target_modules"], list) else {}
    )
    return {"rank": options.pop("r"), "alpha": math.ceil(config.lora_alpha), **targets, "options": options}
