"""Writes docs/recipes.md from the schemas. A key's meaning is the docstring under its field."""

import ast
import inspect
import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from proctor.agents import recipe as agents
from proctor.agents.registry import AGENTS
from proctor.pipeline import recipe as tasks

PAGE = Path(__file__).parent.parent / "docs" / "recipes.md"
_OPENING = """# Recipe reference

Every key of a [recipe](runs.md#recipes), with its default. `python -m tools.reference` writes this page from
the schemas. A task's own keys are on its application's page.
"""
_USUAL = {
    "activation": "The activation function between the layers.",
    "batch_size": "The number of examples in an update.",
    "buffer_size": "The number of transitions that are kept for replay.",
    "clip_range": "How far the probability ratio may move from 1.",
    "clip_schedule": "The shape in which the clip range falls.",
    "cuda_graphs": "Whether to record each update as a CUDA graph.",
    "double": "Whether to use double Q-learning.",
    "dueling": "Whether the value and the advantages have separate heads.",
    "ent_coef": "The weight of the entropy bonus.",
    "exam": "Evaluate the policy and its baselines on the same unseen problems. An agent always is.",
    "exploration_final_eps": "The share of random actions in the end.",
    "exploration_initial_eps": "The share of random actions at the start.",
    "gae_lambda": "The λ of generalised advantage estimation.",
    "gamma": "The discount factor.",
    "learning_rate": "The optimiser's learning rate.",
    "max_grad_norm": "The gradient is clipped to this norm.",
    "n_critics": "The number of Q-networks, of which the lowest counts.",
    "n_envs": "The number of environments that step together.",
    "n_epochs": "The number of passes over a rollout.",
    "n_options": "The number of options.",
    "n_steps": "The number of steps of each environment in a rollout.",
    "n_workers": "The number of processes, each with `n_envs` environments.",
    "net_arch": "The widths of the hidden layers.",
    "normalize_advantage": "Whether to standardise the advantages of each minibatch.",
    "normalize_observations": "Whether to normalise observations by their running mean and deviation.",
    "normalize_rewards": "Whether to divide rewards by the running deviation of the return.",
    "policy_delay": "The number of critic updates for each update of the policy.",
    "prioritized_replay": "Whether to replay transitions with large errors more often.",
    "prioritized_replay_alpha": "The exponent of the priorities.",
    "problems": "The number of training problems.",
    "seed": "The seed of every random stream.",
    "target_noise_clip": "The bound on the noise in the target's action.",
    "target_policy_noise": "The deviation of the noise in the target's action.",
    "validation_problems": "The number of held-out problems on which the best checkpoint is chosen.",
    "version": "The version of the recipe's format.",
    "vf_coef": "The weight of the value loss.",
}
"""For names that mean the same wherever they stand."""


def meanings(schema: type[BaseModel]) -> dict[str, str]:
    found = dict(_USUAL)
    for owner in reversed(schema.__mro__[: schema.__mro__.index(BaseModel)]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for statement, following in pairwise(definition.body):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in () if get_origin(annotation) is Literal else get_args(annotation):
        yield from _parts(argument)


def _section(schema: type[BaseModel], name: str) -> type[BaseModel] | None:
    parts = _parts(schema.model_fields[name].annotation)
    return next((each for each in parts if isinstance(each, type) and issubclass(each, BaseModel)), None)


def _default(schema: type[BaseModel], name: str) -> str:
    field = schema.model_fields[name]
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "on" if isinstance(value, BaseModel) else f"`{json.dumps(value).replace(chr(34), '')}`"


def _meaning(schema: type[BaseModel], name: str) -> str:
    literals = [each for each in _parts(schema.model_fields[name].annotation) if get_origin(each) is Literal]
    choices = ", ".join(f"`{choice}`" for each in literals for choice in get_args(each))
    return f"{meanings(schema)[name]} {f'Choices: {choices}.' * bool(choices)}".strip()


def _tables(title: str, schema: type[BaseModel], prefix: str, seen: dict[type, str]) -> Iterator[str]:
    yield f"\n{title}\n"
    if schema in seen:
        yield f"The keys of `{seen[schema]}`."
        return
    seen[schema] = prefix.rstrip(".")
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for name in schema.model_fields:
        yield f"| `{name}` | {_default(schema, name)} | {_meaning(schema, name)} |"
    for name in schema.model_fields:
        if section := _section(schema, name):
            yield from _tables(f"### `{prefix}{name}`", section, f"{prefix}{name}.", seen)


def _hyperparameters() -> Iterator[str]:
    yield "\n### Hyperparameters\n"
    yield "These stand beside `agent`. A [preset](agents.md#settings) changes the defaults.\n"
    yield "| Key | Default | Agents | Meaning |\n|---|---|---|---|"
    schemas = {kind: agent.schema for kind, agent in AGENTS.items()}
    for name in sorted({name for schema in schemas.values() for name in schema.model_fields}):
        rows: dict[tuple[str, str], list[str]] = {}
        for kind, schema in schemas.items():
            if name in schema.model_fields:
                rows.setdefault((_default(schema, name), _meaning(schema, name)), []).append(kind)
        said: Sequence[str] = ()
        for (default, meaning), kinds in rows.items():
            owners = "all" if len(kinds) == len(schemas) else ", ".join(kinds)
            yield f"| `{name}` | {default} | {owners} | {'As above.' if meaning in said else meaning} |"
            said = [*said, meaning]


def page() -> str:
    lines = [_OPENING.rstrip(), *_tables("## The sections of a recipe", tasks.Recipe, "", {})]
    return "\n".join(
        [*lines, *_tables("## An agent's keys", agents.AgentRecipe, "", {}), *_hyperparameters(), ""]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
