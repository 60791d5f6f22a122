"""This module reads a user's folder of feasible models, and splits it for training and evaluation."""

from pathlib import Path

import numpy as np

from proctor import InputError
from proctor.apps.lp.formats.files import is_model_file, read_model
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.problems.generators import FeasibleModel
from proctor.apps.lp.solvers.highs import Budget, screen
from proctor.extend import Split, digest, split_of

_NEEDED: tuple[Split, ...] = ("train", "exam")


class ModelLibrary:
    """The hash of a model's numbers gives its split, so no model moves when the folder changes."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"task.models: {folder} is not a folder")
        # Keyed by content, so that a copy under another name cannot carry a model into a second split.
        models = {
            _fingerprint(model): model
            for model in map(_feasible, filter(is_model_file, sorted(folder.rglob("*"))))
        }
        self.splits: dict[Split, list[Model]] = {"train": [], "validation": [], "exam": []}
        for key in sorted(models):
            self.splits[split_of(str(key))].append(models[key])
        if empty := next((split for split in _NEEDED if not self.splits[split]), None):
            raise InputError(
                f"task.models: {folder} holds {len(models)} distinct .lp or .mps models, and none falls in "
                f"the {empty} split, as each is placed by the hash of its numbers; add more, about 20 in all"
            )

    def draw(self, split: Split, rng: np.random.Generator) -> FeasibleModel:
        """Draw a model of a split. If validation has none, it uses training's models with new faults."""
        models = self.splits[split] or self.splits["train"]
        return FeasibleModel(models[rng.integers(len(models))])


def _feasible(path: Path) -> Model:
    model = read_model(path)
    status = screen(model.relaxation(), Budget()).status
    if status != "optimal" or not model.rows:
        found = f"is {status}" if model.rows else "has no constraints"
        raise InputError(f"task.models: {path} {found}; faults can only be planted in models that solve")
    return model


def _fingerprint(model: Model) -> int:
    """Hash a model so that reordering or renaming its rows and columns makes no difference."""
    return digest(
        *(
            np.sort(part + 0.0).tobytes().hex()
            for part in (model.lower, model.upper, model.matrix.data, model.cost)
        )
    )
