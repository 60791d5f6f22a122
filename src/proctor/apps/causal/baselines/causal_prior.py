"""PARENT_SCALE's causal prior is a Gaussian process of the target on one parent set, averaged over rows."""

from collections.abc import Sequence

import numpy as np

from proctor.apps.causal.data.dataset import Array
from proctor.extend import Kernel

_TUNING_ROWS = 150
_MOST_ROWS = 1000


class CausalPrior:
    """The process is fitted to standardised rows, with an RBF kernel that has a length for each parent."""

    def __init__(self, rows: Array, parents: Sequence[int], target: int) -> None:
        self.parents = list(parents)
        outcome = rows[:_MOST_ROWS, target]
        self.inputs = rows[:_MOST_ROWS, self.parents]
        bounds = [*[(-2.0, 4.0)] * len(parents), (-2.0, 3.0), (-4.0, 1.0)]
        start = Kernel(lengths=np.exp(0.7), noise=np.exp(-2))
        self.kernel = start.fitted(self.inputs[:_TUNING_ROWS], outcome[:_TUNING_ROWS], bounds, iterations=30)
        self.inverse = self.kernel.posterior(self.inputs, outcome).inverse
        self.weights = self.inverse @ outcome

    def predict(self, variables: Sequence[int], values: Array) -> tuple[Array, Array, Array]:
        """Return the target's mean, the process's mean variance, and the variance of one outcome.

        The `variables` are set to each row of `values`, and the other parents are as observed.
        """
        inside = [place for place, each in enumerate(self.parents) if each in variables]
        outside = [place for place in range(len(self.parents)) if place not in inside]
        columns = [variables.index(self.parents[place]) for place in inside]
        # The kernel is a product over parents, so the average over rows is taken once for all values.
        fixed = self.kernel.variance * self._kernel(values[:, columns] if inside else values[:1, :0], inside)
        free = self._kernel(self.inputs[:_TUNING_ROWS, outside], outside)
        by_row = (fixed * self.weights) @ free.T
        known = ((fixed @ (free.T @ free / len(free) * self.inverse)) * fixed).sum(axis=1)
        variance = (self.kernel.variance - known).clip(min=1e-9)
        return by_row.mean(axis=1), variance, by_row.var(axis=1) + self.kernel.noise

    def _kernel(self, points: Array, places: list[int]) -> Array:
        return Kernel(np.asarray(self.kernel.lengths)[places])(points, self.inputs[:, places])
