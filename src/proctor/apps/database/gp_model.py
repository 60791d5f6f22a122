"""What trials would show at settings that have not been tried: a Gaussian process on the unit cube."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

Array = NDArray[np.float64]
_USUAL_LENGTH = 0.7
_USUAL_NOISE = 0.3


class Response:
    """`outcomes` is [trials, outputs]. A length scale for each knob, and the noise, are fitted to the
    first."""

    def __init__(self, points: Array, outcomes: Array) -> None:
        self.points = points
        self._centre = outcomes.mean(axis=0)
        self._spread = outcomes.std(axis=0) + 1e-6
        scaled = (outcomes - self._centre) / self._spread
        usual = np.log([*[_USUAL_LENGTH] * points.shape[1], _USUAL_NOISE])

        def misfit(logs: Array) -> float:
            factor = self._factor(logs)
            fit = scaled[:, 0] @ cho_solve(factor, scaled[:, 0]) / 2 + np.log(factor[0].diagonal()).sum()
            return float(fit + np.square(logs - usual).sum() / 4)

        logs = minimize(misfit, usual, method="L-BFGS-B", bounds=[(-3, 3)] * len(usual)).x
        self._inverse = cho_solve(self._factor(logs), np.eye(len(points)))
        self._weights = self._inverse @ scaled
        self.noise: Array = np.exp(logs[-1]) * self._spread

    def predict(self, point: Array) -> tuple[Array, float]:
        """Each output's mean, and the standard error of the first."""
        near = self._kernel(point[None])[0]
        doubt = max(0.0, 1 - near @ self._inverse @ near) ** 0.5
        return self._centre + self._spread * (near @ self._weights), float(doubt * self._spread[0])

    def _factor(self, logs: Array) -> tuple[Array, bool]:
        self._lengths = np.exp(logs[:-1])
        noise = np.exp(2 * logs[-1]) * np.eye(len(self.points))
        factor: tuple[Array, bool] = cho_factor(self._kernel(self.points) + noise)
        return factor

    def _kernel(self, points: Array) -> Array:
        """Matérn 3/2, because a change of plan makes a step."""
        distance = np.sqrt(3 * np.square((points[:, None] - self.points) / self._lengths).sum(axis=2))
        return np.asarray((1 + distance) * np.exp(-distance))
