"""Steers reinforcement learning by its curriculum and its monitor, and saves both with each checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches

from proctor.core.episode import Group
from proctor.core.errors import InputError, did_you_mean
from proctor.core.splits import LevelMix
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.journal import Journal
from proctor.runs.ui.terminal import note
from proctor.training.context import RunContext
from proctor.training.control.curriculum import Curriculum, CurriculumStage
from proctor.training.control.monitor import Monitor, MonitorSettings, MonitorState, announce
from proctor.training.control.step_stats import step_stats


class Controller:
    def __init__(
        self,
        context: RunContext,
        checkpoints: Checkpoints,
        stages: Sequence[CurriculumStage] | None,
        monitor_settings: MonitorSettings | None,
    ) -> None:
        self.context = context
        self.checkpoints = checkpoints
        self.responses = monitor_settings.responses if monitor_settings else {}
        self.journal = Journal.model_validate(
            checkpoints.extras.get("journal") or Journal.read(context.run.path)
        )
        self.state = MonitorState.model_validate(checkpoints.extras.get("watch", {}))
        for alert in self.journal.alerts:
            # A resume may change the response, to go on.
            if alert.response == "stop" and self.responses.get(alert.name) not in ("stop", "rollback"):
                alert.response = "warn"
                alert.action = "Training stopped, and was resumed."
        self.curriculum = Curriculum(stages, self.journal.curriculum) if stages else None
        costs = context.task_and_policy.task.costs
        self.monitor = monitor_settings and Monitor(
            monitor_settings, self.state, costs, self.curriculum, checkpoints
        )
        self.intervened = self._alerted = False
        """Whether this step's alerts changed the training, so that it needs validating."""
        if checkpoints.extras:
            self.journal.write(context.run.path)

    @property
    def levels(self) -> LevelMix:
        return self.curriculum.stage.levels if self.curriculum else self.context.levels

    @property
    def factors(self) -> Mapping[str, float]:
        return self.state.factors

    @property
    def lr_scale(self) -> float:
        """The factor on the learning rate."""
        return 0.5**self.state.rollbacks

    @property
    def survives_divergence(self) -> bool:
        return self.responses.get("exploding_gradients") in ("rollback", "stop")

    def review(
        self, step: int, groups: Sequence[Group], scores: Mapping[str, float], figures: Mapping[str, float]
    ) -> None:
        if not self.state.reviews and self.checkpoints.position.step <= 0:
            self._check_reward_names(scores)
        self.state.reviews += 1
        alerts = (
            self.monitor.review(step_stats(step, groups, scores, figures), groups) if self.monitor else []
        )
        self.journal.alerts += alerts
        self._alerted = bool(alerts)
        self.intervened = any(alert.response != "warn" for alert in alerts)
        for alert in alerts:
            announce(alert, self.context.on_alert)

    def follow_curriculum(
        self, step: int, validate: Callable[[LevelMix], Mapping[str, float]], *, due: bool, finished: bool
    ) -> dict[str, float]:
        """Move on if the stage is over, and return what to log of it. Its gate is tested when validation is
        `due`."""
        curriculum = self.curriculum
        if curriculum is None:
            return {}
        figures = {}
        record = curriculum.records[-1]
        if step >= record.first_step:
            figures["phase"] = float(len(curriculum.records))
            scores = validate(curriculum.stage.levels) if due and curriculum.stage.until else None
            if curriculum.review(step, scores) and self.monitor:
                self.monitor.new_stage()
            if scores is not None:
                figures["validation/gate"] = record.scores[-1]
        curriculum.assess(validate, finished=finished)
        return figures

    def save(self, step: int, score: float | None, *, due: bool) -> None:
        if self.monitor:
            self.monitor.mark(step)
        if due or score is not None or self._alerted:
            extras = {"journal": self.journal.model_dump(), "watch": self.state.model_dump()}
            self.checkpoints.save(step, score, extras)
            self.checkpoints.keep_marks(self.state.marks)
            self.journal.write(self.context.run.path)
        self._alerted = False
        self.intervened = False

    def _check_reward_names(self, scores: Mapping[str, float]) -> None:
        """Stop for a plainly misspelt weight. Any other may be for a component that is seldom paid."""
        paid = [name.removeprefix("reward/") for name in scores if name.startswith("reward/")]
        for name in sorted(self.context.task_and_policy.unknown_rewards - {*paid, *scores}):
            message = f"rewards: no episode has had a component '{name}'; {did_you_mean(name, paid)}"
            if not paid or get_close_matches(name.lower(), map(str.lower, paid), cutoff=0.75):
                raise InputError(f"{message}\nIf it is only seldom paid, name it in the task's `weights`.")
            note(f"warning: {message}")
