"""A mechanism's kernel adds a line, a curve of each input, and a Matérn term in which they all interact."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.data.dataset import Array, Flags

_CATEGORY_GAP = 0.18
"""This is the squared distance between two categories, where a number's whole range is 1."""


@dataclass(frozen=True)
class Inputs:
    """These are points in a mechanism's inputs. The arrays are [points, inputs]."""

    shares: Array
    """Each number is a share of its range, and each category is its code."""
    scores: Array
    """Numbers are standard scores, and categories are zero."""
    observed: Array
    """These are the scores of inputs that were observed and not set, through which a confounder can act."""
    categorical: Flags

    def rows(self, chosen: NDArray[np.intp] | slice) -> "Inputs":
        return Inputs(self.shares[chosen], self.scores[chosen], self.observed[chosen], self.categorical)

    def gaps(self, other: "Inputs", column: int) -> Array:
        """Return the squared distances to other points along one input."""
        gaps = np.subtract.outer(self.shares[:, column], other.shares[:, column])
        return _CATEGORY_GAP * (gaps != 0) if self.categorical[column] else np.square(gaps, out=gaps)


@dataclass(frozen=True)
class Hyperparameters:
    """An input is `active` if it is a cause, and `confounded` if its observed values predict beyond that.

    `logs` holds the logarithms of each input's length scale, of the variance of each input's curve, and of
    the variances of the joint term, the slopes and the noise.
    """

    active: Flags
    confounded: Flags
    logs: Array

    @property
    def lengths(self) -> Array:
        return np.exp(self.logs[: len(self.active)])

    @property
    def curves(self) -> Array:
        return np.exp(self.logs[len(self.active) : -3])

    @property
    def joint(self) -> float:
        return float(np.exp(self.logs[-3]))

    @property
    def slopes(self) -> float:
        return float(np.exp(self.logs[-2]))

    @property
    def noise(self) -> float:
        return float(np.exp(self.logs[-1]))

    def covariance(self, first: Inputs, second: Inputs) -> Array:
        """Return the prior covariance of the mechanism's mean at two sets of points."""
        total = self.linear(first, second)
        squares = np.zeros_like(total)
        for column in np.flatnonzero(self.active).tolist():
            own, curve = self.along(column, first.gaps(second, column), first.categorical[column])
            squares += own
            total += curve
        return total + self.joint * matern(squares)

    def variance(self, points: Inputs) -> Array:
        lines = self.slopes * points.scores**2 @ self.active + points.observed**2 @ self.confounded
        return np.asarray(1 + lines + self.curves @ self.active + self.joint)

    def linear(self, first: Inputs, second: Inputs) -> Array:
        """Return the covariance of the constant, the lines and the confounders' biases."""
        total = first.scores * (self.slopes * self.active) @ second.scores.T + 1
        return (
            total + first.observed * self.confounded @ second.observed.T if self.confounded.any() else total
        )

    def along(self, column: int, gaps: Array, categorical: bool) -> tuple[Array, Array]:
        """Return one input's squared distances in length scales, and the covariance of its curve."""
        squares = gaps * np.exp(-2 * self.logs[column])
        log_variance = self.logs[len(self.active) + column]
        if categorical:
            return squares, np.exp(log_variance) * (gaps == 0)
        return squares, np.exp(log_variance - squares.clip(max=100) / 2)


def matern(squares: Array) -> Array:
    """Return the Matérn 5/2 correlation, (1 + r + r²/3) exp(−r) with r = √(5 · squares)."""
    distances = np.sqrt(5 * squares)
    return np.asarray((1 + distances + 5 / 3 * squares) * np.exp(-distances))
