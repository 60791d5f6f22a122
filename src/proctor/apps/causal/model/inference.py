"""A mechanism's hyperparameters are drawn from their posterior, by MCMC from its mode.

Each input has a spike-and-slab prior, so the share of draws in which it is active is its probability of being
a cause. Gibbs steps switch inputs on and off, and Metropolis steps move the rest.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dtrtrs
from scipy.optimize import minimize
from scipy.special import expit, logit

from proctor.apps.causal.data.dataset import Array
from proctor.apps.causal.model.kernel import Hyperparameters, Inputs, matern

_LENGTH = (0.5, 1.0)
_CURVE = (0.1, 1.5)
_JOINT = (0.5, 1.5)
_SLOPES = (0.03, 2.0)
_NOISE = (0.03, 2.5)
"""Each log-normal prior has a median, and the deviation of its logarithm."""
_LEAST_LOG = np.log(1e-6)
_MOST_LOG = np.log(300.0)
_CONFOUNDED = 0.1
_BURN_IN = 2
_NATS_AN_INPUT = 0.7
_MOST_WITHOUT_CAUSES = 0.3
_UNDECIDED = 0.3
"""Where the data shows no cause at all, no input is given a higher probability than this."""


@dataclass(frozen=True)
class Observations:
    """These are standardised outcomes at distinct points. Repeats are averaged, and inform the noise."""

    inputs: Inputs
    outcomes: Array
    noise: Array
    """This is each outcome's noise variance, as a multiple of that of a typical run."""
    repeats: int = 0
    scatter: float = 0.0
    """The repeats have this sum of squares about their means."""

    def factor(self, covariance: Array, noise: float) -> Array | None:
        """Return the Cholesky factor of the covariance with the noise added, which it overwrites."""
        covariance.flat[:: len(covariance) + 1] += noise * self.noise
        factor, failed = dpotrf(covariance.T, lower=True, overwrite_a=True)
        return None if failed else np.asarray(factor)

    def log_likelihood(self, factor: Array | None, noise: float) -> float:
        if factor is None:
            return -np.inf
        whitened = dtrtrs(factor, self.outcomes, lower=True)[0]
        within = self.scatter / noise + self.repeats * np.log(noise)
        return float(-(whitened @ whitened + within) / 2 - np.log(factor.diagonal()).sum())

    def evidence(self, parameters: Hyperparameters) -> float:
        """Return the log marginal likelihood, less its constant."""
        covariance = parameters.covariance(self.inputs, self.inputs)
        return self.log_likelihood(self.factor(covariance, parameters.noise), parameters.noise)


def prior_median(size: int) -> Hyperparameters:
    return Hyperparameters(np.ones(size, bool), np.zeros(size, bool), _prior(size)[0])


def posterior_mode(data: Observations, iterations: int = 25) -> tuple[Hyperparameters, float]:
    """Return the mode with every input active, and its log posterior density."""
    inputs = data.inputs
    size = len(inputs.categorical)
    start = prior_median(size)
    means, deviations = _prior(size)
    gaps = [inputs.gaps(inputs, column) for column in range(size)]
    lines = inputs.scores @ inputs.scores.T

    def loss(logs: Array) -> tuple[float, Array]:
        parameters = replace(start, logs=logs)
        parts = [parameters.along(at, own, inputs.categorical[at]) for at, own in enumerate(gaps)]
        squares = sum((own for own, _ in parts), np.zeros_like(lines))
        joint = parameters.joint * matern(squares)
        covariance = sum((curve for _, curve in parts), 1 + parameters.slopes * lines + joint)
        if (factor := data.factor(covariance, parameters.noise)) is None:
            return 1e12, np.zeros_like(logs)
        inverse = dpotri(factor, lower=True)[0]
        inverse = inverse + np.tril(inverse, -1).T
        weights = inverse @ data.outcomes
        excess = inverse - np.outer(weights, weights)
        distances = np.sqrt(5 * squares)
        by_distance = excess * (5 / 3 * parameters.joint * (1 + distances) * np.exp(-distances))
        gradient = np.empty_like(logs)
        for at, (own, curve) in enumerate(parts):
            by_curve = excess * curve
            gradient[at] = np.vdot(by_distance + by_curve, own)
            gradient[size + at] = by_curve.sum()
        gradient[-3] = np.vdot(excess, joint)
        gradient[-2] = parameters.slopes * np.vdot(excess, lines)
        within = data.repeats - data.scatter / parameters.noise
        gradient[-1] = parameters.noise * excess.diagonal() @ data.noise + within
        scores = (logs - means) / deviations
        value = scores @ scores / 2 - data.log_likelihood(factor, parameters.noise)
        return float(value), gradient / 2 + scores / deviations

    bounds = [(_LEAST_LOG, _MOST_LOG)] * len(means)
    options = {"maxiter": iterations, "ftol": 1e-4}
    found = minimize(loss, start.logs, jac=True, bounds=bounds, options=options)
    return replace(start, logs=found.x), -float(found.fun)


def posterior_draws(
    data: Observations, chances: Array, sweeps: int, rng: np.random.Generator
) -> tuple[list[Hyperparameters], Array]:
    """Return a draw from each sweep after the burn-in, and each input's probability of being active.

    `chances` are the prior probabilities. Inputs with NaN share one unknown rate, which has a beta prior.
    """
    draws, probabilities, likelihood = _Chain(data, posterior_mode(data)[0], rng).run(chances, sweeps)
    # Short length scales can thread through pure noise, and a chain that starts there seldom leaves. So the
    # chain is weighed against having no causes at all, by what it gains in likelihood for its size.
    known = chances == 1
    nothing = Hyperparameters(known, np.zeros_like(known), np.append(_prior(len(chances))[0][:-1], 0.0))
    price = _NATS_AN_INPUT * (2 + probabilities[~known].sum())
    weight = float(expit(likelihood - data.evidence(nothing) - price))
    count = round(sweeps * min(1 - weight, _MOST_WITHOUT_CAUSES))
    undecided = np.where(known, 1, probabilities.clip(max=_UNDECIDED))
    return [nothing] * count + draws[count:], weight * probabilities + (1 - weight) * undecided


class _Chain:
    """The chain keeps the kernel's sums over inputs, so that a step recomputes only one input's part."""

    def __init__(self, data: Observations, state: Hyperparameters, rng: np.random.Generator) -> None:
        self.data = data
        self.state = state
        self.rng = rng
        self.means, self.deviations = _prior(len(state.active))
        self.gaps = [data.inputs.gaps(data.inputs, column) for column in range(len(state.active))]
        self.parts = [self._part(state, column) for column in range(len(state.active))]
        self.sums = sum(self.parts, np.zeros((2, len(data.outcomes), len(data.outcomes))))
        self.likelihood = data.evidence(state)

    def run(self, chances: Array, sweeps: int) -> tuple[list[Hyperparameters], Array, float]:
        """Return the draws, each input's probability of being active, and the mean log likelihood."""
        alike = np.isnan(chances)
        draws = []
        likelihoods = []
        probabilities = np.empty((_BURN_IN + sweeps, len(chances)))
        for row in probabilities:
            for column in np.argsort(-self.state.lengths).tolist():
                others = self.state.active[alike].sum() - self.state.active[column]
                chance = (others + 1) / (alike.sum() + 1) if alike[column] else chances[column]
                row[column] = self.update_input(column, float(logit(chance)))
            for places in ([-3], [-2], [-1], [-3, -1]):
                self.move(places)
            draws.append(self.state)
            likelihoods.append(self.likelihood)
        return draws[_BURN_IN:], probabilities[_BURN_IN:].mean(axis=0), float(np.mean(likelihoods[_BURN_IN:]))

    def update_input(self, column: int, log_odds: float) -> float:
        """Update all that belongs to one input, and return its conditional probability of being active."""
        state = self.state
        own = [column, len(state.active) + column]
        flip = np.arange(len(state.active)) == column
        if self.data.inputs.observed[:, column].any():
            prior = logit(_CONFOUNDED) * (-1 if state.confounded[column] else 1)
            self._propose(replace(state, confounded=state.confounded ^ flip), prior)
        state = self.state
        if state.active[column]:
            probability = 1 - self._propose(replace(state, active=state.active ^ flip), -log_odds, column)
        else:
            # The data says nothing of an inactive input's parameters, so they are drawn from their prior.
            logs = state.logs.copy()
            logs[own] = self.rng.normal(self.means[own], self.deviations[own])
            probability = self._propose(
                Hyperparameters(state.active ^ flip, state.confounded, logs), log_odds, column
            )
        if self.state.active[column]:
            self.move(own, column)
        return probability

    def move(self, places: list[int], column: int | None = None) -> None:
        logs = self.state.logs.copy()
        logs[places] += self.rng.normal(0, self.deviations[places]) * self.rng.uniform(0.1, 0.7)
        before, after = (
            np.square((each - self.means) / self.deviations).sum() for each in (self.state.logs, logs)
        )
        if logs[places].min() >= _LEAST_LOG and logs[places].max() <= _MOST_LOG:
            self._propose(replace(self.state, logs=logs), (before - after) / 2, column, metropolis=True)

    def _propose(
        self, state: Hyperparameters, log_prior: float, column: int | None = None, *, metropolis: bool = False
    ) -> float:
        """Accept or reject a state, and return the probability that it had of being accepted."""
        sums = self.sums
        if column is not None:
            part = self._part(state, column)
            sums = sums - self.parts[column] + part
        inputs = self.data.inputs
        covariance = state.linear(inputs, inputs) + sums[1] + state.joint * matern(np.abs(sums[0]))
        likelihood = self.data.log_likelihood(self.data.factor(covariance, state.noise), state.noise)
        ratio = likelihood - self.likelihood + log_prior if np.isfinite(likelihood) else -np.inf
        probability = float(np.exp(min(ratio, 0)) if metropolis else expit(ratio))
        if self.rng.random() < probability:
            self.state = state
            self.sums = sums
            self.likelihood = likelihood
            if column is not None:
                self.parts[column] = part
        return probability

    def _part(self, state: Hyperparameters, column: int) -> Array:
        if not state.active[column]:
            return np.zeros(1)
        return np.array(state.along(column, self.gaps[column], self.data.inputs.categorical[column]))


def _prior(size: int) -> tuple[Array, Array]:
    medians, deviations = np.array([*[_LENGTH] * size, *[_CURVE] * size, _JOINT, _SLOPES, _NOISE]).T
    return np.log(medians), deviations
