"""The part of a recipe that describes an agent. Its hyperparameters stand beside these keys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt

from proctor.agents.envs.make import find_source
from proctor.agents.registry import AGENTS
from proctor.agents.settings import FIRST_ARCHITECTURE, check_changeable, lift_policy_kwargs, preset_in_force
from proctor.core.errors import InputError, did_you_mean
from proctor.core.imports import search_also
from proctor.core.settings import Settings
from proctor.runs.folder import RunFolder
from proctor.runs.recipes import validate

_DEBUG_STEPS = 400
_FIRST_SETTINGS = FIRST_ARCHITECTURE | {"novelty": 0, "precision": "float32"}
"""The values that hold for a stored run whose recipe does not name these settings."""


class AgentRecipe(Settings):
    version: int = Field(default=1, ge=1, le=1)
    agent: str
    """The algorithm: ppo, recurrent-ppo, a3c, options, sac, ddpg, td3, dqn or pqn."""
    env: str | None = None
    """A Gymnasium id or `module:factory`, for a recipe that has no `task`."""
    env_kwargs: dict[str, JsonValue] | None = None
    """Keywords for the factory or for `gym.make`."""
    network: str | None = None
    """The `module:name` of a network of your own."""
    imports: Path | None = None
    """A folder in which to look for those modules."""
    seed: NonNegativeInt = 0
    steps: NonNegativeInt | None = None
    """The number of environment steps. By default it is the preset's budget, or else 100,000."""
    preset: bool | None = None
    """Whether to start from the settings tuned for this environment. By default, only if you give none."""
    validate_every: PositiveInt | None = None
    """The steps between validations and checkpoints. By default it is a tenth of `schedule_steps`."""
    validation_episodes: PositiveInt = 10
    """The episodes in each validation. With a `task`, the default is 200."""


@dataclass(frozen=True)
class ResolvedAgentRecipe:
    """An agent's recipe that has been checked, with every default filled in."""

    recipe: AgentRecipe
    settings: Mapping[str, Any]

    @classmethod
    def of(cls, agent: Any) -> Self:
        recipe = AgentRecipe(
            agent=agent.name,
            env=agent._source.name,
            env_kwargs=dict(agent._source.keywords) if agent._source.keywords else None,
            network=agent._network if isinstance(agent._network, str) else None,
            seed=agent.seed,
            steps=agent.steps,
            preset=False,
            validate_every=max(1, agent.settings.schedule_steps // 10),
        )
        return cls(recipe, agent.settings.model_dump(mode="json"))

    @staticmethod
    def stored(run: RunFolder) -> "ResolvedAgentRecipe":
        data = run.recipe()
        if "agent" not in data:
            raise InputError(f"{run.path}: holds a run that is not an agent's")
        return resolve_agent(data, str(run.path / "recipe.yaml"), run.path, other_keys=data)

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """Return the recipe with other hyperparameters, which the saved weights must still fit."""
        schema = AGENTS[self.recipe.agent].schema
        given = {**self.settings, **lift_policy_kwargs(settings)}
        changed = validate(schema, given, "load").model_dump(mode="json")
        check_changeable(changed, self.settings)
        return type(self)(self.recipe, changed)

    def recorded(self) -> dict[str, Any]:
        return {**self.recipe.model_dump(mode="json", exclude_none=True), **self.settings}

    def build(self, env: Any, *, device: str = "auto", network: Any = None) -> Any:
        recipe = self.recipe
        search_also(recipe.imports)
        network = recipe.network if network is None else network
        return AGENTS[recipe.agent](
            env, seed=recipe.seed, device=device, network=network, preset=False, **self.settings
        )


def resolve_agent(
    data: Mapping[str, Any],
    source: str,
    folder: Path | None,
    *,
    other_keys: Collection[str],
    debug: bool = False,
    overridden: Collection[str] = (),
) -> ResolvedAgentRecipe:
    """Check the agent's keys of a recipe, which may also hold `other_keys`. `debug` spares what is
    `overridden`."""
    name = str(data["agent"]).lower()
    if name not in AGENTS:
        raise InputError(f"{source}: there is no agent '{data['agent']}'; {did_you_mean(name, AGENTS)}")
    schema = AGENTS[name].schema
    known = [*AgentRecipe.model_fields, *schema.model_fields, *other_keys]
    for key in data.keys() - {*known, "policy_kwargs"}:
        raise InputError(f"{source}: unknown key '{key}'; {did_you_mean(str(key), known)}")
    own = {key: data[key] for key in AgentRecipe.model_fields if key in data}
    usual = {"validation_episodes": 200} if data.get("task") else {}
    recipe = validate(AgentRecipe, usual | own | {"agent": name}, source)
    given = {key: data[key] for key in (*schema.model_fields, "policy_kwargs") if key in data}
    if _is_first_format(data):
        given = {key: value for key, value in _FIRST_SETTINGS.items() if key in schema.model_fields} | given
    imports = ((folder or Path()) / (recipe.imports or "")).resolve()
    tuned = preset_in_force(name, lambda: _env_id(recipe, imports), recipe.preset, lift_policy_kwargs(given))
    steps = tuned.get("schedule_steps", 100_000) if recipe.steps is None else recipe.steps
    update: dict[str, Any] = {}
    if debug:
        steps = steps if "steps" in overridden else _DEBUG_STEPS
        small = {
            "learning_starts": 100,
            "n_envs": 2,
            "rollout_size": 64,
            "n_steps": 32 if "gae_lambda" in schema.model_fields else 1,
        }
        given |= {
            key: value for key, value in small.items() if key in schema.model_fields and key not in overridden
        }
        update["validation_episodes"] = 1
    settings = validate(schema, tuned | {"schedule_steps": max(1, steps)} | given, source)
    every = recipe.validate_every or max(1, settings.schedule_steps // (2 if debug else 10))
    update |= {"steps": steps, "preset": False, "validate_every": every}
    if recipe.imports or any(":" in (named or "") for named in (recipe.env, recipe.network)):
        update["imports"] = imports
    return ResolvedAgentRecipe(recipe.model_copy(update=update), settings.model_dump(mode="json"))


def resumed(data: Mapping[str, Any], run: RunFolder) -> dict[str, Any]:
    """Return a recipe in which whatever is left unsaid is as the run began, and not as the defaults are now.

    So more steps do not stretch its schedules. A run that lacks some of today's settings has them added.
    """
    stored = run.recipe()
    if "agent" not in stored or str(stored["agent"]) != str(data["agent"]).lower():
        return dict(data)
    settings = ResolvedAgentRecipe.stored(run).settings
    if _is_first_format(stored):
        with run.writing(resume=True):
            run.write_recipe({**stored, **settings})
    env: dict[str, Any] = {
        key: stored[key] for key in ("env", "env_kwargs") if key in stored and data.get(key) is None
    }
    return {**settings, **data, **env}


def _is_first_format(data: Mapping[str, Any]) -> bool:
    """Say whether this is a run's own recipe, from before the settings of `_FIRST_SETTINGS` existed."""
    return data.keys() >= {"version", "threads", "cuda_graphs"} and "min_image_side" not in data


def _env_id(recipe: AgentRecipe, imports: Path) -> str | None:
    if recipe.env is None or ":" not in recipe.env:
        return recipe.env
    search_also(imports)
    return find_source(recipe.env, recipe.env_kwargs).env_id
