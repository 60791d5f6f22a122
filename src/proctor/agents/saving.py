"""Saving an agent in a run folder, and loading it again."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from proctor.agents.envs.make import EnvSource, find_source
from proctor.agents.envs.space_json import describe, rebuild
from proctor.agents.evaluation import validation_return
from proctor.agents.recipe import ResolvedAgentRecipe
from proctor.agents.settings import ARCHITECTURE, FIRST_ARCHITECTURE
from proctor.core.errors import InputError
from proctor.core.splits import digest
from proctor.runs.atomic import unused_path, write_atomically
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.folder import RunFolder
from proctor.runs.serialization import checksum_of, load_data, peek
from proctor.runs.ui.terminal import note
from proctor.runs.weights import set_weights

STAGE = "agent"


class AgentState:
    """What a checkpoint holds of an agent."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.network = agent.networks
        self.validation: Mapping[str, int] | None = None
        """How a rival to the best checkpoint is validated in the agent's own environment."""

    def checkpoint(self, *, resumable: bool) -> dict[str, Any]:
        source = self.agent._source
        weights = dict(self.network.state_dict())
        return {
            "weights": weights,
            "weights_checksum": checksum_of(weights),
            "spaces": [describe(source.observation_space), describe(source.action_space), source.mask_size],
            "capacities": dict(source.capacities),
            "masks_candidates": source.masks_candidates,
            "is_task": source.is_task,
            "own_network": self.agent._network is not None,
            "architecture": self.agent.settings.model_dump(include=set(ARCHITECTURE)),
            "steps": self.agent.steps,
            "validation": self.validation,
            **({"state": self.agent._state()} if resumable else {}),
        }

    def restore(self, content: Mapping[str, Any], source: Path) -> None:
        agent = self.agent
        # What the user left to the defaults follows the checkpoint, whose defaults may have been others.
        stored = content.get("architecture") or _first_architecture(content["weights"], agent)
        changes = {
            key: value
            for key, value in stored.items()
            if key not in agent._given_settings and getattr(agent.settings, key, value) != value
        }
        capacities = content.get("capacities", {})
        if changes or capacities != agent._source.capacities:
            agent.settings = agent.settings.model_copy(update=changes)
            agent._build_anew(replace(agent._source, capacities=capacities))
        set_weights(self.network, content["weights"], source)
        agent._weights_were_restored()
        agent.steps = agent._goal = content.get("steps", 0)
        if "state" in content:
            agent._restore(content["state"])

    def roll_back(self, content: Mapping[str, Any], source: Path) -> None:
        set_weights(self.network, content["weights"], source)
        self.agent._restore_optimisers(content["state"]["optimisers"])


class SavedFolders:
    """The run folders that one agent may write to. Nothing in them is lost or made worse unasked."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.marks: dict[Path, int | None] = {}
        """For each folder, the mark of its last checkpoint if the agent descends from that one."""
        self.validators: dict[Path, Callable[[], float]] = {}
        """How a `KeepBest` scores the agent for each folder."""

    def save(self, folder: Path, *, overwrite: bool) -> None:
        """Save the agent as the folder's last checkpoint, and as its best if it validates no worse than
        that."""
        key = folder.resolve()
        state = AgentState(self.agent)
        with self.writing(folder, state, overwrite=overwrite) as checkpoints:
            if overwrite and key not in self.validators:
                checkpoints.best.unlink(missing_ok=True)
            path = checkpoints.last if overwrite else self._make_room(folder, checkpoints.last)
            checkpoints.write(path, resumable=True)
            if path == checkpoints.last:
                self.marks[key] = _mark(path)
                write_atomically(folder / "curves.csv", self.agent._curves.as_csv())
            if not checkpoints.best.exists():
                return
            state.validation = peek(checkpoints.best, "validation")
            validate = self.validators.get(key)
            if validate is None and state.validation and self.agent._source.can_make_more:
                validate = partial(validation_return, self.agent, self.agent._source, **state.validation)
            if validate:
                checkpoints.rescore_best(validate)
                checkpoints.offer(self.agent.steps, validate())

    @contextmanager
    def writing(self, folder: Path, state: AgentState, *, overwrite: bool = False) -> Iterator[Checkpoints]:
        """Hold a folder that is empty or this agent's, and leave the agent's recipe in it."""
        run = RunFolder(folder)
        if run.started and not (overwrite or folder.resolve() in self.marks):
            raise InputError(f"{folder}: already holds a run; choose another folder, or pass overwrite=True")
        if run.started and "agent" not in run.recipe():
            raise InputError(f"{folder}: holds a run that is not an agent's; choose another folder")
        with run.writing(resume=True):
            yield Checkpoints(run.checkpoints(STAGE), state)
            run.write_recipe(ResolvedAgentRecipe.of(self.agent).recorded())
        self.marks.setdefault(folder.resolve(), None)

    def _make_room(self, folder: Path, last: Path) -> Path:
        """Return where to save. Of two checkpoints that are not of one line, the later is kept as the
        last."""
        if not last.exists() or self.marks.get(folder.resolve()) == _mark(last):
            return last
        stored_steps = peek(last, "steps")
        aside = unused_path(last.parent, f"step-{min(stored_steps, self.agent.steps)}", last.suffix)
        if stored_steps > self.agent.steps:
            note(f"{folder} holds a later checkpoint, of step {stored_steps}, so this one is {aside}")
            return aside
        shutil.copyfile(last, aside)
        return last


def load_agent(
    folder: Path,
    env: Any = None,
    *,
    device: str = "auto",
    network: Any = None,
    best: bool = True,
    **settings: Any,
) -> Any:
    """Load the agent in a run folder, or in one of its checkpoint files, with any `settings` changed."""
    run = RunFolder.holding(folder)
    resolved = ResolvedAgentRecipe.stored(run)
    last = run.checkpoints(STAGE) / "last.safetensors"
    path = folder if run.path != folder else run.best(STAGE) if best or not last.exists() else last
    if (
        run.path == folder
        and last.exists()
        and peek(path, "weights_checksum") == (peek(last, "weights_checksum") or -1)
    ):
        # The last checkpoint has the same weights, and the optimisers and the replay buffer too.
        path = last
    content = load_data(path)
    recipe = resolved.recipe
    if content["own_network"] and network is None and recipe.network is None:
        raise InputError(f"{folder}: was trained with a network of your own; pass the same one as network=")
    observations, actions, mask_size = content["spaces"]
    source = EnvSource(
        recipe.env,
        rebuild(observations),
        rebuild(actions),
        mask_size,
        recipe.env_kwargs,
        masks_candidates=content.get("masks_candidates", False),
    )
    if env is not None:
        source = with_the_same_spaces(find_source(env), source, folder)
        if source.count not in (None, 1):
            settings = {"n_envs": source.count} | settings
    source = replace(source, capacities=content.get("capacities", {}), is_task=content.get("is_task", False))
    agent = resolved.changed(settings).build(source, device=device, network=network)
    try:
        AgentState(agent).restore(content, path)
    except InputError as error:
        if source.is_task and env is None:
            error.add_note("If its task has a network of its own, pass the task as env=.")
        raise
    # Only a folder that `save` wrote is the agent's to write again. A training run is not.
    if not (run.path / "metrics.jsonl").exists():
        agent._folders.marks[run.path.resolve()] = _mark(path) if path == last else None
    return agent


def with_the_same_spaces(given: EnvSource, stored: EnvSource, folder: Path) -> EnvSource:
    for ours, theirs in (
        (stored.observation_space, given.observation_space),
        (stored.action_space, given.action_space),
    ):
        if ours != theirs:
            raise InputError(f"{folder}: the agent was trained on {ours}, and this environment has {theirs}")
    return given


def _first_architecture(weights: Mapping[str, Any], agent: Any) -> dict[str, Any]:
    """Return the architecture of a checkpoint that does not name its own, as far as its weights show it."""
    found: dict[str, Any] = dict(FIRST_ARCHITECTURE)
    found["normalize_observations"] = bool(len(weights.get("inputs.normaliser.mean", ())))
    for prefix in ("q.layers.", "actor.", "policy.actor."):
        sizes = [each.shape[1] for name, each in weights.items() if name.startswith(f"{prefix}weight")]
        if sizes and "policy.trunk.weight0" not in weights:
            found["net_arch"] = tuple(sizes[:-1])
            found["dueling"] = prefix == "q.layers." and sizes[-1] == agent._actions.outputs + 1
    return found


def _mark(path: Path) -> int:
    """Return a number that changes whenever the checkpoint is written again."""
    return digest(peek(path, "steps"), path.stat().st_mtime_ns)
