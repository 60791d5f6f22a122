"""Checking slack: how far each member of a conflict would have to move to clear it alone."""

from dataclasses import dataclass

import numpy as np

from proctor.apps.lp.conflict import Conflict, Member, release, supported
from proctor.apps.lp.elastic import violations
from proctor.apps.lp.model import Edit, Floats, Model
from proctor.apps.lp.solver import Budget, Solver


@dataclass(frozen=True)
class Slack:
    reach: dict[Member, tuple[float, float]]
    """For each member that can clear the conflict alone, the range of its line without it."""
    violations: Floats
    """Each line's violation in the elastic relaxation."""
    solver: Solver
    """Holds the model in which that was measured."""


def check_slack(model: Model, conflict: Conflict, budget: Budget) -> Slack:
    """A single fault is in every conflict, so it is among the members that clear the whole model.

    Where none does, the model has other conflicts too. Those are set aside: first the rows outside this
    conflict that the elastic relaxation breaks, and then every row outside it.
    """
    model = model if conflict.is_integer else model.relaxation()
    gaps = violations(model, budget.share(0.25))
    gaps = np.zeros(len(model.names)) if gaps is None else gaps
    outside = np.setdiff1d(np.arange(len(model.names)), conflict.lines)
    for aside in (outside[:0], outside[gaps[outside] != 0], outside):
        context = model.edited(Edit("drop", int(line)) for line in aside)
        solver = Solver(context, budget, presolve=conflict.is_integer)
        if reach := _reaches(solver, conflict):
            break
    return Slack(reach, gaps, solver)


def extent(solver: Solver, member: Member) -> tuple[float, float] | None:
    """The least and the most that a line can be without this member, or None if that is infeasible too."""
    release(solver, member)
    ends = []
    for direction in (1.0, -1.0):
        solver.aim(member.line, direction)
        status = solver.run()
        if status == "infeasible" or (status == "unknown" and not solver.is_integer):
            return None
        ends.append(direction * (solver.objective if status in ("optimal", "feasible") else -np.inf))
    return ends[0], ends[1]


def is_redundant(lower: float, upper: float, least: float, most: float) -> bool:
    """Whether limits cut off nothing of the reach that the rest of the model allows."""
    cuts_below = lower > -np.inf and lower - least > 1e-7 * (1 + abs(lower))
    cuts_above = upper < np.inf and most - upper > 1e-7 * (1 + abs(upper))
    return not (cuts_below or cuts_above)


def _reaches(solver: Solver, conflict: Conflict) -> dict[Member, tuple[float, float]]:
    reach = {}
    hopeful = set(conflict.members)
    for member in conflict.members:
        if member not in hopeful or not solver.budget.seconds:
            continue
        if member.part == "integer":
            solver.set_integer(member.line, False)
            if solver.run() == "optimal":
                reach[member] = (solver.model.lower[member.line], solver.model.upper[member.line])
            solver.set_integer(member.line, True)
            continue
        if (ends := extent(solver, member)) is not None:
            reach[member] = ends
        elif (ray := solver.ray()) is not None:
            # What this other conflict does without cannot clear the model either.
            hopeful.intersection_update(supported(solver.model, ray))
        solver.restore(member.line)
        solver.aim(member.line, 0.0)
    return reach
