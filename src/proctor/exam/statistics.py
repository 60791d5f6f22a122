"""Means with 95% intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

_Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval. One value gives no interval."""

    mean: float
    low: float | None
    high: float | None
    count: int


def is_binary(values: ArrayLike) -> bool:
    return bool(np.isin(values, (0.0, 1.0)).all())


def estimate(values: ArrayLike) -> Estimate:
    """Return a mean with Wilson's score interval for a share, and with Student's t interval otherwise."""
    sample = np.asarray(values, np.float64)
    if is_binary(sample):
        return Estimate(float(sample.mean()), *_wilson(sample), len(sample))
    return _student(sample)


def paired_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Return the mean of first − second over the same problems.

    For shares this is Agresti and Min's interval, which adds half a problem to each of the four outcomes, so
    that a small exam with no disagreement still claims little. Otherwise it is Student's t.
    """
    gaps = np.asarray(first, np.float64) - np.asarray(second, np.float64)
    if not (is_binary(first) and is_binary(second)):
        return _student(gaps)
    wins = (gaps > 0).sum() + 0.5
    losses = (gaps < 0).sum() + 0.5
    total = len(gaps) + 2
    centre = (wins - losses) / total
    half = _Z * np.sqrt(wins + losses - (wins - losses) ** 2 / total) / total
    return Estimate(
        float(gaps.mean()), float(max(-1, centre - half)), float(min(1, centre + half)), len(gaps)
    )


def _wilson(sample: NDArray[np.float64]) -> tuple[float, float]:
    count = len(sample)
    share = sample.mean()
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return float(np.clip(centre - half, 0, share)), float(np.clip(centre + half, share, 1))


def _student(sample: NDArray[np.float64]) -> Estimate:
    count = len(sample)
    mean = float(sample.mean())
    if count < 2:
        return Estimate(mean, None, None, count)
    half = float(stdtrit(count - 1, 0.975) * sample.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, mean - half, mean + half, count)
