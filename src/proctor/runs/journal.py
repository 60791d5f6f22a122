"""A run's `journal.json`, which holds the probe's result, the alerts and the course of the curriculum."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.runs.atomic import write_atomically
from proctor.runs.formats import check_format

FORMAT = 1
Response = Literal["ignore", "warn", "advance", "reweight", "rollback", "stop"]


class SampleEpisode(BaseModel):
    """An episode, cut down to what a person needs to see."""

    level: str
    reward: float
    rewards: dict[str, float]
    success: bool | None
    turns: list[str]


class Alert(BaseModel):
    """A finding of the probe or the monitor. Step 0 is before training, and `action` says what was done about
    it.
    """

    name: str
    step: int
    message: str
    evidence: dict[str, float]
    subject: str | None = None
    samples: list[SampleEpisode] = []
    response: Response = "warn"
    action: str = ""

    def __str__(self) -> str:
        when = f"at step {self.step}" if self.step else "before training"
        return f"alert {self.name} {when}: {self.message} {self.action}".rstrip()


class GoalResult(BaseModel):
    """How a stage's goal stood when the stage ended."""

    level: str
    metric: str
    at_least: float
    score: float

    def __str__(self) -> str:
        verdict = "meets" if self.score >= self.at_least else "is short of"
        return f"{self.metric} on {self.level}, {self.score:.3g}, {verdict} {self.at_least:g}"


class StageRecord(BaseModel):
    """One stage of the curriculum, as far as it has gone."""

    name: str
    levels: dict[str, float]
    first_step: int
    last_step: int
    gate: str | None = None
    scores: list[float] = []
    """The gate's metric at each validation."""
    passed: bool = False
    ended_by: Literal["gate", "schedule", "alert"] | None = None
    results: list[GoalResult] = []


class Journal(BaseModel):
    format: int = FORMAT
    probe: dict[str, float] | None = None
    """The mean reward of each policy that the probe tried."""
    alerts: list[Alert] = []
    curriculum: list[StageRecord] = []

    @property
    def stopped_at(self) -> int | None:
        return next((alert.step for alert in self.alerts if alert.response == "stop"), None)

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "journal.json"
        try:
            journal = cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError as error:
            raise InputError(f"{path}: damaged ({error.errors()[0]['msg']})") from None
        check_format(path, journal.format, FORMAT)
        return journal

    @distributed.on_rank_zero
    def write(self, folder: Path) -> None:
        write_atomically(folder / "journal.json", self.model_dump_json(indent=1))
