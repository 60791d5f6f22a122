"""The curriculum: stages that mix a task's levels, and the rules for moving from one to the next."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from proctor.core.errors import InputError, did_you_mean
from proctor.core.settings import Settings
from proctor.runs.journal import GoalResult, StageRecord
from proctor.runs.ui.terminal import note


class Gate(Settings):
    """A condition that ends a stage, once a metric has held in `window` validations in a row."""

    metric: str = "success"
    """The score to watch."""
    at_least: float | None = None
    """The lowest score that passes."""
    at_most: float | None = None
    """The highest score that passes, for a metric of which less is better."""
    window: PositiveInt = 2
    """The number of validations in a row in which the score must pass."""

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
    """A score that is measured and reported when its stage ends. It holds nothing up."""

    level: str
    """The level on whose validation problems it is measured."""
    metric: str = "success"
    """The score to measure."""
    at_least: float
    """The score that counts as meeting the goal."""


class CurriculumStage(Settings):
    """A stage of the curriculum. It ends after `steps` or at its gate, whichever comes first."""

    name: str | None = None
    """The name that the log and the report show."""
    levels: dict[str, PositiveFloat] = Field(min_length=1)
    """Each level's weight in the mix. A name, or a list of them, means equal weights."""
    steps: PositiveInt | None = None
    """The most steps that the stage lasts. For an agent these are environment steps."""
    epochs: PositiveInt = 1
    """How many times GRPO goes over the same problems within those steps."""
    until: Gate | None = None
    """The gate that ends it."""
    goals: list[Goal] = Field(default_factory=list)
    """Scores to measure and report when the stage ends."""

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
    """Moves through the stages, and keeps all of its state in `records`. The last stage runs until training
    ends.
    """

    def __init__(self, stages: Sequence[CurriculumStage], records: list[StageRecord]) -> None:
        self.stages = stages
        self.records = records
        if not records:
            self._begin(1)

    @property
    def stage(self) -> CurriculumStage:
        return self.stages[len(self.records) - 1]

    @property
    def can_advance(self) -> bool:
        return len(self.records) < len(self.stages)

    def replayed_step(self, step: int) -> int:
        """Return the step that first played this step's problems."""
        stage = self.stage
        first = self.records[-1].first_step
        if stage.epochs == 1 or stage.steps is None or step - first >= stage.steps:
            return step
        return first + (step - first) % -(-stage.steps // stage.epochs)

    def assess(self, validate: Callable[[Sequence[str]], Mapping[str, float]], *, finished: bool) -> None:
        """Measure the goals of each stage that is over and has no results yet."""
        for stage, record in zip(self.stages, self.records, strict=False):
            if record.ended_by is None and not (finished and record.last_step >= record.first_step):
                record.results = []
            elif stage.goals and not record.results:
                scores = {level: validate([level]) for level in {goal.level for goal in stage.goals}}
                record.results = [
                    GoalResult(**goal.model_dump(), score=_score(scores[goal.level], goal.metric))
                    for goal in stage.goals
                ]
                note(f"curriculum, after {record.name}: {'; '.join(map(str, record.results))}")

    def review(self, step: int, validation: Mapping[str, float] | None) -> bool:
        """Count a step, with its validation scores if it has any, and say whether a new stage began."""
        stage = self.stage
        record = self.records[-1]
        record.last_step = step
        if stage.until and validation is not None:
            record.scores.append(_score(validation, stage.until.metric))
            record.passed = stage.until.holds(record.scores)
        timed_out = stage.steps is not None and step - record.first_step + 1 >= stage.steps
        if not (self.can_advance and (record.passed or timed_out)):
            return False
        note(f"curriculum at step {step}: {self.advance(step, 'gate' if record.passed else 'schedule')}")
        return True

    def advance(self, step: int, cause: Literal["gate", "schedule", "alert"]) -> str:
        self.records[-1].last_step = step
        self.records[-1].ended_by = cause
        self._begin(step + 1)
        return f"Moved on to stage {len(self.records)}, {self.records[-1].name}."

    def _begin(self, step: int) -> None:
        stage = self.stages[len(self.records)]
        name = stage.name or " + ".join(stage.levels)
        gate = str(stage.until) if stage.until else None
        self.records.append(
            StageRecord(name=name, levels=stage.levels, first_step=step, last_step=step - 1, gate=gate)
        )


def _score(validation: Mapping[str, float], metric: str) -> float:
    """Return a metric from a validation. Until some episode gets a verdict, success counts as 0."""
    if metric not in validation and metric != "success":
        raise InputError(f"curriculum: the task has no metric '{metric}'; {did_you_mean(metric, validation)}")
    return validation.get(metric, 0.0)
