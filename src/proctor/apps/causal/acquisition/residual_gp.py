"""What the experiments say that the fitted model does not.

With a hidden confounder or a wrong graph, the model can go on promising what experiments keep denying. A
Gaussian process on its errors lets the experiments have the last word near where they were made.
"""

import numpy as np

from proctor.apps.causal.data.dataset import Array, Scope, Setting
from proctor.extend import GaussianProcess, Kernel

_SIZES = np.array([0.0, 0.2, 0.6, 2.0])
"""Deviations of the model's error, in those of the outcome."""
_PRIOR = np.log([0.85, 0.07, 0.05, 0.03])
_LENGTH = 0.2


def likeness(first: Setting, second: Setting, scope: Scope) -> Array:
    """1 for the same experiment, falling with distance and with each variable that only one of them sets."""

    def points(settings: Setting) -> Array:
        shares = scope.shares(settings) - 0.5
        return np.hstack([np.nan_to_num(shares) / _LENGTH, 1.5 * np.isnan(shares)])

    return Kernel()(points(first), points(second))


class Surprises:
    """`errors` are the experiments' outcomes less the model's, and `noise` their variances under it."""

    def __init__(self, tried: Setting, errors: Array, noise: Array, scope: Scope, unit: float) -> None:
        self.tried = tried
        self.scope = scope
        kernel = likeness(tried, tried, scope)
        squares = (unit * _SIZES) ** 2
        covariances = squares[:, None, None] * kernel + np.diag(noise + 1e-6 * unit**2)
        best = (_PRIOR + GaussianProcess(covariances, errors).log_evidence()).argmax()
        self.variance = squares[best]
        self.process = GaussianProcess(covariances[best], errors)

    def at(self, settings: Setting) -> tuple[Array, Array]:
        """The mean and the variance of the model's error."""
        return self.process.predict(self.variance * likeness(settings, self.tried, self.scope), self.variance)
