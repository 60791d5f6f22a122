"""What every stage of one run shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import nn
from torch.optim import Optimizer

from proctor.core.splits import ProblemRef, drop_repeats, sample_problems
from proctor.core.task import Split
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Alert
from proctor.runs.metrics import MetricLog
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.runtime.workers import Workers


@dataclass(frozen=True)
class RunContext:
    run: RunFolder
    log: MetricLog
    task_and_policy: TaskAndPolicy
    workers: Workers
    levels: Sequence[str]
    on_alert: Callable[[Alert], object] | None = None

    @property
    def seed(self) -> int:
        return self.task_and_policy.seed

    def problems(self, split: Split, count: int, *stream: object) -> list[ProblemRef]:
        return drop_repeats(
            self.task_and_policy.task, sample_problems(split, self.levels, count, self.seed, *stream)
        )

    def resume(self, stage: str, network: nn.Module, optimiser: Optimizer) -> Checkpoints:
        """Put the network, the optimiser and the log back to the stage's last checkpoint, if it has one."""
        checkpoints = Checkpoints(self.run.checkpoints(stage), network, optimiser)
        self.log.rewind(stage, checkpoints.position.step)
        return checkpoints
