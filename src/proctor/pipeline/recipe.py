"""The recipe of a run that learns from a verifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from proctor.core.errors import InputError, did_you_mean
from proctor.core.imports import code_in, script_of, search_also
from proctor.core.policy import Policy
from proctor.core.settings import Settings
from proctor.core.text import LanguageModel
from proctor.exam.evaluator import ExamSettings
from proctor.ops.objective import Objective
from proctor.runs.recipes import override, validate
from proctor.runtime.task_and_policy import TaskAndPolicy, WorkerSpec
from proctor.runtime.task_registry import TaskSpec, find_task, located
from proctor.training.control.curriculum import CurriculumStage
from proctor.training.control.monitor import MonitorSettings
from proctor.training.grpo.trainer import GRPOSettings
from proctor.training.supervised.demonstrations import DemonstrationSettings
from proctor.training.supervised.trainer import AuxiliaryStageSettings, SupervisedSettings

STAGES = ("demonstrations", "cloning", "grpo", "exam")
_SWITCHES = (*STAGES, "monitor", "model.lora")
_SHORTHANDS = {"task": "name", "model": "name", "grpo.objective": "preset"}
_DEBUG_LIMITS = {
    "probe_problems": 4,
    "problems": 12,
    "validation_problems": 4,
    "epochs": 2,
    "steps": 2,
    "groups": 4,
    "episodes": 6,
}
_LM_DEBUG_LIMITS = {"problems": 4, "validation_problems": 2, "epochs": 1, "groups": 2, "episodes": 4}
_LM_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "cloning": {"epochs": 2, "batch_size": 16},
    "grpo": {"steps": 60, "groups": 8, "minibatches": 1, "validation_problems": 64, "validate_every": 10},
    "exam": {"episodes": 300},
}
_LORA_RATE = 2e-4
_FULL_RATE = 1e-5
LMPolicyFactory = Callable[[LanguageModel], Policy]


class TaskSection(Settings):
    """A name, and beside it the arguments of the task's constructor."""

    model_config = ConfigDict(extra="allow")
    name: Any
    """A registered name, or `module:Class`. The other keys are its constructor's arguments."""


class Recipe(Settings):
    """A stage runs if its section is there."""

    version: int = Field(default=1, ge=1, le=1)
    task: TaskSection
    """A task's name, or a section."""
    imports: Path | None = None
    """A folder in which to look for the task's module. It defaults to the recipe's own."""
    seed: NonNegativeInt = 0
    levels: list[str] | None = Field(default=None, min_length=1)
    """The task's levels to train and examine on; all of them if left out."""
    batch: PositiveInt = 16
    """Problems that one worker plays in step, with one forward pass a turn for all their episodes."""
    threads: PositiveInt | None = None
    """Torch's CPU threads in each process: by default one, and for a language model all."""
    step_timeout: PositiveFloat | None = None
    """The most seconds for one step of an episode. By default the task's own limit, which is usually 60."""
    model: LanguageModel | None = None
    """A language model to train, in place of the task's network."""
    rewards: dict[str, float] = Field(default_factory=dict)
    """Weights of reward components."""
    stages: dict[str, AuxiliaryStageSettings | None] = Field(default_factory=dict)
    """By name, those of the task's own supervised stages to run."""
    demonstrations: DemonstrationSettings | None = None
    """Collect the expert's episodes."""
    cloning: SupervisedSettings | None = None
    """Fit the policy to them."""
    grpo: GRPOSettings | None = None
    """Improve it on the task's reward."""
    curriculum: list[CurriculumStage] | None = Field(default=None, min_length=1)
    """A list of stages of GRPO."""
    monitor: MonitorSettings | None = MonitorSettings()
    """Watch for a gamed reward."""
    exam: ExamSettings | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.cloning and not self.demonstrations:
            raise ValueError("cloning needs a 'demonstrations' section")
        if not (self.own_stages or any(getattr(self, stage) for stage in STAGES)):
            raise ValueError(f"there is nothing to do; add one of the sections {', '.join(STAGES)}")
        if self.curriculum and not self.grpo:
            raise ValueError("a curriculum needs a 'grpo' section")
        for number, phase in enumerate((self.curriculum or [])[:-1], start=1):
            if not (phase.steps or phase.until):
                raise ValueError(f"stage {number} of the curriculum never ends; give it 'steps' or 'until'")
        if self.monitor and "advance" in self.monitor.responses.values() and not self.curriculum:
            raise ValueError("the response 'advance' needs a 'curriculum'")
        return self

    @property
    def own_stages(self) -> dict[str, AuxiliaryStageSettings]:
        return {name: settings for name, settings in self.stages.items() if settings}

    @property
    def policy_stages(self) -> list[str]:
        """The stages that train the policy, the last one first."""
        return [stage for stage in ("grpo", "cloning") if getattr(self, stage)]


@dataclass(frozen=True)
class ResolvedRecipe:
    """A recipe that has been checked, with its task found."""

    recipe: Recipe
    task: TaskSpec
    source: str

    def recorded(self) -> dict[str, Any]:
        """The recipe with every default written out, as the run folder keeps it."""
        sections = self.recipe.model_dump(mode="json", exclude={"task"}, exclude_none=True)
        sections["stages"] = {name: sections["stages"][name] for name in self.recipe.own_stages}
        # These are on unless they are switched off.
        sections.setdefault("monitor", False)
        sections.get("model", {}).setdefault("lora", False)
        return {
            "version": self.recipe.version,
            "task": {"name": self.task.name, **self.task.recorded},
            **sections,
        }

    def task_and_policy(self, lm_factory: LMPolicyFactory | None = None) -> TaskAndPolicy:
        """Build the task, and check that it has what the recipe asks of it."""
        recipe = self.recipe
        speaking = partial(lm_factory, recipe.model) if lm_factory and recipe.model else None
        task_and_policy = TaskAndPolicy(
            WorkerSpec(self.task, recipe.seed, recipe.rewards, recipe.step_timeout, speaking)
        )
        taught = [level for phase in recipe.curriculum or () for level in phase.levels]
        taught += [goal.level for phase in recipe.curriculum or () for goal in phase.goals]
        for key, wanted, offered in (
            ("levels", self.recipe.levels or (), task_and_policy.task.levels),
            (
                "grpo.validation_levels",
                (recipe.grpo and recipe.grpo.validation_levels) or (),
                task_and_policy.task.levels,
            ),
            ("curriculum", taught, task_and_policy.task.levels),
            ("stages", self.recipe.stages, task_and_policy.stages),
        ):
            for name in wanted:
                if name not in offered:
                    raise InputError(
                        f"{self.source}: {key}: the task has no '{name}'; {did_you_mean(name, offered)}"
                    )
        if self.recipe.demonstrations and task_and_policy.task.expert() is None:
            raise InputError(
                f"{self.source}: {self.task.name} has no expert(); remove 'demonstrations' and 'cloning'"
            )
        return task_and_policy


def resolve(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any],
    source: str,
    folder: Path | None,
    *,
    debug: bool = False,
    needs_secrets: bool = True,
) -> ResolvedRecipe:
    """Check a recipe. `folder` is where its file lies; `debug` shrinks whatever the overrides leave unset."""
    shrunk = data.get("debug") or {}
    if not isinstance(shrunk, Mapping):
        raise InputError(f"{source}: 'debug' should give the keys that --debug sets, as in `grpo.groups: 2`")
    overrides = {**(shrunk if debug else {}), **overrides}
    data = {key: value for key, value in data.items() if key != "debug"}
    data = override(_spelled_out(data), {key: _section(key, value) for key, value in overrides.items()})
    recipe = validate(Recipe, data, source)
    if recipe.model:
        data = _suited_to(recipe.model, data, folder)
        recipe = validate(Recipe, data, source)
    if debug:
        smallest = _DEBUG_LIMITS | (_LM_DEBUG_LIMITS if recipe.model else {})
        sections = {stage: getattr(recipe, stage) for stage in (*STAGES, "monitor")}
        sections |= {f"stages.{name}": settings for name, settings in recipe.stages.items()}
        limits = {
            f"{section}.{key}": min(value, smallest[key])
            for section, settings in sections.items()
            for key, value in settings or ()
            if key in _DEBUG_LIMITS and f"{section}.{key}" not in overrides
        }
        recipe = validate(Recipe, override(data, limits), source)
    name = recipe.task.name
    arguments = recipe.task.model_extra or {}
    code = list(code_in([name, arguments]))
    if recipe.imports or code:
        script = next(filter(None, map(script_of, code)), None)
        imports = (script.parent if script else folder or Path()) / (recipe.imports or "")
        recipe = recipe.model_copy(update={"imports": imports.resolve()})
    search_also(recipe.imports)
    return ResolvedRecipe(
        recipe, find_task(name, arguments, folder, source, needs_secrets=needs_secrets), source
    )


def _suited_to(model: LanguageModel, data: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    """The recipe with a language model's defaults, and the full path of a model that lies in a folder."""
    suited = dict(data)
    rate = {"learning_rate": _LORA_RATE if model.lora else _FULL_RATE}
    for stage, defaults in _LM_DEFAULTS.items():
        if data.get(stage) is not None:
            suited[stage] = {**defaults, **({} if stage == "exam" else rate), **data[stage]}
    place = located(Path(model.name), folder)
    return override(suited, {"model.name": str(place)}) if place.is_dir() else suited


def _spelled_out(data: Mapping[str, Any]) -> dict[str, Any]:
    """In a recipe, a stage named with nothing under it runs with its defaults."""
    spelled: dict[str, Any] = {
        key: {} if key in _SWITCHES and value is None else _section(key, value) for key, value in data.items()
    }
    if isinstance(spelled.get("stages"), Mapping):
        spelled["stages"] |= {name: {} for name, value in data["stages"].items() if value is None}
    return spelled


def _section(key: str, value: Any) -> Any:
    """`task: NAME` and its like are short for sections, and `true` and `false` switch a section."""
    if isinstance(value, Objective):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {name: _section(f"{key}.{name}", child) for name, child in value.items()}
    if key in _SHORTHANDS and value is not None:
        return {_SHORTHANDS[key]: str(value) if isinstance(value, Path) else value}
    if isinstance(value, bool) and (key in _SWITCHES or str(key).rpartition(".")[0] == "stages"):
        return {} if value else None
    return value
