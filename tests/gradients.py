"""Trains small runs and keeps the gradient of each update. Under torchrun it does so on several ranks."""

import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

import proctor
from proctor.core.parallel.sharding import gather_full
from tests.toys import small_recipe


def recipes(model=None, prompts=None):
    """Each with whether several ranks shard it. Odd sizes leave the ranks unequal shares."""
    yield (
        "network",
        small_recipe() | {"stages": {}, "grpo": {"steps": 2, "groups": 5}, "exam": {"episodes": 9}},
        False,
    )
    for name, lora in (("adapter", {"rank": 2}), ("whole", False)) if model else ():
        settings = {
            "name": model,
            "max_new_tokens": 3,
            "dtype": "float32",
            "lora": lora,
            "gradient_checkpointing": not lora,
        }
        recipe = {
            "task": {"name": "prompts", "file": str(prompts), "reward": "tests.gradients:digits_said"},
            "model": settings,
            "batch": 1,
            "monitor": False,
            "demonstrations": {"problems": 6, "validation_problems": 1},
            "cloning": {"epochs": 1, "batch_size": 5, "micro_batch": 2},
            "grpo": {"steps": 2, "groups": 3, "group_size": 3, "micro_batch": 2, "validation_problems": 1},
            "exam": {"episodes": 3},
        }
        yield name, recipe, True


def digits_said(completions, **columns):
    return [float(sum(map(ord, str(each))) % 7) for each in completions]


def record(folder, *model, steps=2):
    """A run that is in the folder already is resumed."""
    several, found = "LOCAL_RANK" in os.environ, {}

    def keep(optimiser, *details):
        own = [
            gather_full(each.grad) for each in optimiser.param_groups[0]["params"] if each.grad is not None
        ]
        found[f"{name} {len(found):03}"] = torch.cat([each.flatten() for each in own])

    with register_optimizer_step_pre_hook(keep):
        for name, recipe, shard in recipes(*model):
            options = {"overrides": {"grpo.steps": steps}, "resume": True, "shard": shard and several}
            proctor.train(recipe, Path(folder, name), device="cpu", **options)
    if os.environ.get("RANK", "0") == "0":
        save_file(found, Path(folder, f"gradients-{steps}"))
    return found


def largest_gap(ours, theirs):
    assert ours.keys() == theirs.keys()
    return max(float((ours[name] - each).norm() / each.norm()) for name, each in theirs.items())


if __name__ == "__main__":
    record(*sys.argv[1:])
    if (begun := Path(sys.argv[1]).with_name("begun")).exists():
        record(begun, *sys.argv[2:], steps=3)
