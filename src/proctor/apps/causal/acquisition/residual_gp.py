"""A Gaussian process on the fitted model's errors lets experiments correct that model.

With a hidden confounder or a wrong graph, the model can go on promising what experiments keep denying. A
Gaussian process on its errors lets the experiments have the last word near where they were made.
"""

import numpy as np

from proctor.apps.causal.data.dataset import Array, InterventionSpace, Setting
from proctor.extend import GaussianProcess, Kernel

_SIZES = np.array([0.0, 0.2, 0.6, 2.0])
"""These are the candidate deviations of the model's error, in deviations of the outcome."""
_PRIOR = np.log([0.85, 0.07, 0.05, 0.03])
_LENGTH = 0.2


def similarity(first: Setting, second: Setting, space: InterventionSpace) -> Array:
    """Return an RBF kernel of experiments. It falls with distance, and where only one sets a variable."""

    def points(settings: Setting) -> Array:
        shares = space.shares(settings) - 0.5
        return np.hstack([np.nan_to_num(shares) / _LENGTH, 1.5 * np.isnan(shares)])

    return Kernel()(points(first), points(second))


class ResidualGP:
    """`errors` are the experiments' outcomes less the model's, and `noise` their variances under it."""

    def __init__(
        self, tried: Setting, errors: Array, noise: Array, space: InterventionSpace, unit: float
    ) -> None:
        self.tried = tried
        self.space = space
        kernel = similarity(tried, tried, space)
        squares = (unit * _SIZES) ** 2
        covariances = squares[:, None, None] * kernel + np.diag(noise + 1e-6 * unit**2)
        best = (_PRIOR + GaussianProcess(covariances, errors).log_evidence()).argmax()
        self.variance = squares[best]
        self.process = GaussianProcess(covariances[best], errors)

    def predict(self, settings: Setting) -> tuple[Array, Array]:
        """Return the mean and the variance of the model's error."""
        cross = self.variance * similarity(settings, self.tried, self.space)
        return self.process.predict(cross, self.variance)
