"""An agent in a run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from proctor.agents.agent import Agent
from proctor.agents.recipe import Plan, resolve
from proctor.agents.sources import Source, find_source
from proctor.agents.space_format import describe, rebuild
from proctor.core.errors import InputError
from proctor.runs.checkpoints import restore_weights
from proctor.runs.folder import RunFolder
from proctor.runs.storage import retrieve, store


def checkpoint(run: RunFolder, which: str) -> Path:
    return run.checkpoints("agent") / f"{which}.safetensors"


def write_checkpoint(agent: Agent[Any], run: RunFolder, which: str, **extras: Any) -> None:
    """'last' holds all that learning on needs, and 'best' only what acting does."""
    source = agent._source
    content = {
        "weights": dict(agent.networks.state_dict()),
        "spaces": [describe(source.observation_space), describe(source.action_space), source.mask_size],
        "own_network": agent._network is not None,
        "steps": agent.steps,
        **extras,
    }
    store(checkpoint(run, which), content | ({"state": agent._state()} if which == "last" else {}))


def read_checkpoint(agent: Agent[Any], path: Path, content: Mapping[str, Any]) -> None:
    restore_weights(path, content, agent.networks)
    agent.steps = agent._goal = content["steps"]
    if "state" in content:
        agent._restore(content["state"])


def save_agent(agent: Agent[Any], folder: Path, *, overwrite: bool, which: str = "last") -> None:
    run = RunFolder(folder)
    is_own = folder.resolve() in agent._folders
    if run.started and not (is_own or overwrite):
        raise InputError(f"{folder}: already holds a run; choose another folder, or pass overwrite=True")
    if run.started and "agent" not in run.recipe():
        raise InputError(f"{folder}: holds a run that is not an agent's; choose another folder")
    with run.writing(resume=True):
        write_checkpoint(agent, run, which)
        if which == "last" and folder.resolve() not in agent._keeps_best_in:
            # It would be loaded in place of what has just been saved.
            checkpoint(run, "best").unlink(missing_ok=True)
        run.write_recipe(Plan.of(agent).recorded())
    agent._folders.add(folder.resolve())


def stored_plan(run: RunFolder) -> Plan:
    return resolve(run.recipe(), {}, str(run.path / "recipe.yaml"), run.path)


def load_agent(
    folder: Path, env: Any = None, *, device: str = "auto", network: Any = None, best: bool = True
) -> Agent[Any]:
    run = RunFolder(folder)
    plan = stored_plan(run)
    paths = [checkpoint(run, which) for which in (("best", "last") if best else ("last", "best"))]
    path = next((path for path in paths if path.exists()), paths[-1])
    content = retrieve(path)
    if content["own_network"] and network is None and plan.recipe.network is None:
        raise InputError(f"{folder}: was trained with a network of your own; pass the same one as network=")
    observations, actions, mask_size = content["spaces"]
    source = Source(
        plan.recipe.env, rebuild(observations), rebuild(actions), mask_size, plan.recipe.env_kwargs
    )
    if env is not None:
        given = find_source(env)
        for ours, theirs in (
            (source.observation_space, given.observation_space),
            (source.action_space, given.action_space),
        ):
            if ours != theirs:
                raise InputError(
                    f"{folder}: the agent was trained on {ours}, and this environment has {theirs}"
                )
        source = given
    agent = plan.build(source, device=device, network=network)
    read_checkpoint(agent, path, content)
    # Only a folder that `save` wrote is the agent's to write again; a training run is not.
    if not (folder / "metrics.jsonl").exists():
        agent._folders.add(folder.resolve())
    return agent
