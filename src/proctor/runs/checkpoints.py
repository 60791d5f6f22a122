"""The one keeper of a stage's last and best checkpoints, for every kind of learner."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from torch import nn
from torch.optim import Optimizer

from proctor.core.parallel import distributed
from proctor.core.parallel.sharding import gather_full, shard_like
from proctor.runs.serialization import load_data, save_data
from proctor.runs.weights import load_weights, set_weights

_save = distributed.on_rank_zero(save_data)


class Saveable(Protocol):
    """A learner's state. Its checkpoints hold the weights of `network` under the key 'weights'."""

    network: nn.Module

    def checkpoint(self, *, resumable: bool) -> dict[str, Any]:
        """Return what acting needs or, if `resumable`, all that learning on needs."""

    def restore(self, content: Mapping[str, Any], source: Path) -> None: ...

    def roll_back(self, content: Mapping[str, Any], source: Path) -> None:
        """Restore only the weights and the optimiser."""


@dataclass
class NetworkState:
    """The state of a network that one torch optimiser trains."""

    network: nn.Module
    optimiser: Optimizer

    def checkpoint(self, *, resumable: bool) -> dict[str, Any]:
        weights = {"weights": dict(self.network.state_dict())}
        return weights | ({"optimiser": gather_full(self.optimiser.state_dict())} if resumable else {})

    def restore(self, content: Mapping[str, Any], source: Path) -> None:
        set_weights(self.network, content["weights"], source)
        parameters = [each for group in self.optimiser.param_groups for each in group["params"]]
        for at, own in content["optimiser"].get("state", {}).items():
            own |= {name: shard_like(value, parameters[at]) for name, value in own.items()}
        self.optimiser.load_state_dict(content["optimiser"])

    roll_back = restore


@dataclass(frozen=True)
class Position:
    """How far a stage has come. Step 0 is before any update, and -1 is before that was scored."""

    step: int = -1
    best_step: int = -1
    best_score: float | None = None
    code_version: int = 0
    """The version of the verifier's code that gave the best score."""


class Checkpoints:
    """Keeps `last.safetensors`, which a resume needs, and `best.safetensors`, which validated highest."""

    def __init__(self, folder: Path, learner: Saveable) -> None:
        self.last = folder / "last.safetensors"
        self.best = folder / "best.safetensors"
        self.learner = learner
        self.position = Position()
        self.extras: dict[str, Any] = {}
        """Whatever else the stage saved with its last checkpoint."""

    def resume(self) -> None:
        """Restore the learner from the last checkpoint, if there is one."""
        if self.last.exists():
            content = load_data(self.last)
            self.learner.restore(content, self.last)
            # An agent's checkpoint of format 1 has these two in place of a position.
            position = content.get("position") or {
                "step": content["steps"],
                "best_score": content.get("best_score"),
            }
            self.position = Position(**position)
            self.extras = content.get("extras", {})

    def save(self, step: int, score: float | None = None, extras: dict[str, Any] | None = None) -> None:
        """Record that `step` is done, with its validation score if it has one. A higher score is better."""
        # The best goes first. If a crash falls between the two, the replayed steps write the same file again.
        if score is not None:
            self.offer(step, score)
        self.position = replace(self.position, step=step)
        self.extras = extras or {}
        self.write(self.last, resumable=True)

    def offer(self, step: int, score: float) -> None:
        """Keep the present weights as the best, unless the best scored higher.

        On a tie the later weights are kept, as they are the steadier. But only a gain displaces those of step
        0.
        """
        best = self.position.best_score
        if best is None or score > best or (score == best and self.position.best_step != 0):
            self.position = replace(self.position, step=step, best_step=step, best_score=score)
            self.write(self.best, resumable=False)

    def write(self, path: Path, *, resumable: bool) -> None:
        content = self.learner.checkpoint(resumable=resumable) | {"position": asdict(self.position)}
        _save(path, content | ({"extras": self.extras} if resumable else {}))

    def rescore_best(self, validate: Callable[[], float]) -> None:
        """Validate the best checkpoint again, by lending its weights to the learner."""
        network = self.learner.network
        own = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        try:
            self.load_best()
            self.position = replace(self.position, best_score=validate())
        finally:
            network.load_state_dict(own)

    def rescore_if_code_changed(self, code_version: int, validate: Callable[[], float]) -> None:
        """Score the best again if the verifier's code has changed, so that later steps are compared
        fairly."""
        if code_version != self.position.code_version and self.position.best_score is not None:
            self.rescore_best(validate)
        self.position = replace(self.position, code_version=code_version)

    def forget_best(self) -> None:
        """Let the next score that is saved become the best."""
        self.position = replace(self.position, best_score=None)

    def load_best(self) -> None:
        load_weights(self.best, self.learner.network)

    def amend_best(self) -> None:
        """Put the learner's present weights in the best checkpoint."""
        _save(self.best, load_data(self.best) | self.learner.checkpoint(resumable=False))

    def mark(self, step: int) -> None:
        """Keep the present state, to roll back to."""
        self.write(self._marked(step), resumable=True)

    @distributed.on_rank_zero
    def keep_marks(self, steps: Collection[int]) -> None:
        for path in set(self.last.parent.glob("step-*.safetensors")) - set(map(self._marked, steps)):
            path.unlink()

    def roll_back(self, step: int) -> None:
        """Return to a marked step. A best checkpoint from after it no longer counts."""
        self.learner.roll_back(load_data(self._marked(step)), self._marked(step))
        if self.position.best_step > step:
            self.forget_best()

    def _marked(self, step: int) -> Path:
        return self.last.with_name(f"step-{step}.safetensors")
