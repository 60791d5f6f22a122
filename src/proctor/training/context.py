"""What every stage of one run shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import nn
from torch.optim import Optimizer

from proctor.core.errors import InputError
from proctor.core.problems import Ticket, once, tickets
from proctor.core.task import Split
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Alert
from proctor.runs.metrics import MetricLog
from proctor.training.trainee import Trainee
from proctor.training.workers import Workers


@dataclass(frozen=True)
class Context:
    run: RunFolder
    log: MetricLog
    trainee: Trainee
    workers: Workers
    levels: Sequence[str]
    on_alert: Callable[[Alert], object] | None = None

    @property
    def seed(self) -> int:
        return self.trainee.seed

    def tickets(self, split: Split, count: int, *stream: object) -> list[Ticket]:
        return once(self.trainee.task, tickets(split, self.levels, count, self.seed, *stream))

    def resume(self, stage: str, network: nn.Module, optimiser: Optimizer) -> Checkpoints:
        """Put the network, the optimiser and the log back to the stage's last checkpoint, if it has one."""
        checkpoints = Checkpoints(self.run.checkpoints(stage), network, optimiser)
        self.log.rewind(stage, checkpoints.position.step)
        return checkpoints


class Diverged(InputError):
    """A gradient was not finite. The weights are as they were."""


def descend(network: nn.Module, optimiser: Optimizer, max_norm: float, where: str) -> float:
    """Clip the gradient, step and clear it, and return its norm. One that is not finite stops the run."""
    norm = nn.utils.clip_grad_norm_(network.parameters(), max_norm)
    if not norm.isfinite():
        optimiser.zero_grad()
        raise Diverged(f"{where}: the gradient is not finite; lower the learning rate or scale the inputs")
    optimiser.step()
    optimiser.zero_grad()
    return float(norm)
