"""PARENT_SCALE is Bayesian optimisation over the likely parents, with a prior from the observations."""

from collections import Counter
from functools import cache
from itertools import combinations, islice, product

import numpy as np
from scipy.special import ndtr
from scipy.stats import zscore

from proctor.apps.causal.acquisition.acquisition_rules import Recommendation
from proctor.apps.causal.baselines.causal_prior import CausalPrior
from proctor.apps.causal.baselines.parent_posterior import ParentSets
from proctor.apps.causal.data.dataset import Array, Dataset, Setting
from proctor.apps.causal.data.space import STEPS, InterventionSpace
from proctor.extend import GaussianProcess

Variables = tuple[int, ...]
_MOST_JOINT_SETS = 20
_JOINT_POINTS = 100
_SIZES = np.array([0.1, 0.3, 1.0])
_LENGTH = 0.25
"""The kernel that is added to the prior's has one of these deviations, and this share of the range."""


class ParentScale:
    """Where experiments may be joint, it also explores the largest allowed subsets of each parent set."""

    def __init__(
        self, observed: Dataset, space: InterventionSpace, rng: np.random.Generator, sets: ParentSets
    ) -> None:
        self.space = space
        self.rng = rng
        self.sets = sets
        self.target = observed.target
        self.seen = 0
        self.centre = observed.values.mean(axis=0)
        self.unit = observed.values.std(axis=0)
        self.rows = (observed.values - self.centre) / self.unit
        self._process = cache(lambda own: CausalPrior(self.rows, own, self.target))
        self._points = cache(self._draw_points)
        self._prior_at = cache(
            lambda own, chosen: self._process(own).predict(chosen, self._scores(chosen, self._points(chosen)))
        )

    @classmethod
    def of(
        cls, dataset: Dataset, space: InterventionSpace, rng: np.random.Generator, *, linear: bool
    ) -> "ParentScale":
        observed = dataset.rows(~dataset.is_experiment)
        sets = ParentSets(zscore(observed.values), dataset.target, rng, linear=linear)
        return cls(observed, space, rng, sets)

    def __call__(self, dataset: Dataset) -> Recommendation:
        tried = dataset.rows(dataset.is_experiment)
        rows = (tried.values - self.centre) / self.unit
        for row in rows[self.seen :]:
            self.sets.update(row)
        self.seen = len(rows)
        fits = {chosen: self._posterior(chosen, tried, rows[:, self.target]) for chosen in self._explored()}
        size = int(np.sum([evidence for evidence, *_ in fits.values()], axis=0).argmax())
        options = np.vstack([self._settings(chosen) for chosen in fits])
        means, deviations, past = (
            np.concatenate([fit[part][size] for fit in fits.values()]) for part in (1, 2, 3)
        )
        leads = (past.min(initial=0) - means) / deviations
        improvements = deviations * (leads * ndtr(leads) + np.exp(-(leads**2) / 2) / (2 * np.pi) ** 0.5)
        return Recommendation(options[improvements.argmax()], options[means.argmin()], self.sets.marginals())

    def _explored(self) -> list[Variables]:
        singles = set()
        joint = Counter[Variables]()
        for own, chance in self.sets.chances.items():
            settable = [each for each in own if each in self.space.settable]
            singles |= set(settable)
            if (size := min(len(settable), self.space.at_most)) > 1:
                for chosen in islice(combinations(settable, size), 200):
                    joint[chosen] += round(1e4 * chance)
        explored = [(int(each),) for each in sorted(singles) or self.space.settable]
        return explored + [chosen for chosen, _ in joint.most_common(_MOST_JOINT_SETS)]

    def _posterior(
        self, chosen: Variables, tried: Dataset, outcomes: Array
    ) -> tuple[Array, Array, Array, Array]:
        """For each kernel size, return the log evidence, means, deviations and means at past trials."""
        chances = self.sets.chances
        points = self.space.shares(self._settings(chosen))[:, list(chosen)]
        priors = [np.broadcast_arrays(*self._prior_at(own, chosen), points[:, 0])[:3] for own in chances]
        parts = np.array(priors)
        weights = np.array(list(chances.values()))
        mean = weights @ parts[:, 0]
        noise = weights @ parts[:, 2]
        prior_std = np.sqrt((weights @ (parts[:, 1] + parts[:, 0] ** 2) - mean**2).clip(min=0))
        own = (tried.was_set == np.isin(np.arange(tried.size), chosen)).all(axis=1)
        gaps = ((points[:, None] - self.space.shares(tried.values[own])[:, list(chosen)]) ** 2).sum(axis=2)
        at = gaps.argmin(axis=0)
        squares = _SIZES[:, None, None] ** 2
        shared = squares * np.exp(-gaps / (2 * _LENGTH**2)) + np.outer(prior_std, prior_std[at])
        process = GaussianProcess(shared[:, at] + np.diag(noise[at]), outcomes[own] - mean[at])
        shifts, variances = process.predict(shared, squares[:, 0] + prior_std**2)
        means = mean + shifts
        return process.log_evidence(), means, np.sqrt(variances.clip(min=1e-12)), means[:, at]

    def _draw_points(self, chosen: Variables) -> Array:
        """Return every choice of one variable or, for several, the corners and a sample of the rest."""
        steps = np.arange(STEPS)[:, None]
        if len(chosen) > 1:
            corners = list(islice(product((0, STEPS - 1), repeat=len(chosen)), _JOINT_POINTS))
            columns = [self.rng.permutation(np.arange(_JOINT_POINTS * len(chosen)) % STEPS) for _ in chosen]
            steps = np.vstack([corners, np.column_stack(columns)])
        return np.asarray(self.space.choices[list(chosen), steps])

    def _scores(self, chosen: Variables, values: Array) -> Array:
        return np.asarray((values - self.centre[list(chosen)]) / self.unit[list(chosen)])

    def _settings(self, chosen: Variables) -> Setting:
        settings = np.tile(self.space.nothing(), (len(self._points(chosen)), 1))
        settings[:, list(chosen)] = self._points(chosen)
        return settings
