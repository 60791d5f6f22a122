"""This module solves the elastic relaxation, which minimises the total violation of rows and bounds."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from proctor.apps.lp.model.model import Edit, Flags, Floats, Model, Step
from proctor.apps.lp.model.rounding import outwards
from proctor.apps.lp.solvers.highs import Budget, Solver, changing, is_large

# Cheap enough that a line gives way before any other, and dear enough that it gives no more than it must.
_NEARLY_FREE = 1e-4


class Infeasibility(NamedTuple):
    """Infeasibility is measured by the total violation and by the number of violated rows and bounds."""

    total: float
    broken: int


class Elastic:
    """In the elastic relaxation, violating a limit costs 1 a unit, or its line's price. It can be edited and
    solved again.

    Some limits stay hard: protected ones, those of an integer column (or the search might not end) and, with
    `signs`, a column's lower bound of zero.
    """

    def __init__(
        self,
        model: Model,
        budget: Budget,
        protected: Flags,
        *,
        signs: bool = True,
        presolve: bool = False,
        prices: Floats | None = None,
    ) -> None:
        self.model = model
        rows = model.rows
        columns = model.columns
        lower = model.lower[rows:]
        upper = model.upper[rows:]
        soft = ~protected[rows:] & ~(model.integer & (np.ceil(lower) <= upper))
        below = np.flatnonzero(soft & np.isfinite(lower) & ~(signs & (lower == 0)))
        above = np.flatnonzero(soft & np.isfinite(upper))
        bounds = len(below) + len(above)
        # A soft bound becomes a row. Every row has one column that adds to it and one that takes away.
        self._lower_rows, self._upper_rows = np.full((2, columns), -1)
        self._lower_rows[below] = rows + np.arange(len(below))
        self._upper_rows[above] = rows + len(below) + np.arange(len(above))
        self._owners = np.concatenate([np.arange(rows), rows + below, rows + above])
        count = rows + bounds
        places = np.arange(rows + bounds)
        at_rows = np.concatenate([model.entry_rows(), places[rows:], places, places])
        at_columns = np.concatenate([model.matrix.indices, below, above, columns + np.arange(2 * count)])
        data = np.concatenate([model.matrix.data, np.ones(bounds + count), -np.ones(count)])
        ends = np.sort([model.lower[:rows], model.upper[:rows]], axis=0)
        give = np.tile(np.where(protected[self._owners], 0, np.inf), 2)
        costs = np.ones(2 * count) if prices is None else np.tile(prices[self._owners], 2)
        # fmt: off
        elastic = Model(
            names=(),
            lower=np.concatenate([ends[0], lower[below], np.full(len(above), -np.inf),
                                  np.where(self._lower_rows < 0, lower, -np.inf), np.zeros(2 * count)]),
            upper=np.concatenate([ends[1], np.full(len(below), np.inf), upper[above],
                                  np.where(self._upper_rows < 0, upper, np.inf), give]),
            matrix=csr_array((data, (at_rows, at_columns)), (count, columns + 2 * count)),
            cost=np.concatenate([np.zeros(columns), costs]),
            integer=np.concatenate([model.integer, np.zeros(2 * count, bool)]),
        )
        # fmt: on
        self._solver = Solver(elastic, budget, objective=True, presolve=presolve or bool(model.integer.any()))

    def violations(self) -> Floats | None:
        """Return how far each line is above (+) or below (−) its limits, or None if no point is found."""
        if self._solver.run() not in ("optimal", "feasible"):
            return None
        model = self.model
        point = self._solver.point()[: self.model.columns]
        point = np.where(model.integer, point.round(), point)
        reached = np.concatenate([model.matrix @ point, point])
        gaps: Floats = np.maximum(reached - model.upper, 0) - np.maximum(model.lower - reached, 0)
        # Keep what is real beside the largest gap, even if all are as small as the solver's tolerance.
        return np.where(np.abs(gaps) > min(1e-7, 1e-3 * np.abs(gaps).max()), gaps, 0.0)

    def trial(self, step: Step) -> Infeasibility | None:
        """Return the infeasibility that would remain after these edits."""
        with changing(self.model, step, self._limit, self._solver.highs.changeCoeff):
            return None if (gaps := self._gaps()) is None else _infeasibility(gaps)

    def relax_line(self, line: int) -> tuple[Infeasibility, float] | None:
        """Return the infeasibility that would remain if a line were relaxed, and how far it would move."""
        own = np.flatnonzero(self._owners == line)
        slacks = (self.model.columns + np.concatenate([own, len(self._owners) + own])).astype(np.int32)
        self._solver.highs.changeColsCost(len(slacks), slacks, np.full(len(slacks), _NEARLY_FREE))
        gaps = self._gaps()
        self._solver.highs.changeColsCost(len(slacks), slacks, np.ones(len(slacks)))
        if gaps is None:
            return None
        moved = float(gaps[own].sum())
        gaps[own] = 0.0
        return _infeasibility(gaps), moved

    def _gaps(self) -> Floats | None:
        if self._solver.run() != "optimal":
            return None
        added, taken = self._solver.point()[self.model.columns :].reshape(2, -1)
        gaps: Floats = taken - added
        return gaps

    def _limit(self, line: int, lower: float, upper: float) -> None:
        highs = self._solver.highs
        column = line - self.model.rows
        if column < 0:
            highs.changeRowBounds(line, lower, upper)
            return
        below = self._lower_rows[column]
        above = self._upper_rows[column]
        if below >= 0:
            highs.changeRowBounds(below, lower, np.inf)
        if above >= 0:
            highs.changeRowBounds(above, -np.inf, upper)
        highs.changeColBounds(column, -np.inf if below >= 0 else lower, np.inf if above >= 0 else upper)


def _infeasibility(gaps: Floats) -> Infeasibility:
    sizes = np.abs(gaps)
    broken = sizes[sizes > 1e-7]
    return Infeasibility(float(broken.sum()), len(broken))


def loosening(model: Model, line: int, gap: float) -> Edit:
    """Return the edit that moves a line's limit by its violation."""
    if model.lower[line] == model.upper[line]:
        return Edit("both", line, float(f"{model.lower[line] + gap:.13g}"))
    if gap > 0:
        return Edit("upper", line, outwards(model.upper[line] + gap, up=True, step=gap))
    return Edit("lower", line, outwards(model.lower[line] + gap, up=False, step=gap))


def smallest_relaxation(model: Model, budget: Budget, protected: Flags) -> Step | None:
    """Return the edits that make the model feasible by the least total change to its limits.

    A column goes below a bound of zero only if nothing else works.
    """
    for signs in (True, False):
        elastic = Elastic(model, budget, protected, signs=signs, presolve=is_large(model))
        if (gaps := elastic.violations()) is not None:
            return tuple(loosening(model, int(line), gaps[line]) for line in np.flatnonzero(gaps))
    return None
