"""One stage's last and best checkpoints."""

import math
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.core.parallel.sharding import gather_full, shard_like
from proctor.runs.serialization import load_data, save_data
from proctor.runs.weights import load_weights

_store = distributed.on_rank_zero(save_data)


@dataclass(frozen=True)
class Position:
    """How far a stage has come. Step 0 is before any update, and -1 before that was scored."""

    step: int = -1
    best_step: int = -1
    best_score: float | None = None
    code_version: int = 0
    """That of the verifier which gave the best score."""


class Checkpoints:
    """`last.safetensors` is what a resume needs; `best.safetensors` has the weights that scored highest."""

    def __init__(self, folder: Path, network: nn.Module, optimiser: Optimizer) -> None:
        self.last = folder / "last.safetensors"
        self.best = folder / "best.safetensors"
        self.network = network
        self.optimiser = optimiser
        self.position = Position()
        self.extras: dict[str, Any] = {}
        """What else the stage saved."""
        if self.last.exists():
            state = self._restore(self.last)
            self.position = Position(**state["position"])
            self.extras = state.get("extras", {})

    def save(self, step: int, score: float | None = None, extras: dict[str, Any] | None = None) -> None:
        """Record that `step` is done, with its validation score (higher is better) if it has one."""
        state = self._state()
        record = -math.inf if self.position.best_score is None else self.position.best_score
        self.position = replace(self.position, step=step)
        # Best goes first. If a crash falls between the two, the replayed steps write the same file again.
        if score is not None and score > record:
            self.position = replace(self.position, best_step=step, best_score=score)
            _store(self.best, {"weights": state["weights"], "position": asdict(self.position)})
        _store(self.last, state | {"position": asdict(self.position), "extras": extras or {}})

    def mark(self, step: int) -> None:
        """Keep the present weights and optimiser, to roll back to."""
        _store(self._marked(step), self._state())

    @distributed.on_rank_zero
    def keep_marks(self, steps: Collection[int]) -> None:
        for path in set(self.last.parent.glob("step-*.safetensors")) - set(map(self._marked, steps)):
            path.unlink()

    def roll_back(self, step: int) -> None:
        """Return to a marked step. A best checkpoint from after it no longer counts."""
        self._restore(self._marked(step))
        if self.position.best_step > step:
            self.forget_best()

    def forget_best(self) -> None:
        """The next score saved becomes the best."""
        self.position = replace(self.position, best_score=None)

    def rescore_best(self, score: Callable[[], float], code_version: int) -> None:
        """Score the best weights again if the verifier has changed, so that later ones are compared
        fairly."""
        if code_version != self.position.code_version and self.position.best_score is not None:
            self.keep_best()
            self.position = replace(self.position, best_score=score())
            load_weights(self.last, self.network)
        self.position = replace(self.position, code_version=code_version)

    def keep_best(self) -> None:
        load_weights(self.best, self.network)

    def amend_best(self) -> None:
        """The network's present weights take the best ones' place."""
        _store(self.best, load_data(self.best) | {"weights": dict(self.network.state_dict())})

    def _marked(self, step: int) -> Path:
        return self.last.with_name(f"step-{step}.safetensors")

    def _state(self) -> dict[str, Any]:
        return {
            "weights": dict(self.network.state_dict()),
            "optimiser": gather_full(self.optimiser.state_dict()),
        }

    def _restore(self, path: Path) -> Any:
        state = load_data(path)
        restore_weights(path, state, self.network)
        parameters = [each for group in self.optimiser.param_groups for each in group["params"]]
        for at, own in state["optimiser"].get("state", {}).items():
            own |= {name: shard_like(value, parameters[at]) for name, value in own.items()}
        self.optimiser.load_state_dict(state["optimiser"])
        return state


def restore_weights(path: Path, content: Any, network: nn.Module) -> None:
    """The same, from what has been read of it already."""
    try:
        network.load_state_dict(content["weights"])
    except (RuntimeError, KeyError, TypeError) as error:
        detail = str(error).splitlines()[-1].strip()[:200]
        raise InputError(f"{path}: these weights are for another network ({detail})") from None
