"""What every stage of one run shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import nn
from torch.optim import Optimizer

from proctor.core.splits import Ticket, once, tickets
from proctor.core.task import Split
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Alert
from proctor.runs.metrics import MetricLog
from proctor.runtime.task_and_policy import Trainee
from proctor.runtime.workers import Workers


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
