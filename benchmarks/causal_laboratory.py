"""Campaigns in laboratory problems beside BoTorch, TPE and random search, and the honesty of the advice."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.causal_campaigns import CAMPAIGNS, campaign
from benchmarks.causal_peers import PEERS, botorch_points
from benchmarks.causal_worlds import CLASSIC, MEASURED, STRUCTURED, Array
from benchmarks.figures import Figure, Measurement, interval
from proctor.apps.causal import suggest
from proctor.core.nets.device import threads
from proctor.core.splits import generator
from proctor.exam.statistics import estimate, paired_difference

_KNOBS = list("abcdef")
_TABLES = 40


def _records(method: str, problem: str, data: Path, key: str = "regret") -> Array:
    """Return one measure of every campaign, [campaigns, steps]."""
    with threads(1):
        return np.array([campaign(method, problem, data, number)[key] for number in range(CAMPAIGNS)])


def regret(problem: str, data: Path) -> Iterator[Figure]:
    """The regret is that of the best run made, and each method has the same first rows and the same
    budget."""
    finals = {method: _records(method, problem, data)[:, -1] for method in ("proctor", *PEERS)}
    ours = finals["proctor"].mean()
    theirs = finals["botorch"].mean()
    details: dict[str, Any] = {
        "lead": interval(paired_difference(finals["botorch"], finals["proctor"])),
        "tpe": finals["tpe"].mean(),
        "random": finals["random"].mean(),
    }
    share, target = (0.5, "half BoTorch's") if problem in STRUCTURED else (1, "≤ BoTorch's")
    yield Figure(f"lab_regret_{problem}", ours, theirs, target, ours <= share * theirs, details)


def savings(data: Path) -> Iterator[Figure]:
    """Find where our mean regret reaches BoTorch's final one. A set in which it never does saves nothing."""
    curves = [[_records(method, name, data) for method in ("proctor", "botorch")] for name in MEASURED]

    def saved(ours: Array, theirs: Array) -> float:
        reached = ours.mean(axis=0) <= theirs[:, -1].mean()
        return 1 - (int(reached.argmax()) + 1) / len(reached) if reached.any() else 0.0

    rng = generator("exam", "savings")
    resampled = [
        np.mean([saved(*(rng.choice(own, len(own)) for own in pair)) for pair in curves]) for _ in range(2000)
    ]
    by_set = {name: saved(*pair) for name, pair in zip(MEASURED, curves, strict=True)}
    mean = float(np.mean(list(by_set.values())))
    details = {"interval": [mean, *np.quantile(resampled, [0.025, 0.975])], **by_set}
    yield Figure("lab_experiments_saved", mean, 0, "≥ 0.2", mean >= 0.2, details)


def coverage(data: Path) -> Iterator[Figure]:
    """Count how often a new run falls in its 95% interval, over all the campaigns."""
    functions = [*CLASSIC, *STRUCTURED]
    for name, key, problems in (
        ("lab_coverage", "covered", [*functions, *MEASURED]),
        ("lab_coverage_at_best", "best_covered", functions),
    ):
        shares = {problem: _records("proctor", problem, data, key).mean(axis=1) for problem in problems}
        found = estimate(np.concatenate(list(shares.values())))
        details = {"interval": interval(found), **{problem: own.mean() for problem, own in shares.items()}}
        yield Figure(name, found.mean, None, "0.90 to 0.98", 0.9 <= found.mean <= 0.98, details)


def _parents(rows: int, factors: Sequence[str], number: int) -> dict[str, float]:
    """Return the causes that are found in six knobs, if the outcome is noise plus the product of
    `factors`."""
    rng = generator("exam", "causes", rows, len(factors), number)
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, len(_KNOBS))), columns=_KNOBS)
    signal = 5 * table[list(factors)].prod(axis=1) if factors else 0
    table = table.assign(y=signal + rng.normal(0, 0.5, rows), intervened="+".join(_KNOBS))
    with threads(1):
        return dict(suggest(table, "y", "max").parents)


def false_causes(data: Path) -> Iterator[Figure]:
    sure = [max(_parents(rows, "", each).values()) > 0.9 for rows in (20, 40, 100) for each in range(_TABLES)]
    share = float(np.mean(sure))
    yield Figure("noise_with_a_sure_cause", share, None, "≤ 0.05", share <= 0.05, {"tables": len(sure)})


def interactions(data: Path) -> Iterator[Figure]:
    """An interaction is found if its factors are all above 90%, and no other knob is."""
    for factors in ("ab", "abc"):
        tables = [_parents(200, factors, number) for number in range(_TABLES // 2)]
        share = float(np.mean([{name for name in own if own[name] > 0.9} == {*factors} for own in tables]))
        yield Figure(
            f"interactions_of_{len(factors)}", share, None, "≥ 0.9", share >= 0.9, {"tables": len(tables)}
        )


def batch_seconds(data: Path) -> Iterator[Figure]:
    """Both methods go from the same 50 rows of Hartmann-6 to four runs, on one thread."""
    rng = generator("exam", "batch")
    world = CLASSIC["hartmann_6"](rng)
    times = []
    with threads(1):
        for _ in range(8):
            rows = world.run(rng.random((50, 6)), rng)
            start = time.process_time()
            suggest(rows, "y", "max", bounds=dict.fromkeys(world.names, (0, 1)), count=4)
            middle = time.process_time()
            botorch_points(world, rows, rng)
            times.append((middle - start, time.process_time() - middle))
    ours, theirs = np.median(times[1:], axis=0).tolist()
    yield Figure("batch_seconds", ours, theirs, "< 2, and ≤ BoTorch's", ours <= min(2, theirs))


MEASUREMENTS: dict[object, Measurement] = {
    **{
        (f"lab_regret_{problem}",): partial(regret, problem) for problem in (*CLASSIC, *MEASURED, *STRUCTURED)
    },
    ("lab_experiments_saved",): savings,
    ("lab_coverage", "lab_coverage_at_best"): coverage,
    ("noise_with_a_sure_cause",): false_causes,
    ("interactions_of_2", "interactions_of_3"): interactions,
    ("batch_seconds",): batch_seconds,
}
