"""Workers, Ray and ranks: what they gain, that they change no result, and what a step costs."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from safetensors.torch import load_file

import proctor
from benchmarks.figures import Figure, main
from proctor.core.nets.device import threads
from proctor.core.parallel.pool import process_pool
from proctor.core.splits import sample_problems
from proctor.pipeline.api import open_recipe
from proctor.pipeline.recipe import resolve
from proctor.runtime.task_and_policy import weights_as_arrays
from proctor.runtime.workers import Workers
from proctor.training.grpo import trainer
from tests import gradients, servers, toys


def two_workers(data: Path) -> Iterator[Figure]:
    """Time steps of `lp-repair`'s rollouts on new problems. One and two workers take turns."""
    given = open_recipe("lp-repair")
    plan = resolve(given.data, {}, given.source, None)
    assert plan.recipe.grpo is not None
    assert plan.recipe.levels is not None
    job, seconds = partial(trainer._collect_groups, plan.recipe.grpo), [list[float](), list[float]()]
    one, two = (
        Workers(plan.task_and_policy(), process_pool(count), plan.recipe.batch, 1) for count in (1, 2)
    )
    with threads(1), closing(two):
        for step in range(31):
            problems = sample_problems("train", plan.recipe.levels, plan.recipe.grpo.groups, "scale", step)
            for own, workers in zip(seconds, (one, two), strict=True):
                start, groups = time.perf_counter(), list(workers.map(job, problems))
                own.append(time.perf_counter() - start)
    start, back = time.perf_counter(), pickle.dumps(groups)
    pickle.loads(back)
    details = {
        "ms_a_group": 1000 * median(seconds[0][1:]) / len(groups),
        "kb_a_group": len(back) / 1000 / len(groups),
        "carrying_ms_a_group": 1000 * (time.perf_counter() - start) / len(groups),
        "weights_kb": len(pickle.dumps(weights_as_arrays(one.task_and_policy.networks))) / 1000,
    }
    speed = sum(seconds[0][1:]) / sum(seconds[1][1:])
    yield Figure("two_workers", speed, 1, "≥ 1.7", speed >= 1.7, details)


def deaths(data: Path) -> Iterator[Figure]:
    os.environ.update(servers.LOOPBACK)
    recipe = toys.small_recipe("tests.toys:Doomed") | {"imports": str(servers.ROOT)}
    with TemporaryDirectory() as folder, servers.ray_cluster({}, {"GRAVES": folder}) as address:
        alone, spread = (
            toys.results_of(proctor.train(recipe, Path(folder, name), device="cpu", ray=ray).run)
            for name, ray in (("alone", None), ("spread", address))
        )
        killed = [name for name in ("worker", "node") if Path(folder, name).exists()]
    differing = sum(spread.get(name) != content for name, content in alone.items())
    met = not differing and len(killed) == 2
    yield Figure(
        "files_changed_by_deaths", differing, None, "0", met, {"files": len(alone), "killed": killed}
    )


def two_ranks(data: Path) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        alone = gradients.record(Path(folder, "one"))
        servers.torchrun("tests.gradients", Path(folder, "two")).check_returncode()
        gap = gradients.largest_gap(load_file(Path(folder, "two", "gradients-2")), alone)
    yield Figure("gradient_gap_of_two_ranks", gap, None, "< 1e-4", gap < 1e-4, {"updates": len(alone)})


def help_time(data: Path) -> Iterator[Figure]:
    def seconds(*command: str | Path) -> float:
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    ours = median(seconds(Path(sys.executable).with_name("proctor"), "--help") for _ in range(11))
    bare = median(seconds(sys.executable, "-c", "pass") for _ in range(11))
    yield Figure("help_seconds", ours, bare, "< 0.3", ours < 0.3)


if __name__ == "__main__":
    main(
        __doc__,
        {
            ("two_workers",): two_workers,
            ("files_changed_by_deaths",): deaths,
            ("gradient_gap_of_two_ranks",): two_ranks,
            ("help_seconds",): help_time,
        },
    )
