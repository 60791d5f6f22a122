"""A ladder of variants of one recipe, each trained with several seeds, and their comparison."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import closing, redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from proctor.core.errors import InputError
from proctor.core.parallel.distributed import WORLD, process_group
from proctor.core.parallel.pool import Pool
from proctor.exam.comparison import Comparison, compare_variants
from proctor.exam.report.comparison_files import write_comparison
from proctor.exam.run_scores import read_runs
from proctor.ops.objective import Objective
from proctor.pipeline import api
from proctor.pipeline.recipe import resolve
from proctor.runs.atomic import drafting, write_atomically
from proctor.runs.folder import RunFolder, default_folder
from proctor.runs.recipes import differences
from proctor.runs.reuse import inherit
from proctor.runs.ui.terminal import note, progress

Ladder = Mapping[str, Mapping[str, Any] | None]
FORMAT = 1
_THE_RECIPES_OWN = ("entropy", "max_tokens")
_TO_DAPO: Ladder = {
    "GRPO": {f"grpo.objective.{key}": value for key, value in Objective() if key not in _THE_RECIPES_OWN},
    "no KL": {"grpo.objective.kl": 0},
    "asymmetric clip": {"grpo.objective.clip_high": 0.28},
    "dynamic sampling": {"grpo.objective.dynamic_sampling": True},
    "token-level loss": {"grpo.objective.weights": "token"},
}
_AFTER_CLONING = ("grpo", "curriculum", "monitor", "exam")


def ablate(
    recipe: api.AnyRecipe,
    out: str | Path | None = None,
    *,
    seeds: int = 3,
    ladder: Ladder | None = None,
    overrides: Mapping[str, Any] | None = None,
    measure: str | None = None,
    resume: bool = False,
    debug: bool = False,
    device: str = "auto",
    workers: int = 1,
    ray: str | None = None,
) -> Comparison:
    """Train each rung with each seed, and compare them. A rung's dotted keys are added to those before it.

    The ladder is by default the recipe's, or else the one from GRPO to DAPO.
    """
    with process_group():
        if WORLD.size > 1:
            raise InputError(
                "an ablation is started once, and not by torchrun; spread it with --workers or --ray"
            )
    given = api.open_recipe(recipe)
    folder = default_folder(f"{given.name}-ablation", resume=resume) if out is None else Path(out)
    rungs = _rungs(given, ladder or given.data.get("ladder"), dict(overrides or {}))
    plans = {name: _recorded(given, changes, debug) for name, changes in rungs.items()}
    if seeds < 1 or any("exam" not in plan for plan in plans.values()):
        raise InputError(f"{given.source}: an ablation needs at least one seed, and an 'exam' section")
    _warn_of_idle_clips(plans)
    _claim(folder, resume=resume)

    runs: dict[str, list[Path]] = {name: [] for name in rungs}
    first = next(iter(rungs))
    waiting = list[tuple[str, RunFolder, dict[str, Any]]]()
    for seed in range(plans[first]["seed"], plans[first]["seed"] + seeds):
        for number, name in enumerate(rungs, start=1):
            slug = re.sub(r"\W+", "-", name.lower()).strip("-")[:60]
            run = RunFolder(folder / f"{number}-{slug}" / f"seed-{seed}")
            plan = plans[name] | {"seed": seed}
            runs[name].append(run.path)
            waiting.append((name, run, plan))
    imports = plans[first].get("imports")
    with api.pools(workers, ray, imports and Path(imports)) as make_pool:
        if "agent" in given.data and (pool := make_pool()):
            with closing(pool):
                _side_by_side(
                    pool, [(run, plan) for _, run, plan in waiting if not run.path.exists()], device
                )
        for name, run, plan in waiting:
            if (run.path / "report.html").exists() and not differences(run.recipe(), plan):
                continue
            note(f"\n{name}, seed {plan['seed']}")
            changed = {key.partition(".")[0] for key in differences(plans[first], plans[name])}
            if not run.started and name != first and changed <= set(_AFTER_CLONING):
                inherit(RunFolder(runs[first][runs[name].index(run.path)]), run, plan, but="grpo")
            own = rungs[name] | {"seed": plan["seed"]}
            api.train(
                recipe,
                run.path,
                overrides=own,
                resume=run.started,
                debug=debug,
                device=device,
                workers=workers,
                ray=ray,
            )
    variants = {name: read_runs(paths) for name, paths in runs.items()}
    comparison = compare_variants(variants, folder, measure, ladder=True)
    write_comparison(comparison)
    return comparison


def _side_by_side(pool: Pool, jobs: Sequence[tuple[RunFolder, dict[str, Any]]], device: str) -> None:
    """Train whole runs in the workers, since an agent learns in one process. Their files come back as
    results.
    """
    results = pool.map(_files_of_a_run, [device], [plan for _, plan in jobs])
    with progress("runs", len(jobs)) as advance:
        for (run, _), files in zip(jobs, results, strict=True):
            with drafting(run.path) as draft:
                for name, content in files.items():
                    write_atomically(draft / name, content)
                draft.replace(run.path)
            advance(1, "")


def _files_of_a_run(device: str, plan: Mapping[str, Any]) -> dict[str, bytes]:
    with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        run = api.train(plan, folder, device=device).run
        return {str(path.relative_to(run)): path.read_bytes() for path in run.rglob("*") if path.is_file()}


def _rungs(given: api.RecipeSource, ladder: Any, overrides: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if ladder is None and "grpo" not in given.data:
        raise InputError(f"{given.source}: has no 'grpo' section, so it needs a 'ladder' of its own")
    ladder = _TO_DAPO if ladder is None else ladder
    if not (
        isinstance(ladder, Mapping)
        and ladder
        and all(isinstance(each, Mapping | None) for each in ladder.values())
    ):
        raise InputError(
            f"{given.source}: 'ladder' should give each rung's keys, as in `no KL: {{grpo.objective.kl: 0}}`"
        )
    rungs = {}
    for name, changes in ladder.items():
        # A key that is set again must come after any section that holds it.
        kept = {key: value for key, value in overrides.items() if key not in (changes or {})}
        rungs[str(name)] = overrides = kept | dict(changes or {})
    return rungs


def _recorded(given: api.RecipeSource, overrides: Mapping[str, Any], debug: bool) -> dict[str, Any]:
    """Resolve one variant's recipe, so that all are checked before any is trained."""
    return resolve(given.data, overrides, given.source, given.folder, debug=debug).recorded()


def _warn_of_idle_clips(plans: Mapping[str, Mapping[str, Any]]) -> None:
    for before, (name, plan) in zip(plans.values(), list(plans.items())[1:], strict=False):
        changes = [key.rpartition(".")[2] for key in differences(before, plan)]
        grpo = plan.get("grpo")
        if (
            grpo
            and grpo["epochs"] * grpo["minibatches"] == 1
            and {"clip_low", "clip_high", "ratio"} & set(changes)
        ):
            note(f"warning: one update a step clips nothing, so '{name}' tests nothing; raise grpo.epochs")


def _claim(folder: Path, *, resume: bool) -> None:
    marker = folder / "ablation.json"
    if marker.exists() and not resume:
        raise InputError(
            f"{folder}: already holds an ablation; pass --resume to continue it, or another --out"
        )
    if not marker.exists() and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not empty and is not an ablation; choose another --out")
    write_atomically(marker, json.dumps({"format": FORMAT}))
