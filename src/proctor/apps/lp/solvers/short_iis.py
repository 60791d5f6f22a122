"""This module looks for an IIS with few rows, since a model has many and people read the short ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from proctor.apps.lp.model.model import Floats, Model
from proctor.apps.lp.solvers.highs import Budget, Solver, is_large
from proctor.apps.lp.solvers.iis import IIS, decisive_iis

_SHORT_ENOUGH = 3
_MOST_DETOURS = 24


def shortened(model: Model, iis: IIS, budget: Budget) -> IIS:
    """Return this IIS or a shorter one. The shortest is hard to find, so two heuristics are tried."""
    if iis.multipliers is None or _rows_in(iis) <= _SHORT_ENOUGH:
        return iis
    relaxed = model.relaxation()
    for rays in (
        _detours(relaxed, iis.multipliers, budget),
        () if is_large(model) else _sparse_rays(relaxed, budget),
    ):
        for ray in rays:
            if (other := decisive_iis(model, ray)) and _rows_in(other) < _rows_in(iis):
                iis = other
            if _rows_in(iis) <= _SHORT_ENOUGH:
                return iis
    return iis


def _rows_in(iis: IIS) -> int:
    return sum(member.part == "row" for member in iis.members)


def _detours(model: Model, first: Floats, budget: Budget) -> Iterator[Floats]:
    """Yield Farkas rays that each avoid one more row of the last ray."""
    solver = Solver(model, budget)
    ray: Floats | None = first
    for _ in range(_MOST_DETOURS):
        assert ray is not None
        rows = np.flatnonzero(np.abs(ray) > 1e-9)
        solver.limit(row := int(rows[len(rows) // 2]), -np.inf, np.inf)
        if solver.run() == "infeasible" and (found := solver.ray()) is not None:
            yield (ray := found)
        else:
            solver.restore(row)
            ray = ray * (np.arange(model.rows) != row)
        if not budget.seconds or not (np.abs(ray) > 1e-9).any():
            return


def _sparse_rays(model: Model, budget: Budget) -> Iterator[Floats]:
    """Yield vertices of the alternative polyhedron, which are IISs, by reweighted L1 minimisation."""
    below = np.flatnonzero(np.isfinite(model.lower))
    above = np.flatnonzero(np.isfinite(model.upper))
    lines = np.append(below, above)
    signs = np.repeat([1.0, -1.0], [len(below), len(above)])
    terms = sparse.vstack([model.matrix, sparse.eye_array(model.columns)], format="csr")[lines]
    limits = np.append(model.lower[below], -model.upper[above])
    sizes = np.maximum(abs(terms).max(axis=1).toarray().ravel(), 1e-9) * np.where(lines < model.rows, 1, 1e-4)
    wanted = np.append(np.zeros(model.columns), 1.0)
    alternative = Model(
        names=(),
        lower=np.append(wanted, np.zeros(len(lines))),
        upper=np.append(wanted, np.full(len(lines), np.inf)),
        matrix=sparse.vstack([(terms * signs[:, None]).T, sparse.csr_array(limits[None])], format="csr"),
        cost=sizes,
        integer=np.zeros(len(lines), bool),
    )
    for _ in range(3):
        solver = Solver(alternative, budget, objective=True)
        if solver.attempt() != "optimal":
            return
        weights = solver.point()
        ray = np.bincount(lines, signs * weights, len(model.lower))[: model.rows]
        yield ray / (np.abs(ray).max() or 1.0)
        used = weights * sizes
        alternative = replace(alternative, cost=sizes / (used / used.max() + 0.1))
