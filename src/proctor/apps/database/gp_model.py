"""A Gaussian process on the unit cube predicts what trials would show at untried settings."""

import numpy as np
from numpy.typing import NDArray

from proctor.extend import Kernel

Array = NDArray[np.float64]
# The kernel is Matérn 3/2, because a change of query plan makes a step.
_PRIOR = Kernel(lengths=0.7, noise=0.3**2, matern=True)


class GPSurrogate:
    """`outcomes` is [trials, outputs]. The length scales and the noise are fitted to the first output."""

    def __init__(self, points: Array, outcomes: Array) -> None:
        self.points = points
        self._centre = outcomes.mean(axis=0)
        self._spread = outcomes.std(axis=0) + 1e-6
        scaled = (outcomes - self._centre) / self._spread
        bounds = [*[(-3, 3)] * points.shape[1], (0, 0), (-3, 3)]
        self._kernel = _PRIOR.fitted(points, scaled[:, 0], bounds, penalty=0.5)
        self._process = self._kernel.posterior(points, scaled)
        self.noise: Array = self._kernel.noise**0.5 * self._spread

    def predict(self, point: Array) -> tuple[Array, float]:
        """Return each output's mean, and the standard error of the first."""
        means, variances = self._process.predict(self._kernel(point[None], self.points), 1.0)
        return self._centre + self._spread * means[0], float(variances[0] ** 0.5 * self._spread[0])
