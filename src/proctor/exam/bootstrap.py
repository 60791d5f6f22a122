"""Statistics across seeds and problems. Scores are [seeds, problems], the same problems for each seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit
from scipy.stats import trim_mean

from proctor.core.splits import generator
from proctor.exam.statistics import Estimate, is_binary

Scores = NDArray[np.float64]
RESAMPLES = 2000


@dataclass(frozen=True)
class Contrast:
    difference: Estimate
    improvement: float
    p: float


def bootstrap(statistic: Callable[..., float], *tables: Scores) -> tuple[Estimate, float]:
    """Return the statistic with a 95% interval, and the p-value of its being zero.

    Problems are resampled for all tables alike, and each table's seeds apart. Percentiles would be far too
    narrow for three seeds, so the bootstrap gives the standard error and Student's t the width, with
    Satterthwaite's degrees of freedom.
    """
    rng = generator("bootstrap")
    count = tables[0].shape[1]
    value = statistic(*tables)
    if count < 2:
        return Estimate(value, None, None, count), 1.0
    draws = []
    for _ in range(RESAMPLES):
        problems = rng.integers(count, size=count)
        # Drawing one seed fewer undoes the bootstrap's bias towards a small variance.
        seeds = [rng.integers(len(table), size=max(1, len(table) - 1)) for table in tables]
        draws.append(statistic(*(table[own][:, problems] for table, own in zip(tables, seeds, strict=True))))
    error = float(np.std(draws, ddof=1))
    if error <= 1e-12 * abs(value):
        return Estimate(value, value, value, count), float(not value)
    parts = [
        (_variance_over_seeds(statistic, tables, at), len(table) - 1)
        for at, table in enumerate(tables)
        if len(table) > 1
    ]
    parts.append((max(0.0, error**2 - sum(variance for variance, _ in parts)), count - 1))
    freedom = sum(variance for variance, _ in parts) ** 2 / sum(variance**2 / own for variance, own in parts)
    half = float(stdtrit(freedom, 0.975)) * error
    return Estimate(value, value - half, value + half, count), float(2 * stdtr(freedom, -abs(value) / error))


def _variance_over_seeds(statistic: Callable[..., float], tables: Sequence[Scores], at: int) -> float:
    """Return the statistic's variance that is due to one table's seeds, by the jackknife."""
    seeds = range(len(tables[at]))
    without = [
        statistic(*tables[:at], np.delete(tables[at], seed, axis=0), *tables[at + 1 :]) for seed in seeds
    ]
    return float(np.var(without)) * (len(seeds) - 1)


def mean_of(scores: Scores) -> Estimate:
    found = bootstrap(lambda table: float(table.mean()), scores)[0]
    if found.low is None or found.high is None or not is_binary(scores):
        return found
    # A perfect score has no spread to resample, and still says no more than its number of problems allows.
    margin = min(1.0, 3.7 / found.count)
    low = min(found.low, 1 - margin)
    high = max(found.high, margin)
    return Estimate(found.mean, max(0.0, low), min(1.0, high), found.count)


def contrast(first: Scores, second: Scores, *, same_seeds: bool = False) -> Contrast:
    """Compare two tables of scores. Runs of one seed start alike, so `same_seeds` pairs the seeds too."""
    tables = (first - second, np.zeros_like(first[:1])) if same_seeds else (first, second)
    difference, p = bootstrap(lambda ours, theirs: float(ours.mean() - theirs.mean()), *tables)
    if difference.low is not None and difference.high is not None and is_binary(first) and is_binary(second):
        difference = replace(difference, low=max(-1.0, difference.low), high=min(1.0, difference.high))
    # No test can claim more than winning every problem on which the two differ.
    differing = int((first.mean(axis=0) != second.mean(axis=0)).sum())
    return Contrast(
        difference, probability_of_improvement(first, second), min(1.0, max(p, 2.0 ** (1 - differing)))
    )


def interquartile_mean(scores: Scores, levels: Sequence[str]) -> float:
    """Return the mean of the middle half (Agarwal et al., arXiv 2108.13264).

    The middle half of ones and zeros says little, so shares are first averaged for each seed and level.
    """
    if is_binary(scores):
        scores = np.array([scores[:, np.array(levels) == level].mean(axis=1) for level in set(levels)])
    return float(trim_mean(scores, 0.25, axis=None))


def probability_of_improvement(first: Scores, second: Scores) -> float:
    """Return the chance that a seed of the first beats a seed of the second on a problem. A tie counts a
    half.
    """
    return float(np.mean([(np.sign(row - second).mean() + 1) / 2 for row in first]))


def holm(values: Sequence[float]) -> list[float]:
    """Correct p-values by Holm's method, so that the chance of any false claim stays at their level."""
    order = np.argsort(values)
    corrected = np.empty(len(values))
    corrected[order] = np.maximum.accumulate(np.array(values)[order] * np.arange(len(values), 0, -1)).clip(
        max=1
    )
    return [float(value) for value in corrected]
