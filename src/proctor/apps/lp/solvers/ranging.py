"""Checking slack: how far each member of a conflict would have to move, and what that would leave broken."""

from collections.abc import Mapping, Sequence

import numpy as np

from proctor.apps.lp.model.model import Edit, Flags, Model, Step
from proctor.apps.lp.solvers.elastic import Elastic, Outcome
from proctor.apps.lp.solvers.highs import Budget, Solver
from proctor.apps.lp.solvers.iis import Conflict, Member, release, supported

CLEARED = Outcome(0.0, 0)
_MAX_PROBES = 24


class Slack:
    """A single fault is in every conflict, so it is among the members that clear the whole model alone.

    One of several faults need not be. So other members, the oddest first, give way in the elastic
    relaxation. Where that tells nothing, every line outside the conflict is set aside.
    """

    def __init__(
        self,
        model: Model,
        conflict: Conflict,
        tried: Sequence[Member],
        protected: Flags,
        oddest: Mapping[int, float],
        budget: Budget,
    ) -> None:
        self.is_integer = conflict.is_integer
        model = model if self.is_integer else model.relaxation()
        self._elastic = Elastic(model, budget.share(0.25) if self.is_integer else budget, protected)
        gaps = self._elastic.violations()
        self.violations = np.zeros(len(model.names)) if gaps is None else gaps
        """Each line's violation in the elastic relaxation."""
        sizes = np.abs(self.violations)
        self.before = Outcome(float(sizes.sum()) or 1.0, int(np.count_nonzero(sizes)) or 1)
        members = [member for member in tried if not protected[member.line]]
        self._solver = Solver(model, budget, presolve=self.is_integer)
        self.reach = _reaches(self._solver, members)
        """For each member that can clear the model alone, the range of its line without it."""
        self.left = {member.line: CLEARED for member in self.reach}
        """For each line that was tried, what is still broken once it has given way."""
        self.gaps: dict[Member, float] = {}
        """For the other members that were tried, how far they gave way."""
        if gaps is not None and not self.is_integer:
            self._probe(model, sorted(members, key=lambda member: -oddest.get(member.line, 0.0)))
        self._by_conflict = not self.reach and not any(self.gaps.values())
        if self._by_conflict:
            outside = np.setdiff1d(np.arange(len(model.names)), conflict.lines).tolist()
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
        """The nearest limit with which each of all those lines does what it can."""

    def trial(self, step: Step) -> Outcome:
        """What these edits would leave broken."""
        if self.is_integer or self._by_conflict:
            return CLEARED if self._solver.admits(step) else self.before
        return self._elastic.trial(step) or self.before

    def _probe(self, model: Model, members: list[Member]) -> None:
        """A column's lower bound of zero is in most conflicts, and is seldom one of several faults."""
        members = [
            member
            for member in members
            if member.line not in self.left and (member.part != "lower" or model.lower[member.line])
        ]
        for member in members[:_MAX_PROBES]:
            if found := self._elastic.relief(member.line):
                self.left[member.line], gap = found
                self.gaps[member] = gap if abs(gap) > 1e-7 else 0.0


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


def _reaches(solver: Solver, members: list[Member]) -> dict[Member, tuple[float, float]]:
    reach = {}
    hopeful = set(members)
    for member in members:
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
