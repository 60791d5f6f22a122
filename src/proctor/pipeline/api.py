"""The public functions `train`, `examine` and `load`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from proctor.agents.recipe import resumed
from proctor.agents.saving import load_agent
from proctor.core.errors import InputError
from proctor.core.imports import search_also
from proctor.core.lazy import require
from proctor.core.nets.device import choose_device
from proctor.core.parallel.distributed import WORLD, process_group
from proctor.core.parallel.pool import Pool, process_pool
from proctor.core.policy import Policy
from proctor.core.text import LanguageModel
from proctor.exam.report.html import RunResult
from proctor.pipeline import stages
from proctor.pipeline.recipe import ResolvedRecipe, resolve
from proctor.runs.atomic import unused_path
from proctor.runs.folder import RunFolder, default_folder
from proctor.runs.journal import Alert
from proctor.runs.profile import Profile
from proctor.runs.recipes import find_recipe, read_recipe
from proctor.runs.ui.terminal import note

AnyRecipe = str | Path | Mapping[str, Any]


class RecipeSource(NamedTuple):
    """A recipe's content, a name for its runs, what messages call it, and the folder of its file."""

    data: Mapping[str, Any]
    name: str
    source: str
    folder: Path | None


def open_recipe(recipe: AnyRecipe) -> RecipeSource:
    if isinstance(recipe, Mapping):
        return RecipeSource(recipe, "run", "the recipe", None)
    path = find_recipe(recipe)
    return RecipeSource(
        read_recipe(path), path.stem, str(recipe), path.parent if path == Path(recipe) else None
    )


def train(
    recipe: AnyRecipe,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    new_code: bool = False,
    only: str | None = None,
    debug: bool = False,
    device: str = "auto",
    workers: int = 1,
    on_alert: Callable[[Alert], object] | None = None,
    ray: str | None = None,
    ranks: int | None = None,
    shard: bool = False,
    profile: bool = False,
) -> RunResult:
    """Run a recipe: a built-in name, a YAML file, or the same content as a dict.

    `overrides` maps dotted keys to values. `workers` are the processes that play a task's episodes; with
    more than one, a script needs the usual `if __name__ == "__main__"` guard. `on_alert` gets each of the
    monitor's alerts as it is raised. `only` runs one stage of a task's recipe, after those that `out` holds.

    A resume is refused if the verifier's code has changed, unless `new_code` is set.

    `ray` is the address of a cluster to play on or, with `ranks`, to learn on in that many processes.
    `shard` splits a language model among the ranks. `profile` reports each stage's time and memory.
    """
    data, name, source, folder = open_recipe(recipe)
    if ranks is not None and (ray is None or ranks < 1):
        raise InputError("--ranks goes with --ray; on your own machines, start the command with torchrun")
    with process_group():
        run = RunFolder(default_folder(name, resume=resume or bool(only)) if out is None else Path(out))
        resume = run.started if only else resume
        if "agent" in data and resume and run.started:
            data = resumed(data, run)
        resolved = resolve(data, overrides or {}, source, folder, debug=debug)
        _check_cluster(resolved, ray, several=bool(ranks or shard))
        with pools(workers, ray if resolved.recipe.task else None, resolved.recipe.imports) as pool:
            runtime = stages.Runtime(
                _language_policy, device, partial(process_pool, 1) if ranks else pool, shard
            )

            def work() -> RunResult:
                search_also(resolved.recipe.imports)
                with process_group(), _profiled(run, profile):
                    return stages.train(
                        resolved, run, runtime, resume=resume, new_code=new_code, only=only, on_alert=on_alert
                    )

            if not ranks:
                return work()
            from proctor.cluster.ranks import on_ranks

            return on_ranks(work, ranks, device, run.path.parent)


def examine(
    run: str | Path,
    episodes: int | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    device: str = "auto",
    workers: int = 1,
    ray: str | None = None,
    shard: bool = False,
) -> RunResult:
    """Evaluate a run's policy and its baselines again.

    `overrides` may set the task's arguments, as in `{"task.size": 20}`, or `env_kwargs`, `levels` and `exam`.
    An exam that differs from the run's own is written beside it, as `exam-N.json` or `exam-size-20.json`.
    """
    folder = RunFolder(Path(run))
    overrides = {**(overrides or {}), **({} if episodes is None else {"exam.episodes": episodes})}
    with process_group():
        resolved = stages.stored(folder)
        if resolved.agent:
            _check_cluster(resolved, ray, several=shard)
        with pools(workers, ray if resolved.recipe.task else None, resolved.recipe.imports) as pool:
            return stages.examine(folder, overrides, stages.Runtime(_language_policy, device, pool, shard))


def load(
    run: str | Path,
    env: Any = None,
    *,
    device: str = "auto",
    network: Any = None,
    best: bool = True,
    **settings: Any,
) -> Any:
    """Load what a run trained, ready to `act`. Its task's code is needed only for a network of its own.

    An agent comes back whole, and can `learn` on: in `env` if its own had no id, and exactly where it stopped
    with `best=False`. Other keywords change its hyperparameters. It needs `network` again if it was given one
    as an object.
    """
    folder = RunFolder.holding(Path(run))
    recipe = folder.recipe()
    if "agent" in recipe:
        if env is None and recipe.get("task"):
            env = _task_of(folder)
        return load_agent(Path(run), env, device=device, network=network, best=best, **settings)
    if env is not None or settings or not best or folder.path != Path(run):
        raise InputError(
            f"{run}: trained a task's policy, and env, best, hyperparameters and a file's path are for agents"
        )
    return stages.load(folder, stages.Runtime(_language_policy, device), network)


def _task_of(folder: RunFolder) -> Any:
    """Return the task that an agent learned, or None if it cannot be built here."""
    try:
        resolved = stages.stored(folder, needs_secrets=False)
        task_and_policy = resolved.task_and_policy()
    except InputError as error:
        note(f"The agent is loaded without its task, so it can act but not learn: {error}")
        return None
    stages.restore_task_networks(folder, resolved, task_and_policy)
    task = task_and_policy.task
    task.levels = resolved.recipe.levels or task.levels
    return task


@contextmanager
def pools(workers: int, ray: str | None, imports: Path | None) -> Iterator[Callable[[], Pool | None]]:
    """Yield a function that makes a pool, of the cluster's CPUs or of local processes."""
    if ray is None:
        yield partial(process_pool, workers)
        return
    require("ray", "--ray", "ray")
    from proctor.cluster.pool import RayPool, connected

    with connected(ray, imports):
        yield RayPool


def _check_cluster(resolved: ResolvedRecipe, ray: str | None, *, several: bool) -> None:
    if resolved.agent and (several or WORLD.size > 1):
        raise InputError("ranks are for GRPO; an agent learns in one process, or A3C in its workers")
    if ray and resolved.agent:
        note("warning: an agent steps its own environments, so the cluster only evaluates it")
    elif ray and resolved.recipe.model and not several:
        note("warning: a language model plays where it learns, so without --ranks the cluster is not used")


@contextmanager
def _profiled(run: RunFolder, wanted: bool) -> Iterator[None]:
    if not wanted or WORLD.rank:
        yield
        return
    with (profile := Profile()).recording():
        yield
    profile.write(unused_path(run.path, "profile", ".json"))
    note(f"\n{profile}\n")


def _language_policy(model: LanguageModel, device: str) -> Policy:
    require("lm", "a language model", "transformers", "peft")
    from proctor.lm.policy import LanguagePolicy

    return LanguagePolicy(model, choose_device(device))
