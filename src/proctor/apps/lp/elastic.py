"""The elastic relaxation: the point that breaks the rows and bounds by the least in total."""

import numpy as np
from scipy.sparse import csr_array

from proctor.apps.lp.model import Edit, Floats, Model
from proctor.apps.lp.rounding import outwards
from proctor.apps.lp.solver import Budget, Solver


def violations(model: Model, budget: Budget) -> Floats | None:
    """How far each line is above (+) or below (−) its limits there, or None if the budget ends first.

    An integer column keeps its bounds if they admit an integer: without them the search need not end.
    """
    rows, columns = model.rows, model.columns
    lower, upper = np.minimum(model.lower, model.upper), np.maximum(model.lower, model.upper)
    hard = model.integer & (np.ceil(model.lower[rows:]) <= model.upper[rows:])
    soft = np.flatnonzero(
        (np.isfinite(lower) | np.isfinite(upper)) & np.concatenate([np.ones(rows, bool), ~hard])
    )
    # Each limited line becomes a row, with two columns that give in either direction at a cost of 1.
    slacks, places = 2 * len(soft), np.arange(len(soft))
    place_of = np.full(rows + columns, -1)
    place_of[soft] = places
    at_rows = np.concatenate([place_of[model.entry_rows()], place_of[rows:], places, places])
    at_columns = np.concatenate([model.matrix.indices, np.arange(columns + slacks)])
    data = np.concatenate([model.matrix.data, np.ones(columns + len(soft)), -np.ones(len(soft))])
    kept = at_rows >= 0
    elastic = Model(
        names=(),
        lower=np.concatenate([lower[soft], np.where(hard, lower[rows:], -np.inf), np.zeros(slacks)]),
        upper=np.concatenate([upper[soft], np.where(hard, upper[rows:], np.inf), np.full(slacks, np.inf)]),
        matrix=csr_array((data[kept], (at_rows[kept], at_columns[kept])), (len(soft), columns + slacks)),
        cost=np.concatenate([np.zeros(columns), np.ones(slacks)]),
        integer=np.concatenate([model.integer, np.zeros(slacks, bool)]),
    )
    solver = Solver(elastic, budget, objective=True, presolve=bool(model.integer.any()))
    if solver.run() not in ("optimal", "feasible"):
        return None
    point = solver.point()[:columns]
    point = np.where(model.integer, point.round(), point)
    reached = np.concatenate([model.matrix @ point, point])
    gaps: Floats = np.maximum(reached - model.upper, 0) - np.maximum(model.lower - reached, 0)
    # Keep what is real beside the largest gap, even if all are as small as the solver's tolerance.
    return np.where(np.abs(gaps) > min(1e-7, 1e-3 * np.abs(gaps).max()), gaps, 0.0)


def loosening(model: Model, line: int, gap: float) -> Edit:
    """The edit that moves a line's limit by its violation."""
    if model.lower[line] == model.upper[line]:
        return Edit("both", line, float(f"{model.lower[line] + gap:.13g}"))
    if gap > 0:
        return Edit("upper", line, outwards(model.upper[line] + gap, up=True, step=gap))
    return Edit("lower", line, outwards(model.lower[line] + gap, up=False, step=gap))


def smallest_relaxation(model: Model, budget: Budget) -> list[Edit] | None:
    """Edits that make the model feasible by the least total change to right-hand sides and bounds."""
    gaps = violations(model, budget)
    return (
        None if gaps is None else [loosening(model, int(line), gaps[line]) for line in np.flatnonzero(gaps)]
    )
