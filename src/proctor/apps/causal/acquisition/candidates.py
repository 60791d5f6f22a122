"""The candidate experiments and their features are built from the data alone, never from the true SCM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.acquisition.fitted_scm import FittedSCM
from proctor.apps.causal.acquisition.local_search import Moves, local_search
from proctor.apps.causal.acquisition.residual_gp import ResidualGP, similarity
from proctor.apps.causal.data.dataset import STEPS, Array, Dataset, InterventionSpace, Setting

FEATURES = 24
_DRAWS = 48
_SEARCHED_DRAWS = 12
_NOISE_DRAWS = 32
_SINGLES = 10
_DOUBTFUL = 5
_REPEATS = 4
_RANDOM = 3
_REMEMBERED = 300
_PENALTY = 0.01
_DOUBTFUL_PENALTY = 0.06
"""A variable is worth setting if it adds this share of the best one's gain. A doubtful one needs more."""


@dataclass(frozen=True)
class Forecast:
    """The expected outcomes of some settings have a mean, and posterior draws [draws, settings]."""

    mean: Array
    draws: Array


class CandidateSet:
    """The experiments that a policy chooses among. `edges` are probabilities, [causes, effects]."""

    def __init__(
        self, dataset: Dataset, edges: Array, space: InterventionSpace, rng: np.random.Generator
    ) -> None:
        self.dataset = dataset
        self.space = space
        self.rng = rng
        self.parents = edges[:, dataset.target]
        self.fitted = fitted = FittedSCM(dataset, edges, space)
        self.unit = float(fitted.unit[dataset.target])
        self.noisy = fitted.mean_model(_NOISE_DRAWS, rng)
        self.posterior_draws = fitted.posterior_draws(_DRAWS, rng)
        self.plain = fitted.mean_model(1, rng)
        straight = all(len(each.parents) == 1 for fit in fitted.fits.values() for each in fit.blocks)
        self.mean_model = self.plain if straight and not fitted.nonlinear.any() else self.noisy
        self.tried = dataset.settings[-_REMEMBERED:]
        predicted = self.noisy.outcomes(self.tried[None])
        errors = dataset.values[dataset.is_experiment, dataset.target][-_REMEMBERED:] - predicted.mean(axis=0)
        self.residual_gp = ResidualGP(self.tried, errors, predicted.var(axis=0), space, self.unit)
        self.settings = self._proposals()
        self.forecast = self.predict(self.settings)

    @property
    def best(self) -> Setting:
        """Return the setting with the lowest expected outcome. It sets nothing if nothing would help."""
        options = np.vstack([self.space.nothing(), self.settings])
        costs = np.append(self.usual, self.forecast.mean) + ~np.isnan(options) @ self.penalties
        return np.asarray(options[costs.argmin()])

    def predict(self, settings: Setting) -> Forecast:
        shift, variance = self.residual_gp.predict(settings)
        mean = self.mean_model.means(settings) + shift
        draws = self.posterior_draws.outcomes(settings[None])
        draws = draws - draws.mean(axis=0) + np.sqrt(variance) * self.rng.standard_normal(draws.shape)
        return Forecast(mean, mean + draws)

    @cached_property
    def incumbent(self) -> Forecast:
        """Return the best outcome among the experiments so far and setting nothing."""
        past = self.predict(np.vstack([self.space.nothing(), self.tried]))
        return Forecast(past.mean.min(keepdims=True), past.draws.min(axis=1, keepdims=True))

    def improvements(self) -> Array:
        """Return each experiment's expected improvement on the incumbent."""
        return np.asarray((self.incumbent.draws - self.forecast.draws).clip(min=0).mean(axis=0))

    @cached_property
    def features(self) -> NDArray[np.float32]:
        """Return the policy's observation, [candidates, FEATURES]. No feature has a unit."""
        mean = self.forecast.mean
        draws = self.forecast.draws
        chosen = ~np.isnan(self.settings)
        gain_scale = max(self.usual - mean.min(), 0.05 * self.unit)
        leads = self.incumbent.draws - draws
        favourite = draws[:, [mean.argmin()]]
        near = similarity(self.settings, self.tried, self.space)
        uses = (chosen[:, None] == ~np.isnan(self.tried)).all(axis=2).sum(axis=1)
        sizes = chosen.sum(axis=1)
        times = self.dataset.was_set.sum(axis=0)
        columns = [
            np.arcsinh(3 * (mean - mean.min()) / gain_scale),
            np.arcsinh(3 * leads.mean(axis=0) / gain_scale),
            np.log1p(10 * draws.std(axis=0) / gain_scale),
            np.log1p(30 * self.improvements() / gain_scale),
            np.log1p(30 * (favourite - draws).clip(min=0).mean(axis=0) / gain_scale),
            *((leads > margin * self.unit).mean(axis=0) for margin in (0.0, 0.07)),
            np.sqrt((draws == draws.min(axis=1, keepdims=True)).mean(axis=0)),
            mean == mean.min(),
            (chosen * self.parents).max(axis=1),
            np.where(chosen, self.parents, 1).min(axis=1),
            (chosen * 4 * self.parents * (1 - self.parents)).max(axis=1),
            sizes / max(1, min(self.space.at_most, sizes.max())),
            np.log(sizes),
            *(uses < limit for limit in (1, 2, 3)),
            np.log1p(near.sum(axis=1)),
            np.log1p(np.where(chosen, times, np.inf).min(axis=1).clip(max=30)) / 2,
            np.nanmean(2 * np.abs(self.space.shares(self.settings) - 0.5), axis=1),
            (chosen & self.fitted.nonlinear).any(axis=1),
            np.log1p(min(30, len(self.tried))) / 2,
            np.log(min(40, self.dataset.size)) / 2,
            np.tanh(np.log(gain_scale / self.unit) / 2),
        ]
        features = np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.float32)
        features.flags.writeable = False
        return features

    def _proposals(self) -> Setting:
        fitted = self.fitted
        space = self.space
        nothing = self.space.nothing()[None]
        moves = Moves.of(space, fitted.fits, lambda variable: 4 if fitted.nonlinear[variable] else STEPS - 1)
        fine = Moves.of(space, np.flatnonzero(fitted.nonlinear), lambda variable: 1)
        self.usual = float(self.mean_model.means(nothing)[0])
        self.penalties = np.where(fitted.relevance > 0.4, _PENALTY, _DOUBTFUL_PENALTY)
        found = [np.array([space.random(self.rng) for _ in range(_RANDOM)])]
        if len(moves.values):
            singles = moves.after(nothing)[0]
            means = self.mean_model.means(singles)
            self.penalties *= max(self.usual - means.min(), 1e-3 * self.unit)
            direct = moves.among(np.flatnonzero(self.parents > 0.5))
            by_parents = local_search(self.mean_model.means, nothing, direct, space.at_most, self.penalties)
            starts = np.vstack([nothing, by_parents])
            starts = local_search(self.mean_model.means, starts, moves, space.at_most, self.penalties)
            near = fine.among(np.flatnonzero(~np.isnan(starts).all(axis=0)))
            optima = local_search(self.mean_model.means, starts, near, space.at_most, self.penalties)
            sampled = fitted.posterior_draws(_SEARCHED_DRAWS, self.rng).outcomes
            warm = np.arange(_SEARCHED_DRAWS)[:, None] % 2 & (space.at_most > 1)
            starts = np.where(warm, optima[1], np.nan)
            deviations = self.posterior_draws.outcomes(singles[None]).std(axis=0)
            found += [
                optima,
                local_search(
                    sampled, starts, moves, space.at_most, np.full_like(self.penalties, self.penalties.min())
                ),
                singles[_best_per_variable(means, moves)[:_SINGLES]],
                singles[_best_per_variable(means - 2 * deviations, moves)[:_DOUBTFUL]],
            ]
        allowed = self.tried[[space.allows(setting) for setting in self.tried]]
        found.append(allowed[self.predict(allowed).mean.argsort()[:_REPEATS]])
        distinct = {row.tobytes(): row for row in np.vstack(found[::-1]) if not np.isnan(row).all()}
        return np.array(list(distinct.values()))


def _best_per_variable(costs: Array, moves: Moves) -> NDArray[np.intp]:
    """Return the cheapest move that sets each variable, cheapest first."""
    order = np.array([index for index in costs.argsort() if not np.isnan(moves.values[index])], np.intp)
    return order[np.sort(np.unique(moves.variables[order], return_index=True)[1])]
