"""The experiments worth considering next, with what is believed of each. It reads the records alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.acquisition.fitted_scm import Effects
from proctor.apps.causal.acquisition.local_search import Moves, descend
from proctor.apps.causal.acquisition.residual_gp import Surprises, likeness
from proctor.apps.causal.data.dataset import STEPS, Array, Records, Scope, Setting

FEATURES = 24
_DRAWS = 48
_SEARCHED_DRAWS = 12
_NOISE_DRAWS = 32
_SINGLES = 10
_DOUBTFUL = 5
_REPEATS = 4
_RANDOM = 3
_REMEMBERED = 300
_TOLL = 0.01
_DOUBTFUL_TOLL = 0.06
"""A variable is worth setting if it adds this share of what the best gives alone: more if it is in doubt."""


@dataclass(frozen=True)
class Forecast:
    """Of the expected outcomes of some settings: the mean, and posterior draws [draws, settings]."""

    mean: Array
    draws: Array


class Menu:
    """`edges` are the surrogate's probabilities, [causes, effects]."""

    def __init__(self, records: Records, edges: Array, scope: Scope, rng: np.random.Generator) -> None:
        self.records = records
        self.scope = scope
        self.rng = rng
        self.parents = edges[:, records.target]
        self.effects = effects = Effects(records, edges, scope)
        self.unit = float(effects.unit[records.target])
        self.noisy = effects.typical(_NOISE_DRAWS, rng)
        self.possible = effects.possible(_DRAWS, rng)
        self.plain = effects.typical(1, rng)
        straight = all(len(each.parents) == 1 for fit in effects.fits.values() for each in fit.blocks)
        self.typical = self.plain if straight and not effects.bent.any() else self.noisy
        self.tried = records.settings[-_REMEMBERED:]
        foretold = self.noisy.outcomes(self.tried[None])
        errors = records.values[records.is_experiment, records.target][-_REMEMBERED:] - foretold.mean(axis=0)
        self.surprises = Surprises(self.tried, errors, foretold.var(axis=0), scope, self.unit)
        self.settings = self._proposals()
        self.forecast = self.foretell(self.settings)

    @property
    def best(self) -> Setting:
        """The setting with the lowest expected outcome. It sets nothing if nothing is believed to help."""
        options = np.vstack([self.scope.nothing(), self.settings])
        costs = np.append(self.usual, self.forecast.mean) + ~np.isnan(options) @ self.tolls
        return np.asarray(options[costs.argmin()])

    def foretell(self, settings: Setting) -> Forecast:
        shift, doubt = self.surprises.at(settings)
        mean = self.typical.means(settings) + shift
        draws = self.possible.outcomes(settings[None])
        draws = draws - draws.mean(axis=0) + np.sqrt(doubt) * self.rng.standard_normal(draws.shape)
        return Forecast(mean, mean + draws)

    @cached_property
    def incumbent(self) -> Forecast:
        """The best of the experiments so far, and of leaving things alone."""
        past = self.foretell(np.vstack([self.scope.nothing(), self.tried]))
        return Forecast(past.mean.min(keepdims=True), past.draws.min(axis=1, keepdims=True))

    def improvements(self) -> Array:
        """Each experiment's expected improvement on the incumbent."""
        return np.asarray((self.incumbent.draws - self.forecast.draws).clip(min=0).mean(axis=0))

    @cached_property
    def features(self) -> NDArray[np.float32]:
        """[experiments, FEATURES], free of units."""
        mean = self.forecast.mean
        draws = self.forecast.draws
        chosen = ~np.isnan(self.settings)
        prize = max(self.usual - mean.min(), 0.05 * self.unit)
        leads = self.incumbent.draws - draws
        favourite = draws[:, [mean.argmin()]]
        near = likeness(self.settings, self.tried, self.scope)
        uses = (chosen[:, None] == ~np.isnan(self.tried)).all(axis=2).sum(axis=1)
        sizes = chosen.sum(axis=1)
        times = self.records.was_set.sum(axis=0)
        columns = [
            np.arcsinh(3 * (mean - mean.min()) / prize),
            np.arcsinh(3 * leads.mean(axis=0) / prize),
            np.log1p(10 * draws.std(axis=0) / prize),
            np.log1p(30 * self.improvements() / prize),
            np.log1p(30 * (favourite - draws).clip(min=0).mean(axis=0) / prize),
            *((leads > margin * self.unit).mean(axis=0) for margin in (0.0, 0.07)),
            np.sqrt((draws == draws.min(axis=1, keepdims=True)).mean(axis=0)),
            mean == mean.min(),
            (chosen * self.parents).max(axis=1),
            np.where(chosen, self.parents, 1).min(axis=1),
            (chosen * 4 * self.parents * (1 - self.parents)).max(axis=1),
            sizes / max(1, min(self.scope.at_most, sizes.max())),
            np.log(sizes),
            *(uses < limit for limit in (1, 2, 3)),
            np.log1p(near.sum(axis=1)),
            np.log1p(np.where(chosen, times, np.inf).min(axis=1).clip(max=30)) / 2,
            np.nanmean(2 * np.abs(self.scope.shares(self.settings) - 0.5), axis=1),
            (chosen & self.effects.bent).any(axis=1),
            np.log1p(min(30, len(self.tried))) / 2,
            np.log(min(40, self.records.size)) / 2,
            np.tanh(np.log(prize / self.unit) / 2),
        ]
        features = np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.float32)
        features.flags.writeable = False
        return features

    def _proposals(self) -> Setting:
        effects = self.effects
        scope = self.scope
        nothing = self.scope.nothing()[None]
        moves = Moves.of(scope, effects.fits, lambda variable: 4 if effects.bent[variable] else STEPS - 1)
        fine = Moves.of(scope, np.flatnonzero(effects.bent), lambda variable: 1)
        self.usual = float(self.typical.means(nothing)[0])
        self.tolls = np.where(effects.bearing > 0.4, _TOLL, _DOUBTFUL_TOLL)
        found = [np.array([scope.random(self.rng) for _ in range(_RANDOM)])]
        if len(moves.values):
            singles = moves.after(nothing)[0]
            means = self.typical.means(singles)
            self.tolls *= max(self.usual - means.min(), 1e-3 * self.unit)
            direct = moves.among(np.flatnonzero(self.parents > 0.5))
            by_parents = descend(self.typical.means, nothing, direct, scope.at_most, self.tolls)
            starts = np.vstack([nothing, by_parents])
            starts = descend(self.typical.means, starts, moves, scope.at_most, self.tolls)
            near = fine.among(np.flatnonzero(~np.isnan(starts).all(axis=0)))
            optima = descend(self.typical.means, starts, near, scope.at_most, self.tolls)
            rivals = effects.possible(_SEARCHED_DRAWS, self.rng).outcomes
            warm = np.arange(_SEARCHED_DRAWS)[:, None] % 2 & (scope.at_most > 1)
            starts = np.where(warm, optima[1], np.nan)
            doubts = self.possible.outcomes(singles[None]).std(axis=0)
            found += [
                optima,
                descend(rivals, starts, moves, scope.at_most, np.full_like(self.tolls, self.tolls.min())),
                singles[_firsts(means, moves)[:_SINGLES]],
                singles[_firsts(means - 2 * doubts, moves)[:_DOUBTFUL]],
            ]
        allowed = self.tried[[scope.allows(setting) for setting in self.tried]]
        found.append(allowed[self.foretell(allowed).mean.argsort()[:_REPEATS]])
        distinct = {row.tobytes(): row for row in np.vstack(found[::-1]) if not np.isnan(row).all()}
        return np.array(list(distinct.values()))


def _firsts(costs: Array, moves: Moves) -> NDArray[np.intp]:
    """The cheapest move that sets each variable, cheapest first."""
    order = np.array([index for index in costs.argsort() if not np.isnan(moves.values[index])], np.intp)
    return order[np.sort(np.unique(moves.variables[order], return_index=True)[1])]
