"""One stage's last and best checkpoints."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from proctor.core.errors import InputError
from proctor.runs.storage import retrieve, store


@dataclass(frozen=True)
class Position:
    """How far a stage has come. Step 0 is before any update, and -1 before that was scored."""

    step: int = -1
    best_step: int = -1
    best_score: float | None = None


class Checkpoints:
    """`last.safetensors` is what a resume needs; `best.safetensors` has the weights that scored highest."""

    def __init__(self, folder: Path, network: nn.Module, optimiser: Optimizer) -> None:
        self.last, self.best = folder / "last.safetensors", folder / "best.safetensors"
        self.network, self.optimiser = network, optimiser
        self.position = Position()
        if self.last.exists():
            state = retrieve(self.last)
            restore_weights(self.last, state, network)
            optimiser.load_state_dict(state["optimiser"])
            self.position = Position(**state["position"])

    def save(self, step: int, score: float | None = None) -> None:
        """Record that `step` is done, with its validation score (higher is better) if it has one."""
        weights = dict(self.network.state_dict())
        record = -math.inf if self.position.best_score is None else self.position.best_score
        self.position = replace(self.position, step=step)
        # Best goes first. If a crash falls between the two, the replayed steps write the same file again.
        if score is not None and score > record:
            self.position = Position(step, step, score)
            store(self.best, {"weights": weights, "position": asdict(self.position)})
        state = {
            "weights": weights,
            "position": asdict(self.position),
            "optimiser": self.optimiser.state_dict(),
        }
        store(self.last, state)

    def keep_best(self) -> None:
        load_weights(self.best, self.network)


def load_weights(path: Path, network: nn.Module) -> None:
    """Set the network's weights from a checkpoint."""
    restore_weights(path, retrieve(path), network)


def restore_weights(path: Path, content: Any, network: nn.Module) -> None:
    """The same, from what has been read of it already."""
    try:
        network.load_state_dict(content["weights"])
    except (RuntimeError, KeyError, TypeError) as error:
        detail = str(error).splitlines()[-1].strip()[:200]
        raise InputError(f"{path}: these weights are for another network ({detail})") from None
