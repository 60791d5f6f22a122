"""The time and memory of a step beside TRL's. One script is run under both imports."""

import random
import resource
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
from peft import LoraConfig
from transformers import PrinterCallback, TrainerCallback

from benchmarks.figures import Figure, in_parallel

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 3
_WORDS = "the a ship river king dog road night city storm door song old red cold found lost near under with"


def trainer_of(library: str, rows: list[Any], reward: Any, folder: str, **settings: Any) -> Any:
    """Return a library's trainer. TRL gets its fastest settings: no checkpointing, and bfloat16 only where
    the processor has instructions for it."""
    from datasets import Dataset

    trl = import_module(library)
    quickest = {"bf16": torch.cpu._is_avx512_bf16_supported(), "gradient_checkpointing": False}
    quiet = {"disable_tqdm": True, "save_strategy": "no", "report_to": []}
    dtype = {"dtype": "bfloat16" if quickest["bf16"] else "float32"}
    config = trl.GRPOConfig(folder, use_cpu=True, model_init_kwargs=dtype, **quickest, **quiet, **settings)
    adapter = LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
    trainer = trl.GRPOTrainer(MODEL, reward, config, Dataset.from_list(rows), peft_config=adapter)
    trainer.remove_callback(PrinterCallback)
    return trainer


class Clock(TrainerCallback):
    """Notes the processor's time at the start of training and at the end of each step."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_begin(self, *arguments: Any, **keywords: Any) -> None:
        self.times.append(time.process_time())

    on_step_end = on_train_begin


def step(tokens: int, data: Path) -> Iterator[Figure]:
    """Each library has a process of its own and one thread. The first step, which warms up, is not
    counted."""
    ours, theirs = (
        in_parallel(partial(_measure, tokens), [library])[0] for library in ("proctor.trl", "trl")
    )
    speed = theirs["seconds"] / ours["seconds"]
    memory = ours["mb"] / theirs["mb"]
    yield Figure(f"lm_step_speed_{tokens}", speed, 1.0, ">= 2x", speed >= 2, {"ours": ours, "trl": theirs})
    yield Figure(f"lm_step_memory_{tokens}", memory, 1.0, "at most half of TRL's", memory <= 0.5)


def _measure(tokens: int, library: str) -> dict[str, float]:
    """A step is TRL's default: one group of eight. The prompts have about 128 tokens, and the reward is
    noise, so that no group is flat."""
    torch.set_num_threads(1)
    rng = random.Random(0)
    texts = (" ".join(rng.choices(_WORDS.split(), k=90)) + ". Tell a long story about it." for _ in range(20))
    rows = [{"prompt": [{"role": "user", "content": text}]} for text in texts]

    def noise(completions: list[Any], **columns: Any) -> list[float]:
        return [rng.random() for _ in completions]

    with tempfile.TemporaryDirectory() as folder:
        trainer = trainer_of(
            library, rows, noise, folder, max_steps=STEPS, max_completion_length=tokens, logging_steps=STEPS
        )
        trainer.add_callback(clock := Clock())
        trainer.train()
    return {
        "seconds": median(later - earlier for earlier, later in pairwise(clock.times[1:])),
        "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "tokens": trainer.state.log_history[0]["completions/mean_length"],
    }
