"""An agent in a run folder."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from proctor.agents.agent import Agent
from proctor.agents.envs.make import EnvSource, find_source
from proctor.agents.envs.space_json import describe, rebuild
from proctor.agents.evaluation import validation_return
from proctor.agents.recipe import ResolvedAgentRecipe, resolve
from proctor.core.errors import InputError
from proctor.core.splits import digest
from proctor.runs.atomic import unused_path
from proctor.runs.checkpoints import restore_weights
from proctor.runs.folder import RunFolder
from proctor.runs.serialization import checksum_of, load_data, peek, save_data
from proctor.runs.ui.terminal import note
from proctor.runs.weights import load_weights


def checkpoint(run: RunFolder, which: str) -> Path:
    return run.checkpoints("agent") / f"{which}.safetensors"


def write_checkpoint(agent: Agent[Any], run: RunFolder, which: str, **extras: Any) -> None:
    """'last' holds all that learning on needs, and 'best' only what acting does."""
    source = agent._source
    weights = dict(agent.networks.state_dict())
    content = {
        "weights": weights,
        "weights_checksum": checksum_of(weights),
        "spaces": [describe(source.observation_space), describe(source.action_space), source.mask_size],
        "own_network": agent._network is not None,
        "steps": agent.steps,
        **extras,
    }
    save_data(checkpoint(run, which), content | ({"state": agent._state()} if which != "best" else {}))


def read_checkpoint(agent: Agent[Any], path: Path, content: Mapping[str, Any]) -> None:
    restore_weights(path, content, agent.networks)
    agent.steps = agent._goal = content["steps"]
    if "state" in content:
        agent._restore(content["state"])


def save_agent(agent: Agent[Any], folder: Path, *, overwrite: bool) -> None:
    """Save the agent as the folder's last checkpoint, and as its best if it validates no worse than that.

    Unless told to `overwrite`, nothing is lost. Where the agent does not descend from the last checkpoint,
    the later of the two is kept as the last, and the other beside it under its step's number.
    """
    run = RunFolder(folder)
    key = folder.resolve()
    last = checkpoint(run, "last")
    with _holding(agent, run, overwrite=overwrite):
        if overwrite and key not in agent._validators:
            checkpoint(run, "best").unlink(missing_ok=True)
        which = "last"
        if last.exists() and not overwrite and agent._folders[key] != _mark(last):
            stored_steps = peek(last, "steps")
            aside = unused_path(last.parent, f"step-{min(stored_steps, agent.steps)}", last.suffix)
            if stored_steps > agent.steps:
                which = aside.stem
                note(f"{folder} holds a later checkpoint, of step {stored_steps}, so this one is {aside}")
            else:
                shutil.copyfile(last, aside)
        write_checkpoint(agent, run, which)
        if which == "last":
            agent._folders[key] = _mark(last)
        if checkpoint(run, "best").exists() and (validate := _validator(agent, run)):
            stored_score = score_of_best(agent, run, validate)
            if validate(agent) >= stored_score:
                write_checkpoint(agent, run, "best", validation=peek(checkpoint(run, "best"), "validation"))


def save_best(agent: Agent[Any], folder: Path, validation: Mapping[str, int] | None) -> None:
    """Save the agent as the folder's best. `validation` says how to score a rival in the agent's
    environment."""
    run = RunFolder(folder)
    with _holding(agent, run, overwrite=False):
        write_checkpoint(agent, run, "best", validation=validation)


def score_of_best(agent: Agent[Any], run: RunFolder, validate: Callable[[Agent[Any]], float]) -> float:
    """Validate the run's best checkpoint, by lending its weights to the agent."""
    path = checkpoint(run, "best")
    own = {name: tensor.clone() for name, tensor in agent.networks.state_dict().items()}
    try:
        load_weights(path, agent.networks)
        return validate(agent)
    finally:
        agent.networks.load_state_dict(own)


def check_own(agent: Agent[Any], run: RunFolder) -> None:
    if run.started and run.path.resolve() not in agent._folders:
        raise InputError(f"{run.path}: already holds a run; choose another folder, or pass overwrite=True")


@contextmanager
def _holding(agent: Agent[Any], run: RunFolder, *, overwrite: bool) -> Iterator[None]:
    if not overwrite:
        check_own(agent, run)
    if run.started and "agent" not in run.recipe():
        raise InputError(f"{run.path}: holds a run that is not an agent's; choose another folder")
    with run.writing(resume=True):
        yield
        run.write_recipe(ResolvedAgentRecipe.of(agent).recorded())
    agent._folders.setdefault(run.path.resolve(), None)


def _validator(agent: Agent[Any], run: RunFolder) -> Callable[[Agent[Any]], float] | None:
    """Return the validation by which the run's best checkpoint was chosen, if it can be repeated."""
    if validate := agent._validators.get(run.path.resolve()):
        return validate
    validation = peek(checkpoint(run, "best"), "validation")
    if validation is None or not agent._source.can_make_more:
        return None
    return partial(validation_return, source=agent._source, **validation)


def _mark(path: Path) -> int:
    """Return a number that changes whenever the checkpoint is written again."""
    return digest(peek(path, "steps"), path.stat().st_mtime_ns)


def stored_plan(run: RunFolder) -> ResolvedAgentRecipe:
    return resolve(run.recipe(), {}, str(run.path / "recipe.yaml"), run.path)


def load_agent(
    folder: Path, env: Any = None, *, device: str = "auto", network: Any = None, best: bool = True
) -> Agent[Any]:
    run = RunFolder.holding(folder)
    named = None if run.path == folder else folder
    folder = run.path
    plan = stored_plan(run)
    paths = [checkpoint(run, which) for which in (("best", "last") if best else ("last", "best"))]
    path = named or next((path for path in paths if path.exists()), paths[-1])
    last = checkpoint(run, "last")
    if best and not named and last.exists() and _holds_the_same_weights(path, last):
        # The last has the optimisers and the replay buffer too.
        path = last
    content = load_data(path)
    if content["own_network"] and network is None and plan.recipe.network is None:
        raise InputError(f"{folder}: was trained with a network of your own; pass the same one as network=")
    observations, actions, mask_size = content["spaces"]
    source = EnvSource(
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
        agent._folders[folder.resolve()] = _mark(path) if path == last else None
    return agent


def _holds_the_same_weights(best: Path, last: Path) -> bool:
    return bool(peek(best, "weights_checksum") == (peek(last, "weights_checksum") or -1))
