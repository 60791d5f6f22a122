"""PARENT_SCALE keeps a posterior over the target's parent sets (Durand et al., arXiv 2503.19554).

The paper's doubly robust test regresses with networks of three layers of 200. This one uses least squares, on
a few waves of each column as well where it is told that the SCM is not linear.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, stdtr
from scipy.stats import false_discovery_control

from proctor.apps.causal.data.dataset import Array, Flags

_BOOTSTRAPS = 10
_FOLDS = 5
_LEVEL = 0.05
_WAVES = ((np.cos, 1.5), (np.sin, 1.5), (np.cos, 3.0))
_FOURIER_FEATURES = 100
_NEGLIGIBLE = 1e-4


class ParentSets:
    """The standardised `observed` rows propose the parent sets, and each `update` reweighs them."""

    def __init__(self, observed: Array, target: int, rng: np.random.Generator, *, linear: bool) -> None:
        self.target = target
        self.size = observed.shape[1]
        others = np.delete(np.arange(self.size), target)
        width = 1 if linear else 4 if len(observed) > 8 * len(others) else 2
        found = Counter(
            tuple(others[_significant_inputs(rows[:, others], rows[:, target], width, rng)].tolist())
            for rows in (rng.choice(observed, len(observed)) for _ in range(_BOOTSTRAPS))
        )
        del found[()]
        found = found or Counter((int(each),) for each in others)
        self.log_chances = {own: float(np.log(count / found.total())) for own, count in found.items()}
        self.models = {own: _Regression.of(observed, own, target, None if linear else rng) for own in found}

    @property
    def chances(self) -> dict[tuple[int, ...], float]:
        return {own: float(np.exp(value)) for own, value in self.log_chances.items()}

    def marginals(self) -> Array:
        marginals = np.zeros(self.size)
        for own, chance in self.chances.items():
            marginals[list(own)] += chance
        return marginals.clip(max=1)

    def update(self, row: Array) -> None:
        weighed = {
            own: value + self.models[own].learn(row[list(own)], row[self.target])
            for own, value in self.log_chances.items()
        }
        total = logsumexp(list(weighed.values()))
        kept = {own: value for own, value in weighed.items() if value - total > np.log(_NEGLIGIBLE)}
        total = logsumexp(list(kept.values()))
        self.log_chances = {own: value - total for own, value in kept.items()}


def _significant_inputs(inputs: Array, outcome: Array, width: int, rng: np.random.Generator) -> Flags:
    """Flag the inputs without which cross-fitted predictions are significantly worse.

    With one regressor r in both roles, z = y·r + r·(y − r) = y² − (y − r)², so the paired test is of squared
    errors.
    """
    rows = len(inputs)
    gaps = np.empty(inputs.shape)
    for fold in np.array_split(rng.permutation(rows), _FOLDS):
        whole, without = _losses(inputs, outcome, fold, width)
        gaps[fold] = without - whole[:, None]
    scores = gaps.mean(axis=0) / (gaps.std(axis=0, ddof=1) / rows**0.5 + 1e-300)
    return np.asarray(false_discovery_control(stdtr(rows - 1, -scores), method="by") < _LEVEL)


def _losses(inputs: Array, outcome: Array, fold: NDArray[np.intp], width: int) -> tuple[Array, Array]:
    """Return a fold's squared errors with `width` shapes of every input, and with each input left out."""
    shapes = [inputs, *(wave(rate * inputs) for wave, rate in _WAVES[: width - 1])]
    design = np.column_stack([np.stack(shapes, axis=2).reshape(len(inputs), -1), np.ones(len(inputs))])
    blocks = np.arange(design.shape[1] - 1).reshape(-1, width)
    train = np.delete(design, fold, axis=0)
    inverse = np.linalg.inv(train.T @ train + 1e-4 * np.eye(design.shape[1]))
    weights = inverse @ (np.delete(outcome, fold) @ train)
    errors = outcome[fold] - design[fold] @ weights
    lost = np.linalg.solve(inverse[blocks[:, :, None], blocks[:, None]], weights[blocks, None])[..., 0]
    return errors**2, (errors[:, None] + ((design[fold] @ inverse)[:, blocks] * lost).sum(axis=2)) ** 2


@dataclass
class _Regression:
    """The model is y = θᵀφ(x) + N(0, 1) with θ ~ N(0, I). φ is the identity or random Fourier features."""

    waves: tuple[Array, Array] | None
    mean: Array
    covariance: Array

    @classmethod
    def of(
        cls, rows: Array, own: tuple[int, ...], target: int, rng: np.random.Generator | None
    ) -> "_Regression":
        count = _FOURIER_FEATURES
        waves = None
        if rng is not None:
            waves = rng.normal(size=(len(own), count)), rng.uniform(0, 2 * np.pi, count)
        design = _features(rows[:, list(own)], waves)
        covariance = np.asarray(np.linalg.inv(design.T @ design + np.eye(design.shape[1])), float)
        return cls(waves, covariance @ (rows[:, target] @ design), covariance)

    def learn(self, inputs: Array, outcome: float) -> float:
        """Take in a row, and return its log-likelihood beforehand."""
        features = _features(inputs, self.waves)
        shared = self.covariance @ features
        error = outcome - self.mean @ features
        variance = 1 + features @ shared
        self.mean = self.mean + shared * error / variance
        self.covariance = self.covariance - np.outer(shared, shared) / variance
        return float(-(error**2 / variance + np.log(2 * np.pi * variance)) / 2)


def _features(inputs: Array, waves: tuple[Array, Array] | None) -> Array:
    return inputs if waves is None else (2 / _FOURIER_FEATURES) ** 0.5 * np.cos(inputs @ waves[0] + waves[1])
