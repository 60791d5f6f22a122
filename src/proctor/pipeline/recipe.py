"""The recipe of a run, whether it trains by cloning, by GRPO or by an agent."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from proctor.agents.envs.make import find_source
from proctor.agents.evaluation import AgentPolicy, EnvTask
from proctor.agents.recipe import ResolvedAgentRecipe, resolve_agent
from proctor.core.errors import InputError, did_you_mean
from proctor.core.imports import code_in, script_of, search_also
from proctor.core.policy import Policy
from proctor.core.secrets import secrets_in
from proctor.core.settings import Settings
from proctor.core.task import Task
from proctor.core.text import LanguageModel
from proctor.exam.evaluator import ExamSettings
from proctor.lm.prompts.rows import with_rows_wrapped
from proctor.ops.objective import Objective
from proctor.runs.recipes import override, validate
from proctor.runtime.task_and_policy import TaskAndPolicy, WorkerSpec
from proctor.runtime.task_registry import TaskSpec, find_task, located
from proctor.training.control.curriculum import CurriculumStage
from proctor.training.control.monitor import MonitorSettings
from proctor.training.grpo.settings import GRPOSettings
from proctor.training.supervised.demonstrations import DemonstrationSettings
from proctor.training.supervised.trainer import AuxiliaryStageSettings, SupervisedSettings

STAGES = ("demonstrations", "cloning", "grpo", "exam")
_SWITCHES = (*STAGES, "monitor", "model.lora")
_SHORTHANDS = {"demonstrations": "file", "task": "name", "model": "name", "grpo.objective": "preset"}
_DEBUG_LIMITS = {
    "probe_problems": 4,
    "problems": 12,
    "validation_problems": 4,
    "epochs": 2,
    "steps": 2,
    "groups": 4,
    "episodes": 6,
}
_LM_DEBUG_LIMITS = {
    "problems": 4,
    "validation_problems": 2,
    "epochs": 1,
    "groups": 2,
    "episodes": 4,
    "max_new_tokens": 32,
}
_LM_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "cloning": {"epochs": 2, "batch_size": 16},
    "grpo": {"steps": 60, "groups": 8, "minibatches": 1, "validation_problems": 64, "validate_every": 10},
    "exam": {"episodes": 300},
}
_DEBUG_ENV_EXAM = {"episodes": 3, "max_episode_steps": 200}
_MAX_EPISODE_STEPS = 10_000
_NEED_A_TASK = ("levels", "rewards", "stages", "curriculum", "monitor")
_LM_BATCH = 64
_LORA_RATE = 2e-4
_FULL_RATE = 1e-5
LMPolicyFactory = Callable[[LanguageModel, str], Policy]
"""This makes a language model's policy from its settings and the name of its device."""


class TaskSection(Settings):
    """A name, and beside it the arguments of the task's constructor."""

    model_config = ConfigDict(extra="allow")
    name: Any
    """A registered name, or `module:Class`. The other keys are its constructor's arguments."""


class Recipe(Settings):
    """The sections of a recipe. A stage runs if its section is there."""

    version: int = Field(default=1, ge=1, le=1)
    task: TaskSection | None = None
    """The task's name, or a section with its arguments. An agent may have an `env` in its place."""
    imports: Path | None = None
    """A folder in which to look for the task's module. It defaults to the recipe's own."""
    seed: NonNegativeInt = 0
    levels: list[str] | None = Field(default=None, min_length=1)
    """The task's levels to train and evaluate on. By default they are all used."""
    batch: PositiveInt = 16
    """The number of problems that one worker plays in step, with one forward pass a turn for all their
    episodes.
    """
    threads: PositiveInt | None = None
    """The number of torch's CPU threads in each process. The default is one, and for a language model all."""
    step_timeout: PositiveFloat | None = None
    """The most seconds for one step of an episode. By default the task's own limit, which is usually 60."""
    model: LanguageModel | None = None
    """A language model to train, in place of the task's network."""
    rewards: dict[str, float] = Field(default_factory=dict)
    """The weight of each reward component, by name."""
    stages: dict[str, AuxiliaryStageSettings | None] = Field(default_factory=dict)
    """The settings of each of the task's own supervised stages that is to run, by name."""
    start: Path | None = None
    """Another run, whose best weights this one begins with."""
    demonstrations: DemonstrationSettings | None = None
    """Collect the expert's episodes, or read logged ones. A file's path is short for `file`."""
    cloning: SupervisedSettings | None = None
    """Fit the policy to the demonstrations by behaviour cloning."""
    grpo: GRPOSettings | None = None
    """Improve the policy on the task's reward by GRPO."""
    curriculum: list[CurriculumStage] | None = Field(default=None, min_length=1)
    """The stages in which GRPO or an agent goes through the task's levels."""
    monitor: MonitorSettings | None = MonitorSettings()
    """Watch for a gamed reward."""
    exam: ExamSettings | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.cloning and not self.demonstrations:
            raise ValueError("cloning needs a 'demonstrations' section")
        self._check_learner()
        for number, phase in enumerate((self.curriculum or [])[:-1], start=1):
            if not (phase.steps or phase.until):
                raise ValueError(f"stage {number} of the curriculum never ends; give it 'steps' or 'until'")
        if self.curriculum and self.grpo and not self.grpo.validation_problems:
            raise ValueError("a curriculum needs grpo.validation_problems")
        if self.monitor and "advance" in self.monitor.responses.values() and not self.curriculum:
            raise ValueError("the response 'advance' needs a 'curriculum'")
        return self

    @property
    def own_stages(self) -> dict[str, AuxiliaryStageSettings]:
        return {name: settings for name, settings in self.stages.items() if settings}

    def _check_learner(self) -> None:
        if not self.task:
            raise ValueError("'task' is missing")
        if not (self.own_stages or any(getattr(self, stage) for stage in STAGES)):
            raise ValueError(f"there is nothing to do; add one of the sections {', '.join(STAGES)}")
        if self.curriculum and not self.grpo:
            raise ValueError("a curriculum needs a 'grpo' section, or an agent")


class _BesideAnAgent(Recipe):
    """The sections of a recipe that also has an agent's keys."""

    def _check_learner(self) -> None:
        for key in ("grpo", "model"):
            if getattr(self, key):
                raise ValueError(f"has both 'agent' and '{key}'; give each learner a recipe of its own")
        for key in () if self.task else _NEED_A_TASK:
            if getattr(self, key):
                raise ValueError(f"'{key}' needs a 'task', and this recipe has an 'env'")


@dataclass(frozen=True)
class ResolvedRecipe:
    """A recipe that has been checked, with its task found."""

    recipe: Recipe
    task: TaskSpec
    source: str
    agent: ResolvedAgentRecipe | None = None

    @property
    def policy_stages(self) -> list[str]:
        """The stages that train the policy, the last one first."""
        return ["agent"] * bool(self.agent) + [
            stage for stage in ("grpo", "cloning") if getattr(self.recipe, stage)
        ]

    @property
    def code(self) -> list[Any]:
        """The verifier's classes and functions."""
        return self.task.code if self.recipe.task else list(self.task.settings["source"].code)

    def stages(self, task_and_policy: TaskAndPolicy) -> list[str]:
        """Return the names of the stages, in the order in which they run."""
        recipe = self.recipe
        own = [name for name in task_and_policy.stages if name in recipe.own_stages]
        demonstrations = ["demonstrations"] * bool(recipe.demonstrations)
        return own + demonstrations + self.policy_stages[::-1] + ["exam"] * bool(recipe.exam)

    def recorded(self) -> dict[str, Any]:
        """Return the recipe with every default written out, as the run folder keeps it."""
        recipe = self.recipe
        sections = recipe.model_dump(mode="json", exclude={"task"}, exclude_none=True)
        agent = self.agent.recorded() if self.agent else {}
        if not recipe.task:
            return agent | {
                key: sections[key]
                for key in ("start", "demonstrations", "cloning", "exam")
                if key in sections
            }
        sections["stages"] = {name: sections["stages"][name] for name in recipe.own_stages}
        # These are on unless they are switched off.
        sections.setdefault("monitor", False)
        sections.get("model", {}).setdefault("lora", False)
        return {
            "version": recipe.version,
            "task": {"name": self.task.name, **self.task.recorded},
            **agent,
            **sections,
        }

    def task_and_policy(
        self, lm_factory: LMPolicyFactory | None = None, device: str = "cpu"
    ) -> TaskAndPolicy:
        """Build the task and its policy, and check that the task has what the recipe asks of it."""
        recipe = self.recipe
        spec = WorkerSpec(
            self.task,
            recipe.seed,
            recipe.rewards,
            recipe.step_timeout,
            recipe.exam.max_episode_steps if recipe.exam else None,
            partial(lm_factory, recipe.model, device) if lm_factory and recipe.model else None,
            partial(_agent_policy, self.agent) if self.agent else None,
            bool(recipe.model and recipe.model.constrained),
        )
        built = TaskAndPolicy(spec, device)
        taught = [level for stage in recipe.curriculum or () for level in stage.levels]
        taught += [goal.level for stage in recipe.curriculum or () for goal in stage.goals]
        for key, wanted, offered in (
            ("levels", recipe.levels, built.task.levels),
            ("grpo.validation_levels", recipe.grpo and recipe.grpo.validation_levels, built.task.levels),
            ("curriculum", taught, built.task.levels),
            ("stages", recipe.stages, built.stages),
        ):
            for name in wanted or ():
                if name not in offered:
                    raise InputError(
                        f"{self.source}: {key}: the task has no '{name}'; {did_you_mean(name, offered)}"
                    )
        if recipe.demonstrations and not recipe.demonstrations.file and built.task.expert() is None:
            raise InputError(
                f"{self.source}: {self.task.name} has no expert(); give demonstrations.file, "
                "or remove 'demonstrations' and 'cloning'"
            )
        return built


def resolve(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any],
    source: str,
    folder: Path | None,
    *,
    debug: bool = False,
    needs_secrets: bool = True,
) -> ResolvedRecipe:
    """Check a recipe. `folder` is where its file lies, and `debug` shrinks whatever the overrides leave
    unset."""
    shrunk = data.get("debug") or {}
    if not isinstance(shrunk, Mapping):
        raise InputError(f"{source}: 'debug' should give the keys that --debug sets, as in `grpo.groups: 2`")
    overrides = {**(shrunk if debug else {}), **overrides}
    data, overrides = with_rows_wrapped(data, overrides)
    data = {key: value for key, value in data.items() if key not in ("debug", "ladder")}
    data = override(_spelled_out(data), {key: _section(key, value) for key, value in overrides.items()})
    if isinstance(data.get("demonstrations"), Mapping) and data["demonstrations"].get("file"):
        # Logged episodes are of no use but to be cloned.
        data.setdefault("cloning", {})
    agent = None
    if "agent" in data:
        agent = resolve_agent(
            data, source, folder, other_keys=Recipe.model_fields, debug=debug, overridden=overrides
        )
        data = _beside(agent, data, source, debug=debug, overridden=overrides)
    schema = _BesideAnAgent if agent else Recipe
    recipe = validate(schema, data, source)
    if recipe.model:
        data = _suited_to(recipe.model, data, folder)
        recipe = validate(schema, data, source)
    if debug:
        recipe = validate(schema, override(data, _debug_limits(recipe, overrides)), source)
    recipe = _with_full_paths(recipe, folder)
    search_also(recipe.imports)
    if recipe.task:
        task = find_task(
            recipe.task.name, recipe.task.model_extra or {}, folder, source, needs_secrets=needs_secrets
        )
        return ResolvedRecipe(recipe, task, source, agent)
    assert agent is not None
    search_also(agent.recipe.imports)
    settings = {
        "source": find_source(agent.recipe.env, agent.recipe.env_kwargs),
        "max_turns": _MAX_EPISODE_STEPS,
    }
    secrets = secrets_in(agent.recipe.env_kwargs)
    return ResolvedRecipe(
        recipe, TaskSpec(str(agent.recipe.env), EnvTask, settings, {}, secrets), source, agent
    )


def _agent_policy(agent: ResolvedAgentRecipe, task: Task[Any], device: str) -> Policy:
    return AgentPolicy(agent.build(task.source if isinstance(task, EnvTask) else task, device=device))


def _beside(
    agent: ResolvedAgentRecipe,
    data: Mapping[str, Any],
    source: str,
    *,
    debug: bool,
    overridden: Collection[str],
) -> dict[str, Any]:
    """Return the sections of an agent's recipe that it shares with GRPO's, with an agent's defaults."""
    if bool(data.get("task")) == bool(agent.recipe.env):
        wanted = (
            "not both a task and an env"
            if agent.recipe.env
            else "an environment; pass --env ID or --env module:factory, or name a task"
        )
        raise InputError(f"{source}: needs {wanted}")
    sections = {key: value for key, value in data.items() if key in Recipe.model_fields and key != "threads"}
    exam = sections.get("exam", {})
    if not data.get("task"):
        sections.setdefault("monitor", None)
        if isinstance(exam, Mapping):
            small = {
                key: value
                for key, value in _DEBUG_ENV_EXAM.items()
                if debug and f"exam.{key}" not in overridden
            }
            exam = {"episodes": 100, "max_episode_steps": _MAX_EPISODE_STEPS, **exam, **small}
    return sections | {"exam": exam}


def _debug_limits(recipe: Recipe, overridden: Collection[str]) -> dict[str, int]:
    smallest = _DEBUG_LIMITS | (_LM_DEBUG_LIMITS if recipe.model else {})
    sections = {stage: getattr(recipe, stage) for stage in (*STAGES, "monitor", "model")}
    sections |= {f"stages.{name}": settings for name, settings in recipe.stages.items()}
    return {
        f"{section}.{key}": min(value, smallest[key])
        for section, settings in sections.items()
        for key, value in settings or ()
        if key in smallest and f"{section}.{key}" not in overridden
    }


def _with_full_paths(recipe: Recipe, folder: Path | None) -> Recipe:
    """Make the recipe's paths absolute, so that its run can be opened from any folder."""
    paths: dict[str, Any] = {}
    code = list(code_in([recipe.task.name, recipe.task.model_extra])) if recipe.task else []
    if recipe.imports or code:
        script = next(filter(None, map(script_of, code)), None)
        paths["imports"] = (
            (script.parent if script else folder or Path()) / (recipe.imports or "")
        ).resolve()
    if recipe.start:
        paths["start"] = located(recipe.start, folder)
    if recipe.demonstrations and recipe.demonstrations.file:
        paths["demonstrations"] = recipe.demonstrations.model_copy(
            update={"file": located(recipe.demonstrations.file, folder)}
        )
    return recipe.model_copy(update=paths)


def _suited_to(model: LanguageModel, data: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    """Return the recipe with a language model's defaults, and the full path of a model that lies in a
    folder."""
    suited = dict(data)
    rate = {"learning_rate": _LORA_RATE if model.lora else _FULL_RATE}
    for stage, defaults in _LM_DEFAULTS.items():
        if data.get(stage) is not None:
            suited[stage] = {**defaults, **({} if stage == "exam" else rate), **data[stage]}
    # A step's prompts are one batch, so that a reward function is called once on all their replies.
    suited.setdefault("batch", max(_LM_BATCH, suited["grpo"]["groups"] if suited.get("grpo") else 0))
    place = located(Path(model.name), folder)
    return override(suited, {"model.name": str(place)}) if place.is_dir() else suited


def _spelled_out(data: Mapping[str, Any]) -> dict[str, Any]:
    """Expand a recipe's shorthands. A stage that is named with nothing under it runs with its defaults."""
    spelled: dict[str, Any] = {
        key: {} if key in _SWITCHES and value is None else _section(key, value) for key, value in data.items()
    }
    if isinstance(spelled.get("stages"), Mapping):
        spelled["stages"] |= {name: {} for name, value in data["stages"].items() if value is None}
    return spelled


def _section(key: str, value: Any) -> Any:
    """Expand `task: NAME` and its like into sections, and let `true` and `false` switch a section."""
    if isinstance(value, Objective):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {name: _section(f"{key}.{name}", child) for name, child in value.items()}
    if key == "levels" and isinstance(value, str):
        return [value]
    if key in _SHORTHANDS and value is not None and not (isinstance(value, bool) and key in _SWITCHES):
        return {_SHORTHANDS[key]: str(value) if isinstance(value, Path) else value}
    if isinstance(value, bool) and (key in _SWITCHES or str(key).rpartition(".")[0] == "stages"):
        return {} if value else None
    return value
