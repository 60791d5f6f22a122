"""PARENT_SCALE: Bayesian optimisation over the likely parents, from a prior that the observations give."""

from collections import Counter
from functools import cache
from itertools import combinations, islice, product

import numpy as np
from scipy.special import ndtr
from scipy.stats import zscore

from proctor.apps.causal.acquisition.acquisition_rules import Counsel
from proctor.apps.causal.baselines.causal_prior import CausalPrior
from proctor.apps.causal.baselines.parent_posterior import ParentSets
from proctor.apps.causal.data.dataset import STEPS, Array, Records, Scope, Setting
from proctor.extend import GaussianProcess

Variables = tuple[int, ...]
_MOST_JOINT_SETS = 20
_JOINT_POINTS = 100
_SIZES = np.array([0.1, 0.3, 1.0])
_LENGTH = 0.25
"""Of the kernel beside the prior's: deviations to choose among, and a length as a share of the range."""


class ParentScale:
    """Where experiments may be joint, it also explores the largest allowed subsets of each parent set."""

    def __init__(self, observed: Records, scope: Scope, rng: np.random.Generator, sets: ParentSets) -> None:
        self.scope = scope
        self.rng = rng
        self.sets = sets
        self.target = observed.target
        self.seen = 0
        self.centre = observed.values.mean(axis=0)
        self.unit = observed.values.std(axis=0)
        self.rows = (observed.values - self.centre) / self.unit
        self._process = cache(lambda own: CausalPrior(self.rows, own, self.target))
        self._points = cache(self._draw_points)
        self._under = cache(
            lambda own, chosen: self._process(own).under(chosen, self._scores(chosen, self._points(chosen)))
        )

    @classmethod
    def of(cls, records: Records, scope: Scope, rng: np.random.Generator, *, linear: bool) -> "ParentScale":
        observed = records.rows(~records.is_experiment)
        return cls(
            observed, scope, rng, ParentSets(zscore(observed.values), records.target, rng, linear=linear)
        )

    def __call__(self, records: Records) -> Counsel:
        tried = records.rows(records.is_experiment)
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
        hopes = deviations * (leads * ndtr(leads) + np.exp(-(leads**2) / 2) / (2 * np.pi) ** 0.5)
        return Counsel(options[hopes.argmax()], options[means.argmin()], self.sets.marginals())

    def _explored(self) -> list[Variables]:
        singles = set()
        joint = Counter[Variables]()
        for own, chance in self.sets.chances.items():
            settable = [each for each in own if each in self.scope.settable]
            singles |= set(settable)
            if (size := min(len(settable), self.scope.at_most)) > 1:
                for chosen in islice(combinations(settable, size), 200):
                    joint[chosen] += round(1e4 * chance)
        explored = [(int(each),) for each in sorted(singles) or self.scope.settable]
        return explored + [chosen for chosen, _ in joint.most_common(_MOST_JOINT_SETS)]

    def _posterior(
        self, chosen: Variables, tried: Records, outcomes: Array
    ) -> tuple[Array, Array, Array, Array]:
        """By size of kernel: the log evidence, the points' means and deviations, and the tried means."""
        chances = self.sets.chances
        points = self.scope.shares(self._settings(chosen))[:, list(chosen)]
        parts = np.array(
            [np.broadcast_arrays(*self._under(own, chosen), points[:, 0])[:3] for own in chances]
        )
        weights = np.array(list(chances.values()))
        mean = weights @ parts[:, 0]
        noise = weights @ parts[:, 2]
        doubt = np.sqrt((weights @ (parts[:, 1] + parts[:, 0] ** 2) - mean**2).clip(min=0))
        own = (tried.was_set == np.isin(np.arange(tried.size), chosen)).all(axis=1)
        gaps = ((points[:, None] - self.scope.shares(tried.values[own])[:, list(chosen)]) ** 2).sum(axis=2)
        at = gaps.argmin(axis=0)
        squares = _SIZES[:, None, None] ** 2
        shared = squares * np.exp(-gaps / (2 * _LENGTH**2)) + np.outer(doubt, doubt[at])
        process = GaussianProcess(shared[:, at] + np.diag(noise[at]), outcomes[own] - mean[at])
        shifts, variances = process.predict(shared, squares[:, 0] + doubt**2)
        means = mean + shifts
        return process.log_evidence(), means, np.sqrt(variances.clip(min=1e-12)), means[:, at]

    def _draw_points(self, chosen: Variables) -> Array:
        """Every choice of one variable. For several, the corners and a sample of the rest."""
        steps = np.arange(STEPS)[:, None]
        if len(chosen) > 1:
            corners = list(islice(product((0, STEPS - 1), repeat=len(chosen)), _JOINT_POINTS))
            columns = [self.rng.permutation(np.arange(_JOINT_POINTS * len(chosen)) % STEPS) for _ in chosen]
            steps = np.vstack([corners, np.column_stack(columns)])
        return np.asarray(self.scope.choices[list(chosen), steps])

    def _scores(self, chosen: Variables, values: Array) -> Array:
        return np.asarray((values - self.centre[list(chosen)]) / self.unit[list(chosen)])

    def _settings(self, chosen: Variables) -> Setting:
        settings = np.tile(self.scope.nothing(), (len(self._points(chosen)), 1))
        settings[:, list(chosen)] = self._points(chosen)
        return settings
