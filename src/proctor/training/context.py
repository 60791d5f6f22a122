"""What every stage of one run shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from torch import nn
from torch.optim import Optimizer

from proctor.core.episode import Episode, Group
from proctor.core.rollouts.collect import collect_rollouts, mean_scores
from proctor.core.splits import LevelMix, ProblemRef, drop_repeats, sample_problems
from proctor.core.task import Split
from proctor.exam.evaluator import ExamSettings, exam_problems
from proctor.runs.checkpoints import Checkpoints, NetworkState
from proctor.runs.folder import RunFolder
from proctor.runs.journal import Alert
from proctor.runs.metrics import MetricLog
from proctor.runs.profile import span
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.runtime.workers import Workers


class Observer:
    """Follows a run of GRPO, for a caller that keeps logs of its own."""

    wants_checkpoint = False
    """Whether the step that has just ended should be saved, even if no checkpoint is due."""

    def before_training(self, context: "RunContext") -> None:
        """This is called once the run's folder exists, before the probe."""

    def before_step(self, step: int) -> None:
        """This is called before the step's episodes are collected."""

    def after_step(self, step: int, metrics: Mapping[str, float], groups: Sequence[Group]) -> bool:
        """Return whether training should end here."""
        return False


@dataclass(frozen=True)
class RunContext:
    run: RunFolder
    log: MetricLog
    task_and_policy: TaskAndPolicy
    workers: Workers
    levels: Sequence[str]
    exam: ExamSettings
    on_alert: Callable[[Alert], object] | None = None
    observer: Observer = field(default_factory=Observer)

    @property
    def seed(self) -> int:
        return self.task_and_policy.seed

    def problems(self, split: Split, count: int, *stream: object) -> list[ProblemRef]:
        return drop_repeats(
            self.task_and_policy.task, sample_problems(split, self.levels, count, self.seed, *stream)
        )

    def exam_problems(self) -> Sequence[ProblemRef]:
        return exam_problems(self.workers, self.levels, self.exam)

    def resume(self, stage: str, network: nn.Module, optimiser: Optimizer) -> Checkpoints:
        """Put the network, the optimiser and the log back to the stage's last checkpoint, if it has one."""
        checkpoints = Checkpoints(self.run.checkpoints(stage), NetworkState(network, optimiser))
        checkpoints.resume()
        self.log.rewind(stage, checkpoints.position.step)
        return checkpoints

    @span("validating")
    def validate(
        self, levels: LevelMix, count: int, factors: Mapping[str, float], *stream: object
    ) -> dict[str, float]:
        """Return the policy's mean scores on validation problems, with these factors on the reward
        components."""
        problems = drop_repeats(
            self.task_and_policy.task, sample_problems("validation", levels, count, self.seed, *stream)
        )
        return mean_scores([episode.reweighted(factors) for episode in self.workers.map(_run_once, problems)])


def _run_once(task_and_policy: TaskAndPolicy, batch: Sequence[ProblemRef]) -> list[Episode]:
    groups = collect_rollouts(task_and_policy.task, task_and_policy.policy, batch, keep_turns=False)
    return [group.episodes[0] for group in groups]
