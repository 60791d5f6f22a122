"""Checks that share no code with the application."""

import highspy
import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp


def solved(path):
    """HiGHS's own status and objective for a file."""
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    highs.run()
    return highs.modelStatusToString(highs.getModelStatus()), highs.getObjectiveValue()


def can_hold(model, members):
    lower, upper = np.full(len(model.names), -np.inf), np.full(len(model.names), np.inf)
    integer = np.zeros(model.columns)
    for line, part in members:
        if part in ("row", "lower"):
            lower[line] = model.lower[line]
        if part in ("row", "upper"):
            upper[line] = model.upper[line]
        if part == "integer":
            integer[line - model.rows] = 1
    rows = [line for line, part in members if part == "row"]
    result = milp(
        np.zeros(model.columns),
        constraints=[LinearConstraint(model.matrix[rows], lower[rows], upper[rows])] if rows else [],
        bounds=Bounds(lower[model.rows :], upper[model.rows :]),
        integrality=integer,
    )
    return result.status == 0


def is_irreducible_conflict(model, members):
    smaller = ([other for other in members if other != member] for member in members)
    return not can_hold(model, members) and all(can_hold(model, rest) for rest in smaller)
