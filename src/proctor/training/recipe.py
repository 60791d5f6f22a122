"""The recipe of a run that learns from a verifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from proctor.core.errors import InputError, nearest
from proctor.core.settings import Settings
from proctor.runs.recipes import override, validate
from proctor.training.demonstrations import Demonstrations
from proctor.training.examination import Examination
from proctor.training.grpo import Grpo
from proctor.training.registry import TaskSpec, find_task, script_of
from proctor.training.supervised import Fitting, OwnStage
from proctor.training.trainee import Trainee

_STAGES = ("demonstrations", "cloning", "grpo", "exam")
_DEBUG_LIMITS = {
    "problems": 24,
    "validation_problems": 12,
    "epochs": 2,
    "steps": 2,
    "groups": 4,
    "episodes": 12,
}


class TaskSection(Settings):
    """A name, and beside it the arguments of the task's constructor."""

    model_config = ConfigDict(extra="allow")
    name: Any


class Recipe(Settings):
    """A stage runs if its section is there."""

    version: int = Field(default=1, ge=1, le=1)
    task: TaskSection
    imports: Path | None = None
    """A folder in which to look for the task's module. It defaults to the recipe's own."""
    seed: NonNegativeInt = 0
    levels: list[str] | None = Field(default=None, min_length=1)
    """The task's levels to train and examine on; all of them if left out."""
    batch: PositiveInt = 16
    """Problems that one worker plays in step, with one forward pass a turn for all their episodes."""
    threads: PositiveInt = 1
    """Torch's CPU threads in each process."""
    stages: dict[str, OwnStage | None] = Field(default_factory=dict)
    demonstrations: Demonstrations | None = None
    cloning: Fitting | None = None
    grpo: Grpo | None = None
    exam: Examination | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.cloning and not self.demonstrations:
            raise ValueError("cloning needs a 'demonstrations' section")
        if not (self.own_stages or any(getattr(self, stage) for stage in _STAGES)):
            raise ValueError(f"there is nothing to do; add one of the sections {', '.join(_STAGES)}")
        return self

    @property
    def own_stages(self) -> dict[str, OwnStage]:
        return {name: settings for name, settings in self.stages.items() if settings}

    @property
    def policy_stages(self) -> list[str]:
        """The stages that train the policy, the last one first."""
        return [stage for stage in ("grpo", "cloning") if getattr(self, stage)]


@dataclass(frozen=True)
class Plan:
    """A recipe that has been checked, with its task found."""

    recipe: Recipe
    task: TaskSpec
    source: str

    def recorded(self) -> dict[str, Any]:
        """The recipe with every default written out, as the run folder keeps it."""
        sections = self.recipe.model_dump(mode="json", exclude={"task"}, exclude_none=True)
        sections["stages"] = {name: sections["stages"][name] for name in self.recipe.own_stages}
        return {
            "version": self.recipe.version,
            "task": {"name": self.task.name, **self.task.recorded},
            **sections,
        }

    def trainee(self) -> Trainee:
        """Build the task, and check that it has what the recipe asks of it."""
        trainee = Trainee(self.task, self.recipe.seed)
        for key, wanted, offered in (
            ("levels", self.recipe.levels or (), trainee.task.levels),
            ("stages", self.recipe.stages, trainee.stages),
        ):
            for name in wanted:
                if name not in offered:
                    raise InputError(
                        f"{self.source}: {key}: the task has no '{name}'; {nearest(name, offered)}"
                    )
        if self.recipe.demonstrations and trainee.task.expert() is None:
            raise InputError(
                f"{self.source}: {self.task.name} has no expert(); remove 'demonstrations' and 'cloning'"
            )
        return trainee


def resolve(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any],
    source: str,
    folder: Path | None,
    *,
    debug: bool = False,
) -> Plan:
    """Check a recipe. `folder` is where its file lies; `debug` shrinks whatever the overrides leave unset."""
    data = override(_spelled_out(data), {key: _section(key, value) for key, value in overrides.items()})
    recipe = validate(Recipe, data, source)
    if debug:
        sections = {stage: getattr(recipe, stage) for stage in _STAGES}
        sections |= {f"stages.{name}": settings for name, settings in recipe.stages.items()}
        limits = {
            f"{section}.{key}": min(value, _DEBUG_LIMITS[key])
            for section, settings in sections.items()
            for key, value in settings or ()
            if key in _DEBUG_LIMITS and f"{section}.{key}" not in overrides
        }
        recipe = validate(Recipe, override(data, limits), source)
    name = recipe.task.name
    if isinstance(name, type) and (script := script_of(name)):
        folder = script.parent
    if recipe.imports or not isinstance(name, str) or ":" in name:
        imports = (folder or Path()) / (recipe.imports or "")
        recipe = recipe.model_copy(update={"imports": imports.resolve()})
    return Plan(recipe, find_task(name, recipe.task.model_extra or {}, recipe.imports, source), source)


def _spelled_out(data: Mapping[str, Any]) -> dict[str, Any]:
    """In a recipe, a stage named with nothing under it runs with its defaults."""
    spelled: dict[str, Any] = {
        key: {} if key in _STAGES and value is None else _section(key, value) for key, value in data.items()
    }
    if isinstance(spelled.get("stages"), Mapping):
        spelled["stages"] = {
            name: {} if value is None else _section(f"stages.{name}", value)
            for name, value in data["stages"].items()
        }
    return spelled


def _section(key: str, value: Any) -> Any:
    """`task: NAME` is short for a section, and `true` and `false` switch a stage on and off."""
    if key == "task" and not isinstance(value, Mapping | None):
        return {"name": value}
    if isinstance(value, bool) and (
        key in _STAGES or (str(key).startswith("stages.") and key.count(".") == 1)
    ):
        return {} if value else None
    return value
