"""The gaming monitor: it runs the checks after each step, and answers each alert as the recipe says."""

from collections.abc import Callable, Collection, Sequence
from typing import Self

from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from proctor.core.episode import Group
from proctor.core.errors import did_you_mean
from proctor.core.settings import Settings
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.journal import Alert, Response
from proctor.runs.ui.terminal import note
from proctor.training.control.checks import AT_ONCE, OVER_A_WINDOW, Finding, History, Limits
from proctor.training.control.curriculum import Curriculum
from proctor.training.control.step_stats import StepStats, samples

GAMEABLE = "gameable_reward"
_ALERTS = (GAMEABLE, *(check.__name__ for check in (*AT_ONCE, *OVER_A_WINDOW)))
_ABOUT_A_COMPONENT = ("dominant_component", "always_hit", "metric_falling")
_WINDOWS_KEPT = 20
_MARKS_KEPT = 5


class MonitorSettings(Settings):
    window: int = Field(default=10, ge=3, le=1000)
    """The number of steps, or of an agent's log rows, over which a symptom has to hold."""
    probe_problems: NonNegativeInt = 48
    """The number of problems on which the probe tries lazy policies before training."""
    responses: dict[str, Response] = Field(default_factory=dict)
    """What to do about each alert. The default is to warn, and to leave a solved stage of the curriculum."""
    reweight_by: float = Field(default=0.5, ge=0, lt=1)
    """The factor by which the response `reweight` multiplies a component's weight."""
    max_rollbacks: NonNegativeInt = 3
    """After this many rollbacks, the next one stops the run."""
    ignore_metrics: list[str] = Field(default_factory=list)
    """The metrics that may fall without an alert."""
    limits: Limits = Limits()
    """The alerts' thresholds."""

    @model_validator(mode="after")
    def _responses_fit(self) -> Self:
        for name, response in self.responses.items():
            if name not in _ALERTS:
                raise ValueError(f"has no alert '{name}'; {did_you_mean(name, _ALERTS)}")
            if name == GAMEABLE and response not in ("ignore", "warn", "stop"):
                raise ValueError(f"raises {name} before training, so it can only ignore, warn or stop")
            if response == "reweight" and name not in _ABOUT_A_COMPONENT:
                raise ValueError(f"can reweight only on {', '.join(_ABOUT_A_COMPONENT)}")
        return self


class MonitorState(BaseModel):
    """The monitor's state, which is part of each checkpoint."""

    steps: list[StepStats] = []
    raised: list[tuple[str, str | None]] = []
    """A warning is given once in a stage for each component to blame, however many metrics it harms."""
    factors: dict[str, float] = {}
    """The factors that reweighting has put on reward components."""
    marks: list[int] = []
    """The steps whose checkpoints can be rolled back to."""
    rollbacks: int = 0
    reviews: int = 0


class Monitor:
    def __init__(
        self,
        settings: MonitorSettings,
        state: MonitorState,
        costs: Collection[str],
        curriculum: Curriculum | None,
        checkpoints: Checkpoints,
    ) -> None:
        self.settings = settings
        self.state = state
        self.costs = costs
        self.curriculum = curriculum
        self.checkpoints = checkpoints

    def review(self, latest: StepStats, groups: Sequence[Group]) -> list[Alert]:
        """Return the step's new alerts, with their responses carried out. Stopping is left to the caller."""
        settings = self.settings
        state = self.state
        state.steps.append(latest)
        # The first window stays, as what the stage began with.
        if len(state.steps) > _WINDOWS_KEPT * settings.window:
            del state.steps[settings.window : 2 * settings.window]
        history = History(state.steps, settings.window, settings.limits, self.costs, settings.ignore_metrics)
        alerts = []
        for check in (*AT_ONCE, *(OVER_A_WINDOW if len(state.steps) >= settings.window else ())):
            name = check.__name__
            outgrown = name == "flat_groups" and history.solved and self._can_advance
            response: Response = settings.responses.get(name, "advance" if outgrown else "warn")
            for finding in () if response == "ignore" else check(history):
                if (name, finding.component) not in state.raised:
                    alerts.append(self._answer(name, finding, response, latest.step, groups))
                    if alerts[-1].response != "warn":
                        # What was seen so far says nothing of the training that follows.
                        state.steps = []
                        return alerts
        return alerts

    def mark(self, step: int) -> None:
        """Keep this step's checkpoint, if one is due and a response may need it."""
        if "rollback" in self.settings.responses.values() and self.state.reviews % self.settings.window == 0:
            self.checkpoints.mark(step)
            self.state.marks = [*self.state.marks[:1], *self.state.marks[1:][1 - _MARKS_KEPT :], step]

    def new_stage(self) -> None:
        self.state.steps = []
        self.state.raised = []

    @property
    def _can_advance(self) -> bool:
        return self.curriculum is not None and self.curriculum.can_advance

    def _answer(
        self, name: str, finding: Finding, response: Response, step: int, groups: Sequence[Group]
    ) -> Alert:
        settings = self.settings
        state = self.state
        action = ""
        if response == "advance" and self.curriculum is not None and self._can_advance:
            action = self.curriculum.advance(step, "alert")
            self.new_stage()
        elif response == "advance":
            response = "warn"
            action = "There is no later stage to move on to."
        elif response == "reweight" and finding.component:
            factor = state.factors.get(finding.component, 1.0) * settings.reweight_by
            state.factors[finding.component] = factor
            self.checkpoints.forget_best()
            action = f"'{finding.component}' now has {factor:g} of its weight."
        elif response in ("rollback", "stop"):
            onset = state.steps[-settings.window].step - 1 if finding.onset is None else finding.onset
            response, action = self._retreat(response, onset)
        if response == "warn":
            state.raised.append((name, finding.component))
        return Alert(
            name=name,
            step=step,
            message=finding.message,
            evidence=finding.evidence,
            subject=finding.subject,
            samples=samples(groups),
            response=response,
            action=action,
        )

    def _retreat(self, response: Response, onset: int) -> tuple[Response, str]:
        state = self.state
        state.marks = [mark for mark in state.marks if mark <= max(0, onset)]
        # There are no marks if rolling back was first asked for on a resume.
        if response == "stop" or not state.marks:
            return "stop", "Training stops."
        self.checkpoints.roll_back(state.marks[-1])
        if state.rollbacks == self.settings.max_rollbacks:
            return "stop", f"Rolling back has not helped, so training ends with step {state.marks[-1]}."
        state.rollbacks += 1
        return "rollback", f"Rolled back to step {state.marks[-1]}, and halved the learning rate."


def announce(alert: Alert, callback: Callable[[Alert], object] | None) -> None:
    note(str(alert))
    for sample in alert.samples[:1]:
        verdict = {None: "", True: ", succeeded", False: ", failed"}[sample.success]
        note(f"  for example (reward {sample.reward:.3g}{verdict}): {' | '.join(sample.turns)!r:.300}")
    if callback is not None:
        callback(alert)
