"""PARENT_SCALE's causal prior: a Gaussian process of the target on one parent set, averaged over rows."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from proctor.apps.causal.data.dataset import Array

_TUNING_ROWS = 150
_MOST_ROWS = 1000


class CausalPrior:
    """Of standardised rows, with a squared-exponential kernel that has a length for each parent."""

    def __init__(self, rows: Array, parents: Sequence[int], target: int) -> None:
        self.parents = list(parents)
        outcome = rows[:_MOST_ROWS, target]
        self.inputs = rows[:_MOST_ROWS, self.parents]
        few = self.inputs[:_TUNING_ROWS]
        tuned = minimize(
            _misfit,
            np.array([*[0.7] * len(parents), 0.0, -1.0]),
            (((few[:, None] - few) ** 2), outcome[:_TUNING_ROWS]),
            jac=True,
            bounds=[*[(-2.0, 4.0)] * len(parents), (-2.0, 3.0), (-4.0, 1.0)],
            options={"maxiter": 30},
        ).x
        self.lengths = np.exp(tuned[:-2])
        self.size = np.exp(2 * tuned[-2])
        self.noise = np.exp(2 * tuned[-1])
        whole = self.size * self._kernel(self.inputs, list(range(len(parents))))
        self.inverse = np.linalg.inv(whole + self.noise * np.eye(len(outcome)))
        self.weights = self.inverse @ outcome

    def under(self, variables: Sequence[int], values: Array) -> tuple[Array, Array, Array]:
        """With those variables at each row of values, and the other parents as observed: the mean of the
        target, the mean variance of the process, and the variance of one outcome about that mean."""
        inside = [place for place, each in enumerate(self.parents) if each in variables]
        outside = [place for place in range(len(self.parents)) if place not in inside]
        columns = [variables.index(self.parents[place]) for place in inside]
        # The kernel is a product over parents, so the average over rows is taken once for all values.
        fixed = self.size * self._kernel(values[:, columns] if inside else values[:1, :0], inside)
        free = self._kernel(self.inputs[:_TUNING_ROWS, outside], outside)
        by_row = (fixed * self.weights) @ free.T
        known = ((fixed @ (free.T @ free / len(free) * self.inverse)) * fixed).sum(axis=1)
        return by_row.mean(axis=1), (self.size - known).clip(min=1e-9), by_row.var(axis=1) + self.noise

    def _kernel(self, points: Array, places: list[int]) -> Array:
        ours = points / self.lengths[places]
        theirs = self.inputs[:, places] / self.lengths[places]
        distances = (ours**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * ours @ theirs.T
        return np.asarray(np.exp(-distances / 2))


def _misfit(logs: Array, gaps: Array, outcome: Array) -> tuple[float, Array]:
    """The negative log marginal likelihood, and its gradient in the logs of lengths, size and noise."""
    sharpness = np.exp(-2 * logs[:-2])
    noise = np.exp(2 * logs[-1])
    kernel = np.exp(2 * logs[-2] - gaps @ sharpness / 2)
    factor = cho_factor(kernel + noise * np.eye(len(outcome)), check_finite=False)
    inverse = cho_solve(factor, np.eye(len(outcome)), check_finite=False)
    weights = inverse @ outcome
    slope = inverse - np.outer(weights, weights)
    by_length = np.tensordot(slope * kernel, gaps) * sharpness / 2
    gradient = np.array([*by_length, (slope * kernel).sum(), noise * slope.trace()])
    return float(outcome @ weights / 2 + np.log(factor[0].diagonal()).sum()), gradient
