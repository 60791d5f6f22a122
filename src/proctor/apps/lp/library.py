"""A user's folder of feasible models, split by file."""

from pathlib import Path

import numpy as np

from proctor.apps.lp.files import is_model_file, read_model
from proctor.apps.lp.generators import Base
from proctor.apps.lp.model import Model
from proctor.apps.lp.solver import Budget, screen
from proctor.core.errors import InputError
from proctor.core.problems import digest
from proctor.core.task import Split


class ModelLibrary:
    """A fifth of the models are for the exam and a tenth for validation, and at least one for each."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"task.models: {folder} is not a folder")
        # Keyed by content, so that a copy under another name cannot carry a model into a second split.
        models = {
            _fingerprint(model): model
            for model in map(_feasible, filter(is_model_file, sorted(folder.rglob("*"))))
        }
        if len(models) < 3:
            raise InputError(
                f"task.models: {folder} holds {len(models)} distinct .lp or .mps models, and training, "
                "validation and the exam need one each"
            )
        ordered = [models[key] for key in sorted(models)]
        exam, validation = max(1, len(ordered) // 5), max(1, len(ordered) // 10)
        self.splits: dict[Split, list[Model]] = {
            "exam": ordered[:exam],
            "validation": ordered[exam : exam + validation],
            "train": ordered[exam + validation :],
        }

    def draw(self, split: Split, rng: np.random.Generator) -> Base:
        return Base(self.splits[split][rng.integers(len(self.splits[split]))])


def _feasible(path: Path) -> Model:
    model = read_model(path)
    status = screen(model.relaxation(), Budget()).status
    if status != "optimal" or not model.rows:
        found = f"is {status}" if model.rows else "has no constraints"
        raise InputError(f"task.models: {path} {found}; faults can only be planted in models that solve")
    return model


def _fingerprint(model: Model) -> int:
    """The same for a model whose rows or columns were reordered or renamed."""
    return digest(
        *(
            np.sort(part + 0.0).tobytes().hex()
            for part in (model.lower, model.upper, model.matrix.data, model.cost)
        )
    )
