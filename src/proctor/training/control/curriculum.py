"""Stages that mix levels, and when training moves from one to the next."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from proctor.core.errors import InputError, did_you_mean
from proctor.core.settings import Settings
from proctor.runs.journal import GoalResult, StageRecord
from proctor.runs.ui.terminal import note


class Gate(Settings):
    """Passed when the metric holds in `window` validations in a row, on problems of the stage's own mix."""

    metric: str = "success"
    """The score to watch."""
    at_least: float | None = None
    """Its floor."""
    at_most: float | None = None
    """Or its ceiling."""
    window: PositiveInt = 2
    """Validations in a row in which it must hold."""

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("needs one of at_least and at_most")
        return self

    def holds(self, scores: Sequence[float]) -> bool:
        recent = scores[-self.window :]
        if self.at_least is not None:
            return len(recent) == self.window and min(recent) >= self.at_least
        return len(recent) == self.window and self.at_most is not None and max(recent) <= self.at_most

    def __str__(self) -> str:
        limit = f"≤ {self.at_most:g}" if self.at_least is None else f"≥ {self.at_least:g}"
        return f"{self.metric} {limit}" + (f", {self.window} times in a row" if self.window > 1 else "")


class Goal(Settings):
    """Measured on validation problems when its stage ends. It is reported, and holds nothing up."""

    level: str
    """Where it is measured."""
    metric: str = "success"
    """The score to measure."""
    at_least: float
    """The aim."""


class CurriculumStage(Settings):
    """A stage of the curriculum. It ends after `steps` or at its gate, whichever comes first."""

    name: str | None = None
    """For the log and the report."""
    levels: dict[str, PositiveFloat] = Field(min_length=1)
    """Each level's weight in the mix. A name, or a list of them, means equal weights."""
    steps: PositiveInt | None = None
    """The most that it lasts."""
    epochs: PositiveInt = 1
    """Passes over the same problems, which share the `steps`."""
    until: Gate | None = None
    """The gate that ends it."""
    goals: list[Goal] = Field(default_factory=list)
    """Measured and reported as it ends."""

    @model_validator(mode="after")
    def _has_steps_to_share(self) -> Self:
        if self.epochs > (self.steps or 1):
            raise ValueError("needs at least as many 'steps' as 'epochs'")
        return self

    @field_validator("levels", mode="before")
    @classmethod
    def _equal_weights(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str) else given
        return dict.fromkeys(map(str, given), 1.0) if isinstance(given, list | tuple) else given


class Curriculum:
    """All of its state is in `spans`, which it extends. The last stage runs until training ends."""

    def __init__(self, phases: Sequence[CurriculumStage], spans: list[StageRecord]) -> None:
        self.phases = phases
        self.spans = spans
        if not spans:
            self._begin(1)

    @property
    def phase(self) -> CurriculumStage:
        return self.phases[len(self.spans) - 1]

    @property
    def can_advance(self) -> bool:
        return len(self.spans) < len(self.phases)

    def first_pass(self, step: int) -> int:
        """The step that first played this step's problems."""
        phase = self.phase
        first = self.spans[-1].first_step
        if phase.epochs == 1 or phase.steps is None or step - first >= phase.steps:
            return step
        return first + (step - first) % -(-phase.steps // phase.epochs)

    def assess(self, validate: Callable[[Sequence[str]], Mapping[str, float]], *, finished: bool) -> None:
        """Measure the goals of each stage that is over and has no results yet."""
        for phase, span in zip(self.phases, self.spans, strict=False):
            if span.ended_by is None and not (finished and span.last_step >= span.first_step):
                span.results = []
            elif phase.goals and not span.results:
                scores = {level: validate([level]) for level in {goal.level for goal in phase.goals}}
                span.results = [
                    GoalResult(**goal.model_dump(), score=_score(scores[goal.level], goal.metric))
                    for goal in phase.goals
                ]
                note(f"curriculum, after {span.name}: {'; '.join(map(str, span.results))}")

    def review(self, step: int, validation: Mapping[str, float] | None) -> bool:
        """Count a step, with its scores on the stage's validation problems if any. Says if a stage began."""
        phase = self.phase
        span = self.spans[-1]
        span.last_step = step
        if phase.until and validation is not None:
            span.scores.append(_score(validation, phase.until.metric))
            span.passed = phase.until.holds(span.scores)
        timed_out = phase.steps is not None and step - span.first_step + 1 >= phase.steps
        if not (self.can_advance and (span.passed or timed_out)):
            return False
        note(f"curriculum at step {step}: {self.advance(step, 'gate' if span.passed else 'schedule')}")
        return True

    def advance(self, step: int, cause: Literal["gate", "schedule", "alert"]) -> str:
        self.spans[-1].last_step = step
        self.spans[-1].ended_by = cause
        self._begin(step + 1)
        return f"Moved on to stage {len(self.spans)}, {self.spans[-1].name}."

    def _begin(self, step: int) -> None:
        phase = self.phases[len(self.spans)]
        name = phase.name or " + ".join(phase.levels)
        gate = str(phase.until) if phase.until else None
        self.spans.append(
            StageRecord(name=name, levels=phase.levels, first_step=step, last_step=step - 1, gate=gate)
        )


def _score(validation: Mapping[str, float], metric: str) -> float:
    """Until some episode gets a verdict, none has succeeded."""
    if metric not in validation and metric != "success":
        raise InputError(f"curriculum: the task has no metric '{metric}'; {did_you_mean(metric, validation)}")
    return validation.get(metric, 0.0)
