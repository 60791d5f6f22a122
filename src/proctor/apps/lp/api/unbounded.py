"""This module finds the ray of an unbounded model, and guesses which bound or row is missing."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

from proctor.apps.lp.model.index_ranges import grouped
from proctor.apps.lp.model.model import Floats, Model
from proctor.apps.lp.solvers.highs import Budget, Solver
from proctor.apps.lp.structure.indexing import Indexing

_LISTED = 6


def explain_ray(model: Model, budget: Budget) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the ray as a record with its `columns` and what is probably `missing`, and as lines of text."""
    if (ray := _sparsest_ray(model, budget)) is None:
        return None, []
    lines = (model.rows + np.flatnonzero(ray)).tolist()
    rates = dict(zip(lines, ray[ray != 0].tolist(), strict=True))
    indexing = Indexing(model)
    guesses = [guess for line in lines[:200] for guess in _unlike_its_family(indexing, line, rates[line])]
    if not guesses:
        line = min(
            lines, key=lambda line: rates[line] * model.cost[line - model.rows] * (-1) ** model.maximise
        )
        side = "an upper" if rates[line] > 0 else "a lower"
        family = indexing.families[indexing.family_of[line]].name
        guesses = [f"{family} probably lacks {side} bound or a row, or has the wrong sign in the objective."]
    groups = grouped(model, lines, lambda line: rates[line] > 0)
    text = ["These variables can run away together, and the objective improves for ever:"]
    text += [f"  {'rises' if rates[group.lines[0]] > 0 else 'falls'}  {group}" for group in groups[:_LISTED]]
    text += [f"  ... and {len(groups) - _LISTED} more"] * (len(groups) > _LISTED)
    columns = [{"name": model.names[line], "rate": float(f"{rate:.9g}")} for line, rate in rates.items()]
    return {"columns": columns, "missing": guesses[:3]}, [*text, "", *guesses[:3]]


def _sparsest_ray(model: Model, budget: Budget) -> Floats | None:
    """Minimise the L1 norm of a direction that keeps every limit and improves the objective by one."""
    rows = model.rows
    gain = model.cost if model.maximise else -model.cost
    matrix = sparse.vstack([model.matrix, sparse.csr_array(gain[None])])
    lower, upper = (np.where(np.isfinite(limits), 0.0, limits) for limits in (model.lower, model.upper))
    directions = Model(
        names=(),
        lower=np.concatenate([lower[:rows], [1.0], np.zeros(2 * model.columns)]),
        upper=np.concatenate([upper[:rows], [np.inf], upper[rows:], -lower[rows:]]),
        matrix=sparse.hstack([matrix, -matrix], format="csr"),
        cost=np.ones(2 * model.columns),
        integer=np.zeros(2 * model.columns, bool),
    )
    solver = Solver(directions, budget, objective=True, presolve=True)
    if solver.run() != "optimal":
        return None
    rising, falling = solver.point().reshape(2, -1)
    ray = (rising - falling) / np.abs(rising - falling).max()
    return np.where(np.abs(ray) > 1e-9, ray, 0.0)


def _unlike_its_family(indexing: Indexing, line: int, rate: float) -> list[str]:
    """Say which bound, or which family of rows, holds back most of a column's family but not the column."""
    model = indexing.model
    family = indexing.families[indexing.family_of[line]]
    others = family.lines[family.lines != line][:500]
    side, limits = ("upper", model.upper) if rate > 0 else ("lower", model.lower)
    name = model.names[line]
    if 2 * np.isfinite(limits[others]).sum() >= len(others) > 0:
        return [f"{name} has no {side} bound, and the rest of {family.name} do."]
    rows = model.entry_rows()
    lines = model.rows + model.matrix.indices
    holds = np.isfinite(np.where(model.matrix.data * rate > 0, model.upper[rows], model.lower[rows]))
    pairs = (
        np.unique([lines, indexing.family_of[rows]], axis=1)
        if holds.all()
        else np.unique([lines[holds], indexing.family_of[rows[holds]]], axis=1)
    )
    counts = Counter(pairs[1, np.isin(pairs[0], others)].tolist())
    own = set(pairs[1, pairs[0] == line].tolist())
    return [
        f"{name} is in no row of {indexing.families[number].name}, and the rest of {family.name} are. "
        "A row or a term is probably missing."
        for number, count in counts.items()
        if number not in own and 2 * count >= len(others)
    ]
