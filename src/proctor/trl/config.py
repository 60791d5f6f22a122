"""TRL's `GRPOConfig`, with its names and defaults. What would change results and is lacking is refused."""

import json
import logging
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from proctor.core.errors import InputError, did_you_mean
from proctor.core.nets.device import choose_device

_LACKING: dict[str, Any] = {
    "accelerator_config": None, "auto_find_batch_size": False, "average_tokens_across_devices": True,
    "cast_lm_head_to_fp32": False, "data_seed": None, "deepspeed": None, "delta": None, "entropy_coef": 0.0,
    "eval_delay": 0, "fsdp": None, "fsdp_config": None, "ignore_data_skip": False,
    "label_smoothing_factor": 0.0,
    "load_best_model_at_end": False, "log_completions_hub_repo": None, "lr_scheduler_kwargs": None,
    "multi_objective_aggregation": "sum_then_normalize", "neftune_noise_alpha": None,
    "off_policy_mask_threshold": None, "optim_args": None, "optim_target_modules": None,
    "parallelism_config": None, "push_to_hub": False, "repetition_penalty": 1.0, "router_aux_loss_coef": None,
    "sync_ref_model": False, "top_entropy_quantile": 1.0, "train_sampling_strategy": "random",
    "trust_remote_code": False, "use_adaptive_entropy": False,
}  # fmt: skip
"""These arguments are accepted only at their defaults."""
_WITHOUT_EFFECT = (
    *("activation_checkpointing_kwargs", "batch_eval_metrics", "bf16_full_eval", "cache_implementation"),
    *(
        "dataloader_",
        "ddp_",
        "debug",
        "do_",
        "ds3_",
        "enable_jit_checkpoint",
        "entropy_coef_",
        "entropy_target",
    ),
    *("eval_accumulation_steps", "eval_do_concat_batches", "eval_use_gather_object", "fp16_full_eval"),
    *("full_determinism", "gradient_checkpointing_kwargs", "greater_is_better", "hub_", "include_"),
    *("label_names", "length_column_name", "liger_kernel_config", "local_rank", "log_level", "log_level_"),
    *("log_multimodal", "log_on_each_node", "log_unique_prompts", "logging_dir", "logging_nan_inf_filter"),
    *(
        "metric_for_best_model",
        "overwrite_output_dir",
        "pad_to_multiple_of",
        "prediction_loss_only",
        "project",
    ),
    *("ref_model_", "remove_unused_columns", "restore_callback_states_from_checkpoint", "run_name", "sapo_"),
    *("save_on_each_node", "save_only_model", "skip_memory_metrics", "tf32", "torch_", "trackio_"),
    *("transformers_continuous_batching_config", "use_cache", "use_liger_kernel", "use_transformers_"),
    *("vespo_", "vllm_"),
)
"""These names, and prefixes that end in an underscore, are about plumbing or about a feature that is
refused."""


if TYPE_CHECKING:
    _Options: TypeAlias = dict[str, Any] | None
else:
    # Transformers' HfArgumentParser takes such a field as JSON, and cannot read a generic type.
    _Options = str | None


@dataclass
class _Arguments:
    output_dir: str | None = None
    seed: int = 42
    use_cpu: bool = False
    model_init_kwargs: _Options = None
    bf16: bool | None = None
    fp16: bool = False
    gradient_checkpointing: bool | None = None
    activation_checkpointing: bool | None = None
    disable_dropout: bool = False

    num_train_epochs: float = 3.0
    max_steps: int = -1
    shuffle_dataset: bool = True
    per_device_train_batch_size: int = 8
    gradient_accumulation_steps: int = 1
    generation_batch_size: int | None = None
    steps_per_generation: int | None = None
    num_iterations: int = 1

    num_generations: int = 8
    max_completion_length: int | None = 512
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int | None = 0
    min_p: float | None = None
    generation_kwargs: _Options = None
    chat_template_kwargs: _Options = None
    max_tool_calling_iterations: int | None = None
    use_vllm: bool = False
    vllm_structured_outputs_regex: str | None = None

    loss_type: str = "dapo"
    beta: float = 0.0
    use_bias_correction_kl: bool = True
    epsilon: float = 0.2
    epsilon_high: float | None = None
    importance_sampling_level: str = "token"
    scale_rewards: str = "group"
    reward_weights: list[float] | None = None
    mask_truncated_completions: bool = False

    optim: str = "adamw_torch_fused"
    learning_rate: float = 1e-6
    lr_scheduler_type: str = "linear"
    warmup_steps: float = 0
    warmup_ratio: float | None = None
    weight_decay: float = 0.0
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    adam_epsilon: float = 1e-8
    max_grad_norm: float = 1.0

    logging_strategy: str = "steps"
    logging_steps: float = 10
    logging_first_step: bool = False
    log_completions: bool = False
    num_completions_to_print: int | None = None
    disable_tqdm: bool | None = None
    report_to: str | None = "none"
    eval_strategy: str = "no"
    eval_steps: float | None = None
    eval_on_start: bool = False
    per_device_eval_batch_size: int = 8
    num_generations_eval: int | None = None
    save_strategy: str = "steps"
    save_steps: float = 500
    save_total_limit: int | None = None
    resume_from_checkpoint: str | None = None

    exam_problems: int = 200
    """This is Proctor's own: the most prompts in the exam that follows training. With 0 there is none."""
    monitor: bool = True
    """This is Proctor's own: whether to run the probe and the monitor, which call the reward functions
    too."""
    success_at: float | None = None
    """This is Proctor's own: the first reward function's score that counts as success."""


class GRPOConfig(_Arguments):
    """Takes the arguments of TRL's `GRPOConfig`, and of transformers' `TrainingArguments`."""

    def __init__(self, output_dir: str | None = None, **given: Any) -> None:
        known = {field.name for field in fields(_Arguments)}
        super().__init__(output_dir, **{name: value for name, value in given.items() if name in known})
        vars(self).update(_LACKING)
        for name in given.keys() - known:
            if name not in _LACKING and not is_without_effect(name):
                raise InputError(f"GRPOConfig has no argument '{name}'; {did_you_mean(name, known)}")
            setattr(self, name, given[name])
        self.__post_init__()

    def __post_init__(self) -> None:
        self.output_dir = str(self.output_dir or "trainer_output")
        for name in ("model_init_kwargs", "generation_kwargs", "chat_template_kwargs"):
            setattr(self, name, json.loads(given) if isinstance(given := getattr(self, name), str) else given)
        self.local_rank = int(os.environ.get("LOCAL_RANK", 0))
        self.check()

    @property
    def process_index(self) -> int:
        return int(os.environ.get("RANK", 0))

    @property
    def should_log(self) -> bool:
        return not self.process_index

    should_save = should_log

    @property
    def device(self) -> torch.device:
        return choose_device("cpu" if self.use_cpu else "auto")

    @property
    def n_gpu(self) -> int:
        return int(self.device.type == "cuda")

    def get_process_log_level(self) -> int:
        return logging.WARNING

    def main_process_first(self, local: bool = True, desc: str = "") -> AbstractContextManager[None]:
        """The ranks meet only in `train`, so each prepares its own data."""
        return nullcontext()

    def to_json_string(self) -> str:
        return json.dumps(self.to_dict(), indent=2, default=str)

    @property
    def world_size(self) -> int:
        return int(os.environ.get("WORLD_SIZE", 1))

    @property
    def update_size(self) -> int:
        """The number of completions in one update of the weights."""
        return self.per_device_train_batch_size * self.world_size * self.gradient_accumulation_steps

    @property
    def generation_size(self) -> int:
        """The number of completions that are sampled together."""
        steps = self.steps_per_generation or self.gradient_accumulation_steps
        return self.generation_batch_size or self.per_device_train_batch_size * self.world_size * steps

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def check(self) -> None:
        """Refuse, by name, any setting that Proctor cannot honour."""
        for name, default in _LACKING.items():
            if (value := getattr(self, name, default)) != default and (
                default is not None or value not in ("", [], {})
            ):
                raise self.refusal(name)
        weighs_by_batch = ("bnpo",) if self.gradient_accumulation_steps == 1 else ()
        for name, allowed in {
            "loss_type": ("dapo", "grpo", "dr_grpo", *weighs_by_batch),
            "importance_sampling_level": ("token", "sequence"),
            "scale_rewards": ("group", "batch", "none", True, False),
            "optim": ("adamw_torch", "adamw_torch_fused"),
            "lr_scheduler_type": ("linear", "cosine", "constant", "constant_with_warmup"),
            "vllm_structured_outputs_regex": (None,),
            **dict.fromkeys(("logging_strategy", "eval_strategy", "save_strategy"), ("no", "steps", "epoch")),
        }.items():
            if getattr(self, name) not in allowed:
                raise self.refusal(name, f"; it has {', '.join(map(repr, allowed))}")
        for section, allowed in (
            (
                "generation_kwargs",
                ("stop_strings", "top_p", "top_k", "min_p", "temperature", "max_new_tokens"),
            ),
            (
                "model_init_kwargs",
                ("dtype", "torch_dtype", "revision", "attn_implementation", "device_map", "use_cache"),
            ),
        ):
            for key in (getattr(self, section) or {}).keys() - allowed:
                cure = "; set HF_TOKEN" if key == "token" else ", which would change results"
                raise InputError(f"proctor.trl lacks {section}['{key}']{cure}")
        if self.generation_batch_size and self.steps_per_generation:
            raise InputError("give only one of generation_batch_size and steps_per_generation")
        if self.num_generations < 2 or self.generation_size % self.num_generations:
            raise InputError(
                f"num_generations ({self.num_generations}) must be 2 or more, and divide the batch "
                f"({self.generation_size})"
            )
        is_split = self.generation_size != self.update_size
        if self.generation_size % self.update_size or (is_split and self.update_size % self.num_generations):
            name = "generation_batch_size" if self.generation_batch_size else "steps_per_generation"
            raise self.refusal(name, "; a generation must be whole updates, each of whole groups")

    def refusal(self, name: str, cure: str = "") -> InputError:
        return InputError(
            f"proctor.trl lacks {name}={getattr(self, name)!r:.60}, which would change results{cure}"
        )


def is_without_effect(name: str) -> bool:
    return any(name.startswith(each) if each.endswith("_") else name == each for each in _WITHOUT_EFFECT)
