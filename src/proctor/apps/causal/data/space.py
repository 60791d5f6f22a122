"""The intervention space says which experiments are allowed, and moves any setting to an allowed one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.data.dataset import Array, Flags, Setting

STEPS = 41
_DIGITS = 4
_PROJECTIONS = 40
_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Constraint:
    """The weighted sum of the variables, in their natural units, must lie from `low` to `high`."""

    weights: Array
    low: float
    high: float

    @cached_property
    def variables(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.weights)

    def shortfall(self, natural: Array) -> Array:
        """Return what must be added to each row's sum, which is zero where the constraint holds."""
        terms = natural[:, self.variables] * self.weights[self.variables]
        total = terms.sum(axis=1)
        gap = total.clip(self.low, self.high) - total
        return np.where(np.abs(gap) <= _TOLERANCE * np.abs(terms).sum(axis=1), 0, gap)


@dataclass(frozen=True, eq=False)
class InterventionSpace:
    """An experiment sets the `required` variables and perhaps others, and `at_most` in all.

    `low` and `high` are NaN for a variable that cannot be set. Like settings and datasets, they hold the
    decimal logarithm of each variable in `log`. `levels` and `constraints` are in natural units.
    """

    low: Array
    high: Array
    at_most: int
    required: tuple[int, ...] = ()
    log: tuple[int, ...] = ()
    integers: tuple[int, ...] = ()
    levels: Mapping[int, Array] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    pool: Setting | None = None
    """If there is a table of candidates, only these experiments may be suggested."""

    @cached_property
    def settable(self) -> NDArray[np.intp]:
        return np.flatnonzero(~np.isnan(self.low))

    @cached_property
    def optional(self) -> Flags:
        return ~np.isnan(self.low) & ~np.isin(np.arange(len(self.low)), self.required)

    @cached_property
    def choices(self) -> Array:
        """Return a grid of each variable's values, [variables, STEPS], for searches that need one."""
        grid = np.linspace(self.low, self.high, STEPS, axis=1)
        for variable, levels in self.levels.items():
            own = levels[np.linspace(0, len(levels) - 1, STEPS).round().astype(int)]
            grid[variable] = np.log10(own) if variable in self.log else own
        return grid

    def shares(self, settings: Setting) -> Array:
        """Return how far along its range each value lies, from 0 to 1."""
        return (settings - self.low) / np.where(self.high > self.low, self.high - self.low, 1)

    def natural(self, settings: Setting) -> Array:
        values = settings.copy()
        values[..., list(self.log)] = 10 ** values[..., list(self.log)]
        return values

    def nothing(self) -> Setting:
        return np.full(len(self.low), np.nan)

    def sample(self, count: int, rng: np.random.Generator, interest: Array | float = 1.0) -> Setting:
        """Draw up to `count` allowed settings. `interest` is how often each optional variable is set."""
        if self.pool is not None:
            return rng.permutation(self.pool)[:count]
        settings = self.uniform(count, rng)
        most = max(1, self.at_most - len(self.required))
        sizes = rng.integers(0 if self.required else 1, most + 1, (count, 1))
        return self.repaired(self.trimmed(settings, rng.exponential(size=settings.shape) / interest, sizes))

    def uniform(self, count: int, rng: np.random.Generator) -> Setting:
        """Draw a value for every variable that can be set, whatever the constraints."""
        settings = self.low + (self.high - self.low) * rng.random((count, len(self.low)))
        for variable, levels in self.levels.items():
            settings[:, variable] = rng.choice(np.log10(levels) if variable in self.log else levels, count)
        return settings

    def trimmed(self, settings: Setting, order: Array, sizes: NDArray[np.int64] | int) -> Setting:
        """Keep `sizes` of each row's optional variables, those that are lowest in `order`."""
        ranks = np.where(self.optional & ~np.isnan(settings), order, np.inf).argsort(axis=1).argsort(axis=1)
        return np.where(self.optional & (ranks >= sizes), np.nan, settings)

    def allows(self, settings: Setting) -> Flags:
        """Say of each setting whether it keeps to the bounds, the levels and the constraints."""
        chosen = ~np.isnan(settings)
        slack = _TOLERANCE * (self.high - self.low)
        inside = (self.low - slack <= settings) & (settings <= self.high + slack)
        allowed = (inside | ~chosen).all(axis=1) & (chosen.sum(axis=1) <= self.at_most)
        allowed &= chosen[:, list(self.required)].all(axis=1)
        natural = self.natural(settings)
        for variable in (*self.levels, *self.integers):
            own = natural[:, variable]
            allowed &= np.isclose(self._rounded(own, variable), own, _TOLERANCE, 0, equal_nan=True)
        return np.asarray(allowed & self._feasible(natural))

    def repaired(self, settings: Setting, *, rounded: bool = False) -> Setting:
        """Move each setting to an allowed one nearby, and drop those for which none is found.

        Discrete variables are rounded one at a time, and the others then make up for it in the constraints.
        If `rounded`, continuous ones are also cut to a few digits, wherever the constraints allow that.
        """
        free = ~np.isnan(self.low)
        natural = self._projected(self.natural(settings.clip(self.low, self.high)), free)
        for variable in (*self.levels, *self.integers):
            free[variable] = False
            natural[:, variable] = self._rounded(natural[:, variable], variable)
            natural = self._projected(natural, free)
        for variable in np.flatnonzero(free).tolist() if rounded else ():
            free[variable] = False
            shorter = natural.copy()
            shorter[:, variable] = self._rounded(natural[:, variable], variable)
            shorter = self._projected(shorter, free)
            natural = np.where(self._feasible(shorter)[:, None], shorter, natural)
        natural[:, list(self.log)] = np.log10(natural[:, list(self.log)])
        return natural[self.allows(natural)]

    @cached_property
    def _natural_bounds(self) -> Array:
        return self.natural(np.array([self.low, self.high]))

    def _rounded(self, values: Array, variable: int) -> Array:
        low, high = self._natural_bounds[:, variable]
        if variable in self.levels:
            levels = self.levels[variable]
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
            return np.where(np.isnan(values), np.nan, nearest)
        if variable in self.integers:
            return values.round()
        span = 10 * values if variable in self.log else (high - low) or 1.0
        step = 10 ** (np.ceil(np.log10(span)) - _DIGITS)
        inner = ((values / step).round() * step).clip(low, high)
        return np.where((values <= low) | (values >= high), values, inner)

    def _feasible(self, natural: Array) -> Flags:
        held = [each.shortfall(natural) == 0 for each in self.constraints]
        return np.asarray(np.all([np.ones(len(natural), bool), *held], axis=0))

    def _projected(self, natural: Array, free: Flags) -> Array:
        """Project on each constraint in turn, moving only the free variables that have room to move."""
        low, high = self._natural_bounds
        for _ in range(_PROJECTIONS):
            moved = False
            for constraint in self.constraints:
                own = constraint.variables[free[constraint.variables]]
                weights = constraint.weights[own]
                shortfall = constraint.shortfall(natural)[:, None]
                values = natural[:, own]
                room = np.where(shortfall * weights > 0, high[own] - values, values - low[own])
                direction = np.nan_to_num(weights * room * (high - low)[own])
                reach = (direction @ weights)[:, None]
                step = np.nan_to_num(shortfall) * direction / np.where(reach > 0, reach, np.inf)
                natural[:, own] = (values + step).clip(low[own], high[own])
                moved |= bool(step.any())
            if not moved:
                break
        return natural
