"""Training runs that benchmarks share. One that is there already is used, or resumed."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import proctor
from proctor.runs.folder import RunFolder

SEEDS = (0, 1, 2)


def finished(job: tuple[Path, Any, Mapping[str, Any]]) -> Path:
    """The run at this path, of this recipe with these overrides."""
    out, recipe, overrides = job
    if not RunFolder(out).has_finished("cloning" if overrides.get("grpo") is False else "grpo"):
        proctor.train(recipe, out, overrides=overrides, resume=out.exists(), device="cpu")
    return out


def share_data(first: Path, run: Path, stage: str, seed: int) -> None:
    """Begin a run that has not begun, with the first one's recipe and the records that it made for a
    stage."""
    if first.exists() and not run.exists():
        shutil.copytree(RunFolder(first).data(stage), RunFolder(run).data(stage), copy_function=os.link)
        RunFolder(run).write_recipe(RunFolder(first).recipe() | {"seed": seed})
