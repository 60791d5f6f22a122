"""Training, examining and loading, for either kind of recipe: a task's or an agent's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from proctor.agents import pipeline as agents
from proctor.agents.saving import load_agent
from proctor.core.errors import InputError
from proctor.exam.report import Outcome
from proctor.runs.folder import RunFolder, default_folder
from proctor.runs.recipes import find_recipe, read_recipe
from proctor.training import pipeline as tasks


def train(
    recipe: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    debug: bool = False,
    device: str = "auto",
    workers: int = 1,
) -> Outcome:
    """Run a recipe: a built-in name, a YAML file, or the same content as a dict.

    `overrides` maps dotted keys to values. `workers` are the processes that play a task's episodes; with
    more than one, a script needs the usual `if __name__ == "__main__"` guard.
    """
    if isinstance(recipe, Mapping):
        data, name, source, folder = recipe, "run", "the recipe", None
    else:
        path = find_recipe(recipe)
        data, name, source = read_recipe(path), path.stem, str(recipe)
        folder = path.parent if path == Path(recipe) else None
    run = RunFolder(default_folder(name, resume=resume) if out is None else Path(out))
    arguments = data, overrides or {}, source, folder, run
    if "agent" in data:
        return agents.train(*arguments, resume=resume, debug=debug, device=device)
    return tasks.train(*arguments, resume=resume, debug=debug, device=device, workers=workers)


def examine(
    run: str | Path, episodes: int | None = None, *, device: str = "auto", workers: int = 1
) -> Outcome:
    """Sit a run's exam again. One of another size is written beside the first, as `exam-N.json`."""
    folder = RunFolder(Path(run))
    if "agent" in folder.recipe():
        return agents.examine(folder, episodes, device)
    return tasks.examine(folder, episodes, device, workers)


def load(
    run: str | Path, env: Any = None, *, device: str = "auto", network: Any = None, best: bool = True
) -> Any:
    """What a run trained, ready to `act`. Code that the run's recipe names, such as its task, is imported.

    An agent comes back whole, and can `learn` on: in `env` if its own had no id, and exactly where it
    stopped with `best=False`. It needs `network` again if it was given one as an object.
    """
    folder = RunFolder(Path(run))
    if "agent" in folder.recipe():
        return load_agent(folder.path, env, device=device, network=network, best=best)
    if env is not None or network is not None or not best:
        raise InputError(f"{run}: trained a task's policy, and env, network and best are for agents")
    return tasks.load(folder, device)
