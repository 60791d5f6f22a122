"""The time and memory of a suggestion."""

import resource
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.neural_network import MLPRegressor

from benchmarks.figures import Figure, Measurement, in_parallel
from proctor.apps.causal import suggest
from proctor.apps.causal.baselines.parent_scale import ParentScale
from proctor.apps.causal.data.dataset import Array, Dataset, parent_f1
from proctor.apps.causal.scm.problems import Problem, random_problem
from proctor.apps.causal.scm.random_scm import Style, random_scm
from proctor.apps.causal.scm.sampling import standard_table
from proctor.core.nets.device import threads
from proctor.core.splits import generator

_FOLD_FITS = 2 * 10 * 5
"""PARENT_SCALE's two regressors, on each fold of each bootstrap."""


def suggestion(data: Path) -> Iterator[Figure]:
    """Each method goes from the same table to its next experiment, on one thread."""
    rng, times = generator("exam", "speed"), []
    with threads(1):
        for number in range(21):
            problem = random_problem(30, Style(kind="periodic" if number % 2 else "linear"), rng)
            dataset = standard_table(problem.scm, problem.target, 100, 20, rng)
            times.append(_both(problem, dataset, rng))
        inputs = np.delete(dataset.values[:100], problem.target, axis=1) / dataset.values.std()
        networks = _FOLD_FITS * _seconds(
            lambda: _networks(inputs, dataset.values[:100, problem.target], np.arange(20))
        )
    ours, theirs = np.median(times[1:], axis=0).tolist()
    yield Figure("suggestion_seconds", ours, theirs, "< 0.5", ours < 0.5, {"slowest": max(times[1:])[0]})
    details = {"with_the_papers_networks": (theirs + networks) / ours, "their_seconds": networks}
    yield Figure("speed_over_parent_scale", theirs / ours, 1, "≥ 50", theirs / ours >= 50, details)


def large_table(data: Path) -> Iterator[Figure]:
    """From a CSV file, in a new process, whose whole memory counts."""
    rng = generator("exam", "large")
    scm = random_scm(100, Style(kind="periodic", density=4), rng)
    target = int(scm.edges().sum(axis=0).argmax())
    with TemporaryDirectory() as folder:
        _frame(standard_table(scm, target, 99_500, 500, rng)).to_csv(
            path := Path(folder, "large.csv"), index=False
        )
        ((seconds, gigabytes, parents),) = in_parallel(_from_file, [(path, f"x{target}")], fresh=True)
    f1 = parent_f1(np.array([parents.get(f"x{each}", 0) for each in range(100)]), scm.edges()[:, target])
    met = seconds < 30 and gigabytes < 2
    yield Figure(
        "large_table_seconds", seconds, None, "< 30, in < 2 GB", met, {"gigabytes": gigabytes, "f1": f1}
    )


def _both(problem: Problem, dataset: Dataset, rng: np.random.Generator) -> tuple[float, float]:
    frame, space = _frame(dataset), problem.space
    bounds = {f"x{each}": (space.low[each], space.high[each]) for each in space.settable}
    return (
        _seconds(lambda: suggest(frame, f"x{problem.target}", "min", bounds=bounds, at_most=space.at_most)),
        _seconds(lambda: ParentScale.of(dataset, space, rng, linear=problem.scm.linear)(dataset)),
    )


def _networks(inputs: Array, outcome: Array, fold: NDArray[np.intp]) -> None:
    """One fold's fits of one regressor as the paper has it: with all the inputs, and without each."""
    for left_out in (slice(0), *range(inputs.shape[1])):
        with warnings.catch_warnings(action="ignore"):
            rows = np.delete(np.delete(inputs, fold, axis=0), left_out, axis=1)
            MLPRegressor(hidden_layer_sizes=(200, 200, 200)).fit(
                rows, np.delete(outcome / outcome.std(), fold)
            )


def _from_file(job: tuple[Path, str]) -> tuple[float, float, dict[str, float]]:
    start, advice = time.perf_counter(), suggest(*job, "min")
    return time.perf_counter() - start, _peak_gigabytes(), dict(advice.parents)


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _frame(dataset: Dataset) -> pd.DataFrame:
    names = np.array([f"x{each}" for each in range(dataset.size)])
    return pd.DataFrame(dataset.values, columns=names).assign(
        intervened=["+".join(names[row]) for row in dataset.was_set]
    )


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


MEASUREMENTS: dict[object, Measurement] = {
    ("suggestion_seconds", "speed_over_parent_scale"): suggestion,
    ("large_table_seconds",): large_table,
}
