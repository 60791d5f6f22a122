"""This module adds the side constraints that people add later, such as a budget or a quota."""

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import Floats, Model
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.problems.model_builder import random_data, rounded
from proctor.apps.lp.solvers.highs import Budget, Solver

_NAMES = ("budget", "policy", "target", "reserve", "contract", "share", "permit", "buffer", "rule", "range")


def with_extras(model: Model, rng: Generator) -> tuple[Model, list[range]]:
    """Add a few families of rows that the optimum satisfies, and return where each family is."""
    solver = Solver(model.relaxation(), Budget(), objective=True)
    if solver.run() != "optimal":
        return model, []
    point = solver.point()
    original = model
    added = []
    for name in rng.permutation(_NAMES)[: rng.integers(1, 4)]:
        terms = _terms(original, rng)
        activity = terms @ point
        size = np.abs(terms) @ np.abs(point)
        at_most = rng.random() < 0.55
        is_steady = rng.random() < 0.7
        margin = (size.mean() or 1.0) * pick(rng, [0.1, 0.3, 0.6])
        if is_steady:
            activity = np.full(len(terms), activity.max() if at_most else activity.min())
        limits = rounded(
            activity + margin if at_most else activity - np.minimum(margin, np.abs(activity) / 2), 2
        )
        open_end = np.full(len(terms), np.inf)
        names = [f"{name}({index + 1})" for index in range(len(terms))] if len(terms) > 1 else [str(name)]
        added.append(range(model.rows, model.rows + len(terms)))
        model = model.with_rows(
            names, csr_array(terms), *((-open_end, limits) if at_most else (limits, open_end))
        )
    return model, added


def _terms(model: Model, rng: Generator) -> Floats:
    """Draw the coefficients of a family of rows, [rows, columns]. Every row has at least one term."""
    families = families_of(model)
    line = model.rows + int(rng.integers(model.columns))
    lines = families.members(line)
    columns = lines - model.rows
    shape = pick(rng, ["sum", "part", "copy", "each", "ramp"], [3, 2, 1.5, 3, 1])
    if shape == "copy":
        rows = families.members(int(rng.integers(model.rows)))
        terms: Floats = model.matrix[rows if rng.random() < 0.4 else rows[:1]].toarray()
        if terms.any(axis=1).all():
            return terms
    weights = np.zeros(model.columns)
    weights[columns] = 1 if rng.random() < 0.6 else random_data(rng, 10 ** rng.uniform(-1, 2), len(columns))
    position = int(rng.integers(max(1, len(families.names[line].indices))))
    indices = np.full(model.columns, "", object)
    indices[columns] = [(*families.names[other].indices, "")[position] for other in lines]
    terms = np.array([weights * (indices == index) for index in dict.fromkeys(indices[columns])])
    if shape == "ramp" and len(terms) > 1:
        return np.diff(terms, axis=0)
    if shape == "each":
        return terms
    return terms[rng.integers(len(terms))][None] if shape == "part" else weights[None]
