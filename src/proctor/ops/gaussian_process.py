"""Exact Gaussian process regression in NumPy (Rasmussen and Williams, 2006, chapters 2 and 5)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Array = NDArray[np.float64]


class GaussianProcess:
    """The posterior of a zero-mean process, given `outcomes` [n] and their `covariance` [..., n, n].

    The covariance includes the noise. Its leading dimensions hold alternative priors, solved side by side.
    """

    def __init__(self, covariance: Array, outcomes: Array) -> None:
        self.covariance = covariance
        self.outcomes = outcomes
        self.inverse = np.linalg.inv(covariance)

    def log_evidence(self) -> Array:
        """Return the log marginal likelihood less its constant, −(yᵀK⁻¹y + log det K) / 2."""
        misfit = self.outcomes @ self.inverse @ self.outcomes
        return np.asarray(-(misfit + np.linalg.slogdet(self.covariance)[1]) / 2)

    def predict(self, cross: Array, variance: Array | float) -> tuple[Array, Array]:
        """Return the means and variances at m points, from their covariance with the data [..., m, n]."""
        weights = cross @ self.inverse
        return weights @ self.outcomes, (variance - (weights * cross).sum(axis=-1)).clip(min=0)


@dataclass(frozen=True)
class Kernel:
    """A squared-exponential or Matérn 3/2 kernel. `variance` is the signal's, and `noise` the noise's."""

    lengths: Array | float = 1.0
    variance: float = 1.0
    noise: float = 0.0
    matern: bool = False

    def __call__(self, first: Array, second: Array) -> Array:
        """Return the covariance of two sets of points, without noise. [m, d], [n, d] -> [m, n]."""
        ours = first / self.lengths
        theirs = second / self.lengths
        squares = (ours**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * ours @ theirs.T
        return self._values_and_slopes(squares.clip(min=0))[0]

    def posterior(self, points: Array, outcomes: Array) -> GaussianProcess:
        return GaussianProcess(self(points, points) + self.noise * np.eye(len(points)), outcomes)

    def fitted(
        self,
        points: Array,
        outcomes: Array,
        bounds: Sequence[tuple[float, float]],
        *,
        penalty: float = 0.0,
        iterations: int = 200,
    ) -> "Kernel":
        """Return the kernel of the highest marginal likelihood, searching from this one.

        The parameters are the logarithms of each length and of the signal's and the noise's deviations.
        `bounds` limits them, and `penalty` is the precision of a normal prior around their present values.
        """
        lengths = np.broadcast_to(self.lengths, points.shape[1])
        start = np.log([*lengths, self.variance**0.5, self.noise**0.5])
        gaps = (points[:, None] - points) ** 2

        def loss(logs: Array) -> tuple[float, Array]:
            kernel = self._with_logs(logs)
            sharpness = np.exp(-2 * logs[:-2])
            signal, slopes = kernel._values_and_slopes(gaps @ sharpness)
            process = GaussianProcess(signal + kernel.noise * np.eye(len(points)), outcomes)
            weights = process.inverse @ outcomes
            excess = process.inverse - np.outer(weights, weights)
            by_length = np.tensordot(excess * slopes, gaps) * sharpness / 2
            gradient = np.array([*by_length, (excess * signal).sum(), kernel.noise * excess.trace()])
            prior = penalty * np.square(logs - start).sum() / 2
            return float(prior - process.log_evidence()), gradient + penalty * (logs - start)

        return self._with_logs(
            minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": iterations}).x
        )

    def _with_logs(self, logs: Array) -> "Kernel":
        variance, noise = np.exp(2 * logs[-2:])
        return replace(self, lengths=np.exp(logs[:-2]), variance=variance, noise=noise)

    def _values_and_slopes(self, squares: Array) -> tuple[Array, Array]:
        """Return k and −2 dk/ds at the squared distances s, which are in units of the lengths."""
        if not self.matern:
            values = self.variance * np.exp(-squares / 2)
            return values, values
        distances = np.sqrt(3 * squares)
        decay = self.variance * np.exp(-distances)
        return (1 + distances) * decay, 3 * decay
