"""This module measures how far each member of an IIS must move, and what infeasibility would remain."""

from collections.abc import Mapping, Sequence

import numpy as np

from proctor.apps.lp.model.model import Edit, Flags, Model, Step
from proctor.apps.lp.solvers.elastic import Elastic, Infeasibility
from proctor.apps.lp.solvers.highs import Budget, Solver
from proctor.apps.lp.solvers.iis import IIS, Member, release, supported

CLEARED = Infeasibility(0.0, 0)
_MAX_PROBES = 24


class SlackAnalysis:
    """This analysis finds the members of an IIS whose relaxation would help, and by how much.

    A single fault is in every IIS, so removing it alone makes the model feasible. One of several faults need
    not do that, so other members are tried in the elastic relaxation, by falling outlier score. If that shows
    nothing, the lines outside the IIS are ignored.
    """

    def __init__(
        self,
        model: Model,
        iis: IIS,
        tried: Sequence[Member],
        protected: Flags,
        outlier_scores: Mapping[int, float],
        budget: Budget,
    ) -> None:
        self.is_integer = iis.is_integer
        model = model if self.is_integer else model.relaxation()
        self._elastic = Elastic(model, budget.share(0.25) if self.is_integer else budget, protected)
        gaps = self._elastic.violations()
        self.violations = np.zeros(len(model.names)) if gaps is None else gaps
        """This is each line's violation in the elastic relaxation."""
        sizes = np.abs(self.violations)
        self.before = Infeasibility(float(sizes.sum()) or 1.0, int(np.count_nonzero(sizes)) or 1)
        members = [member for member in tried if not protected[member.line]]
        self._solver = Solver(model, budget, presolve=self.is_integer)
        self.reach = _reaches(self._solver, members)
        """Each member whose removal makes the model feasible maps to its line's range without it."""
        self.left = {member.line: CLEARED for member in self.reach}
        """Each line that was tried maps to the infeasibility that remains once it is relaxed."""
        self.gaps: dict[Member, float] = {}
        """Each of the other members that were tried maps to how far it moved."""
        if gaps is not None and not self.is_integer:
            self._probe(model, sorted(members, key=lambda member: -outlier_scores.get(member.line, 0.0)))
        self._within_iis = not self.reach and not any(self.gaps.values())
        if self._within_iis:
            outside = np.setdiff1d(np.arange(len(model.names)), iis.lines).tolist()
            alone = model.edited(Edit("drop", line) for line in outside)
            self._solver = Solver(alone, budget, presolve=self.is_integer)
            self.gaps = {}
            self.reach = _reaches(self._solver, members)
            self.left = {member.line: CLEARED for member in self.reach}
        self.needs = {
            line: (model.upper if gap > 0 else model.lower)[line] + gap
            for (line, _), gap in self.gaps.items()
            if gap
        } | {
            line: most if most < model.lower[line] else least
            for (line, _), (least, most) in self.reach.items()
        }
        """Each of those lines maps to the nearest limit at which it helps as much as it can."""

    def trial(self, step: Step) -> Infeasibility:
        """Return the infeasibility that would remain after these edits."""
        if self.is_integer or self._within_iis:
            return CLEARED if self._solver.admits(step) else self.before
        return self._elastic.trial(step) or self.before

    def _probe(self, model: Model, members: list[Member]) -> None:
        """Relax members one at a time, except lower bounds of zero, which are common and seldom wrong."""
        members = [
            member
            for member in members
            if member.line not in self.left and (member.part != "lower" or model.lower[member.line])
        ]
        for member in members[:_MAX_PROBES]:
            if found := self._elastic.relax_line(member.line):
                self.left[member.line], gap = found
                self.gaps[member] = gap if abs(gap) > 1e-7 else 0.0


def extent(solver: Solver, member: Member) -> tuple[float, float] | None:
    """Return a line's minimum and maximum without this member, or None if the rest is infeasible too."""
    release(solver, member)
    ends = []
    for direction in (1.0, -1.0):
        solver.set_objective(member.line, direction)
        status = solver.run()
        if status == "infeasible" or (status == "unknown" and not solver.is_integer):
            return None
        ends.append(direction * (solver.objective if status in ("optimal", "feasible") else -np.inf))
    return ends[0], ends[1]


def is_redundant(lower: float, upper: float, least: float, most: float) -> bool:
    """Tell whether limits cut off none of the range that the rest of the model allows."""
    cuts_below = lower > -np.inf and lower - least > 1e-7 * (1 + abs(lower))
    cuts_above = upper < np.inf and most - upper > 1e-7 * (1 + abs(upper))
    return not (cuts_below or cuts_above)


def _reaches(solver: Solver, members: list[Member]) -> dict[Member, tuple[float, float]]:
    reach = {}
    viable = set(members)
    for member in members:
        if member not in viable or not solver.budget.seconds:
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
            # Removing a member that is not in this other IIS cannot make the model feasible either.
            viable.intersection_update(supported(solver.model, ray))
        solver.restore(member.line)
        solver.set_objective(member.line, 0.0)
    return reach
