"""A mechanism predicts one variable from its possible causes, by an ensemble of Gaussian processes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtri

from proctor.apps.causal.data.dataset import Array, Dataset, Flags
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.model.inference import Observations, posterior_draws
from proctor.apps.causal.model.kernel import Hyperparameters, Inputs, matern

MEMBERS = 8
_TUNING_POINTS = 200
"""The hyperparameters are inferred from this many distinct points."""
_MOST_POINTS = 700
"""Predictions use this many."""
_FEWEST_OBSERVED = 8
_PRIOR_REPEATS = 4
_PRIOR_NEIGHBOURS = 3
_CONFIRMING_LOG_ODDS = 3.0


class Regression:
    """A variable is regressed on its `causes`, over the rows in which it was not set."""

    def __init__(
        self, dataset: Dataset, space: InterventionSpace, node: int, causes: NDArray[np.intp]
    ) -> None:
        rows = dataset.rows(~dataset.was_set[:, node])
        values = rows.values[:, causes]
        self.causes = causes
        self.categorical = np.isin(causes, dataset.categories)
        self.low = np.fmin(values.min(axis=0), space.low[causes])
        span = np.fmax(values.max(axis=0), space.high[causes]) - self.low
        self.span = np.where(span > 0, span, 1)
        self.centre = values.mean(axis=0)
        self.spread = np.maximum(values.std(axis=0), 0.03 * self.span)
        was_set = rows.was_set[:, causes]
        self.confoundable = was_set.any(axis=0) & ((~was_set).sum(axis=0) >= _FEWEST_OBSERVED)
        outcomes = rows.values[:, node]
        self.level = float(outcomes.mean())
        self.unit = float(outcomes.std()) or 1.0
        self._average_repeats(rows, ((outcomes - self.level) / self.unit).round(9))

    def inputs(self, values: Array, was_set: Flags) -> Inputs:
        """Scale rows of all the variables. Rounding keeps the result the same in any unit."""
        own = values[:, self.causes]
        scores = ((own - self.centre) / self.spread).round(9) * ~self.categorical
        observed = scores * (self.confoundable & ~was_set[:, self.causes])
        return Inputs(((own - self.low) / self.span).round(9), scores, observed, self.categorical)

    def head(self, count: int) -> Observations:
        """Return the first points, which are the experiments and then a sample of the rest."""
        data = self.data
        kept = slice(count)
        return replace(
            data, inputs=data.inputs.rows(kept), outcomes=data.outcomes[kept], noise=data.noise[kept]
        )

    def _average_repeats(self, rows: Dataset, outcomes: Array) -> None:
        inputs = self.inputs(rows.values, rows.was_set)
        points = np.column_stack([inputs.shares, inputs.observed, np.zeros(len(outcomes))])
        _, first, groups, counts = np.unique(points, True, True, True, axis=0)
        means = np.bincount(groups, outcomes) / counts
        squares = np.bincount(groups, (outcomes - means[groups]) ** 2)
        repeats = len(outcomes) - len(counts)
        pooled = max(squares.sum() / max(1, repeats), 1e-12)
        relative = (squares / pooled + _PRIOR_REPEATS) / (counts - 1 + _PRIOR_REPEATS)
        # Steps of the golden ratio spread any first few points evenly over the rest.
        order = np.lexsort([np.arange(len(first)) * 0.618034 % 1, ~rows.is_experiment[first]])
        if rows.is_experiment[first].sum() > _MOST_POINTS:
            extremes = np.argsort(means)[np.r_[:50, -50:0]]
            rest = order[~np.isin(order, extremes)]
            order = np.concatenate([rest[:_TUNING_POINTS], extremes, rest[_TUNING_POINTS:]])
        order = order[:_MOST_POINTS]
        self.was_set = rows.was_set[first[order]][:, self.causes]
        noise = (relative / counts)[order]
        self.data = Observations(
            inputs.rows(first[order]), means[order], noise, repeats, float(squares.sum())
        )


@dataclass(frozen=True)
class Process:
    """This is the posterior of one Gaussian process, in standard units."""

    parameters: Hyperparameters
    data: Observations

    @cached_property
    def inverse_factor(self) -> Array:
        covariance = self.parameters.covariance(self.data.inputs, self.data.inputs)
        noise = self.parameters.noise
        while (factor := self.data.factor(covariance.copy(), noise)) is None:
            noise *= 10
        return np.asarray(dtrtri(factor, lower=True)[0])

    @cached_property
    def weights(self) -> Array:
        return self.inverse_factor @ self.data.outcomes @ self.inverse_factor

    def mean(self, points: Inputs) -> Array:
        return self.parameters.covariance(points, self.data.inputs) @ self.weights

    def marginals(self, points: Inputs) -> tuple[Array, Array]:
        """Return the mean and the deviation at each point."""
        cross = self.parameters.covariance(points, self.data.inputs)
        known = np.square(cross @ self.inverse_factor.T).sum(axis=1)
        return cross @ self.weights, np.sqrt((self.parameters.variance(points) - known).clip(min=0))

    def draws(self, points: Inputs, count: int, rng: np.random.Generator) -> Array:
        """Draw from the joint posterior in antithetic pairs, [count, points]."""
        cross = self.parameters.covariance(points, self.data.inputs)
        whitened = cross @ self.inverse_factor.T
        covariance = self.parameters.covariance(points, points) - whitened @ whitened.T
        jitter = 1e-10 * self.parameters.variance(points)
        errors = (
            rng.standard_normal((count // 2, len(cross))) @ np.linalg.cholesky(covariance + np.diag(jitter)).T
        )
        return np.asarray(cross @ self.weights + np.vstack([errors, -errors]))

    def surprise(self, points: Inputs) -> Array:
        """Return the mean square of the standardised leave-one-out errors near each point, shrunk to 1."""
        errors = self.weights**2 / np.square(self.inverse_factor).sum(axis=0)
        squares = np.zeros((len(points.shares), len(errors)))
        for column in np.flatnonzero(self.parameters.active).tolist():
            squares += points.gaps(self.data.inputs, column) / min(self.parameters.lengths[column], 0.4) ** 2
        nearness = matern(squares)
        return np.asarray(
            (nearness @ errors + _PRIOR_NEIGHBOURS) / (nearness.sum(axis=1) + _PRIOR_NEIGHBOURS)
        )


class Mechanism:
    """`chances` are the causes' prior probabilities, and `probabilities` their posterior ones."""

    def __init__(self, regression: Regression, chances: Array, sweeps: int, rng: np.random.Generator) -> None:
        self.regression = regression
        draws, self.probabilities = posterior_draws(regression.head(_TUNING_POINTS), chances, sweeps, rng)
        processes = [Process(each, regression.data) for each in draws]
        self.members = [processes[at] for at in np.linspace(0, sweeps - 1, MEMBERS).round().astype(int)]
        self.noise = float(np.mean([each.parameters.noise for each in self.members]))

    def is_confirmed(self, column: int) -> bool:
        """Say whether the rows that set an input fit better with its value there than with its usual one."""
        data = self.regression.head(_TUNING_POINTS)
        was_set = self.regression.was_set[:_TUNING_POINTS, column]
        if was_set.sum() < 2 or (~was_set).sum() < _FEWEST_OBSERVED:
            return bool(was_set.mean() > 0.5)
        shares = data.inputs.shares.copy()
        scores = data.inputs.scores.copy()
        for values in (shares, scores):
            values[was_set, column] = np.quantile(values[~was_set, column], 0.5, method="nearest")
        idle = replace(data, inputs=replace(data.inputs, shares=shares, scores=scores))
        parameters = self.members[-1].parameters
        return data.evidence(parameters) - idle.evidence(parameters) > _CONFIRMING_LOG_ODDS
