"""A language model's gain by GRPO, and the time and memory of a step beside TRL's."""

import json
import random
import resource
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch

import proctor
from benchmarks.figures import Figure, in_parallel, interval
from benchmarks.runs import SEEDS
from examples.largest import MODEL, recipe
from proctor.exam.statistics import estimate
from proctor.runs.metrics import read_metrics

GROUPS = 1
GROUP_SIZE = 8
NEW_TOKENS = 128
STEPS = 3
_WORDS = "the a ship river king dog road night city storm door song old red cold found lost near under with"


def gain(data: Path) -> Iterator[Figure]:
    """Each seed has one core, so the time on two is shorter."""
    runs = in_parallel(_teach, SEEDS)
    accuracy = {player: [scores[player] for scores, _ in runs] for player in runs[0][0]}
    lead = estimate([scores["grpo"] - scores["untrained"] for scores, _ in runs])
    minutes = max(seconds for _, seconds in runs) / 60
    met = lead.mean >= 0.2 and minutes < 30
    details = {"by_seed": accuracy, "gain": interval(lead), "minutes": minutes}
    target = "20 points more, in 30 minutes"
    yield Figure("lm_accuracy", fmean(accuracy["grpo"]), fmean(accuracy["untrained"]), target, met, details)


def step(data: Path) -> Iterator[Figure]:
    """In a process each, in turn. TRL's time is its quicker setting's, and its memory its leaner's."""
    trainers = _ours, partial(_theirs, checkpointing=False), partial(_theirs, checkpointing=True)
    ours, *theirs = (in_parallel(_measure, [trainer])[0] for trainer in trainers)
    ratio, least = (
        min(each["seconds"] for each in theirs) / ours["seconds"],
        min(each["mb"] for each in theirs),
    )
    details = {"ours": ours, "trl": theirs[0], "trl_checkpointing": theirs[1]}
    yield Figure("lm_step_speed", ratio, 1.0, ">= 2x", ratio >= 2, details)
    yield Figure("lm_step_memory_mb", ours["mb"], least, "no more than TRL", ours["mb"] <= least)


def _teach(seed: int) -> tuple[dict[str, float], float]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        exam = proctor.train(
            recipe(folder), Path(folder) / "run", overrides={"seed": seed}, device="cpu"
        ).exam
    assert exam is not None
    return {player: row["success"].mean for player, row in exam.results.items()}, time.perf_counter() - start


class _Clock:
    """The reward function. It is noise, so that no group is flat, and it notes when each step has sampled."""

    __name__ = "clock"

    def __init__(self) -> None:
        self.rng = random.Random(0)
        self.times: list[float] = []

    def __call__(self, completions: list[Any], **columns: Any) -> list[float]:
        self.times += [time.perf_counter()] * len(completions)
        return [self.rng.random() for _ in completions]


def _measure(trainer: Any) -> dict[str, float]:
    """Prompts of about 128 tokens, which share only the chat template's opening."""
    torch.set_num_threads(2)
    rng, clock = random.Random(0), _Clock()
    texts = (
        " ".join(rng.choices(_WORDS.split(), k=90)) + ". Tell a long story about it." for _ in range(200)
    )
    rows = [{"prompt": [{"role": "user", "content": text}]} for text in texts]
    with tempfile.TemporaryDirectory() as folder:
        tokens, skipped = trainer(rows, clock, Path(folder))
    starts = clock.times[skipped :: GROUPS * GROUP_SIZE][:STEPS]
    seconds = median(later - earlier for earlier, later in pairwise(starts))
    return {
        "seconds": seconds,
        "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "tokens": tokens,
    }


def _ours(rows: list[Any], clock: _Clock, folder: Path) -> tuple[float, int]:
    """Returns the mean length of a reply, and how many were scored before the first step."""
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    grpo = {"steps": STEPS, "groups": GROUPS, "group_size": GROUP_SIZE, "validation_problems": 1}
    plan = {
        "task": {"name": "prompts", "file": folder / "prompts.jsonl", "reward": clock},
        "model": {"name": MODEL, "max_new_tokens": NEW_TOKENS},
        "grpo": grpo | {"objective": {"weights": "token", "kl": 0}},
        "monitor": {"probe_problems": 0},
    }
    run = proctor.train(plan, folder / "run", device="cpu").run
    return fmean(row.values["tokens"] for row in read_metrics(run)[1:]), 1


def _theirs(rows: list[Any], clock: _Clock, folder: Path, *, checkpointing: bool) -> tuple[float, int]:
    import trl
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import PrinterCallback

    config = trl.GRPOConfig(
        str(folder),
        max_steps=STEPS,
        num_generations=GROUP_SIZE,
        per_device_train_batch_size=GROUP_SIZE,
        gradient_accumulation_steps=GROUPS,
        max_completion_length=NEW_TOKENS,
        gradient_checkpointing=checkpointing,
        model_init_kwargs={"dtype": "float32"},
        bf16=False,
        use_cpu=True,
        disable_tqdm=True,
        save_strategy="no",
        report_to=[],
    )
    adapter = LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
    trainer = trl.GRPOTrainer(MODEL, clock, config, Dataset.from_list(rows), peft_config=adapter)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return trainer.state.log_history[-1]["completions/mean_length"], 0
