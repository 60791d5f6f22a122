"""The recipe of a run that trains an agent. The agent's hyperparameters stand beside these keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt

from proctor.agents.agent import Agent
from proctor.agents.algorithms.registry import AGENTS
from proctor.agents.envs.make import find_source
from proctor.agents.settings import preset_for
from proctor.core.errors import InputError, did_you_mean
from proctor.core.imports import search_also
from proctor.core.settings import Settings
from proctor.runs.recipes import override, validate

_DEBUG_STEPS = 400


class Trial(Settings):
    episodes: PositiveInt = 100
    """For each player."""
    seed: NonNegativeInt = 0
    """Apart from the run's seed, so that runs of different seeds sit the same exam."""
    max_episode_steps: PositiveInt = 10_000
    """For environments that never end an episode themselves."""


class AgentRecipe(Settings):
    version: int = Field(default=1, ge=1, le=1)
    agent: str
    """ppo, a3c, options, sac, ddpg, td3 or dqn."""
    env: str | None = None
    """A Gymnasium id, or `module:factory`."""
    env_kwargs: dict[str, JsonValue] | None = None
    """Keywords for the factory or `gym.make`."""
    network: str | None = None
    """The `module:name` of a network of your own."""
    imports: Path | None = None
    """A folder in which to look for those modules."""
    seed: NonNegativeInt = 0
    steps: NonNegativeInt | None = None
    """By default the preset's budget, or else 100,000."""
    preset: bool = True
    """Whether to start from the settings tuned for this environment."""
    validate_every: PositiveInt | None = None
    """Steps between validations and checkpoints. By default a tenth of `schedule_steps`."""
    validation_episodes: PositiveInt = 10
    """In each validation."""
    exam: Trial = Trial()


@dataclass(frozen=True)
class ResolvedAgentRecipe:
    """A recipe that has been checked, with every default filled in."""

    recipe: AgentRecipe
    settings: Mapping[str, Any]

    @classmethod
    def of(cls, agent: Agent[Any]) -> Self:
        network = agent._network if isinstance(agent._network, str) else None
        recipe = AgentRecipe(
            agent=agent.name,
            env=agent._source.name,
            env_kwargs=dict(agent._source.keywords) if agent._source.keywords else None,
            network=network,
            seed=agent.seed,
            steps=agent.steps,
            preset=False,
            validate_every=max(1, agent.settings.schedule_steps // 10),
        )
        return cls(recipe, agent.settings.model_dump(mode="json"))

    def recorded(self) -> dict[str, Any]:
        return {**self.recipe.model_dump(mode="json", exclude_none=True), **self.settings}

    def build(self, env: Any = None, *, device: str = "auto", network: Any = None) -> Agent[Any]:
        recipe = self.recipe
        search_also(recipe.imports)
        return AGENTS[recipe.agent](
            find_source(recipe.env, recipe.env_kwargs) if env is None else env,
            seed=recipe.seed,
            device=device,
            network=recipe.network if network is None else network,
            preset=False,
            **self.settings,
        )


def resolve(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any],
    source: str,
    folder: Path | None,
    *,
    debug: bool = False,
) -> ResolvedAgentRecipe:
    data = override({key: value for key, value in data.items() if (key, value) != ("exam", None)}, overrides)
    name = str(data["agent"]).lower()
    if name not in AGENTS:
        raise InputError(f"{source}: there is no agent '{data['agent']}'; {did_you_mean(name, AGENTS)}")
    schema = AGENTS[name].schema
    for key in data.keys() - AgentRecipe.model_fields.keys() - schema.model_fields.keys() - {"policy_kwargs"}:
        hint = did_you_mean(str(key), [*AgentRecipe.model_fields, *schema.model_fields])
        raise InputError(f"{source}: unknown key '{key}'; {hint}")
    recipe = validate(
        AgentRecipe,
        {key: data[key] for key in AgentRecipe.model_fields if key in data} | {"agent": name},
        source,
    )
    given = {key: value for key, value in data.items() if key not in AgentRecipe.model_fields}
    tuned = preset_for(name, recipe.env) if recipe.preset else {}
    steps = tuned.get("schedule_steps", 100_000) if recipe.steps is None else recipe.steps
    update: dict[str, Any] = {}
    if debug:
        steps = steps if "steps" in overrides else _DEBUG_STEPS
        small = {
            "learning_starts": 100,
            "n_envs": 2,
            "n_steps": 32 if "gae_lambda" in schema.model_fields else 1,
        }
        given |= {
            key: value for key, value in small.items() if key in schema.model_fields and key not in overrides
        }
        update = {
            "validation_episodes": 1,
            "exam": recipe.exam.model_copy(update={"episodes": 3, "max_episode_steps": 200}),
        }
    settings = validate(schema, tuned | {"schedule_steps": max(1, steps)} | given, source)
    every = recipe.validate_every or max(1, settings.schedule_steps // (2 if debug else 10))
    update |= {"steps": steps, "preset": False, "validate_every": every}
    if recipe.imports or any(":" in (named or "") for named in (recipe.env, recipe.network)):
        update["imports"] = ((folder or Path()) / (recipe.imports or "")).resolve()
    return ResolvedAgentRecipe(recipe.model_copy(update=update), settings.model_dump(mode="json"))
