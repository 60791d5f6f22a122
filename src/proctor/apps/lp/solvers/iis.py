"""This module finds an irreducible infeasible subsystem (IIS): infeasible, but not without any one member."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from proctor.apps.lp.model.model import Flags, Floats, Model
from proctor.apps.lp.solvers.deletion_filter import deletion_filter
from proctor.apps.lp.solvers.highs import Budget, Solver

_NEGLIGIBLE = 1e-11


class Member(NamedTuple):
    """A member of an IIS is a whole row, one bound of a column, or the integrality of a column."""

    line: int
    part: Literal["row", "lower", "upper", "integer"]


@dataclass(frozen=True)
class IIS:
    """In an IIS, `irreducible` is False if the solver could not decide whether every member is needed."""

    members: tuple[Member, ...]
    irreducible: bool
    multipliers: Floats | None = None
    """The rows sum to a contradiction with these weights. An IIS that needs integrality has none."""

    @cached_property
    def lines(self) -> list[int]:
        return sorted({member.line for member in self.members})

    @property
    def is_integer(self) -> bool:
        return any(member.part == "integer" for member in self.members)


def find_iis(model: Model, budget: Budget, relaxed: Solver | None = None) -> IIS:
    """Find an IIS of an infeasible model. `relaxed` is a solver that found its LP relaxation infeasible.

    The simplex method's Farkas ray combines one constraint with others that are linearly independent, so its
    support is irreducible already (Gleeson and Ryan, 1990). Where rounding leaves that in doubt, or
    integrality is involved, a deletion filter tests each member.
    """
    if crossed := crossed_limits(model):
        return crossed
    if relaxed is None:
        relaxed = Solver(model.relaxation(), budget)
        if relaxed.run() != "infeasible":
            return _filtered(model, all_members(model), budget)
    if (ray := relaxed.ray()) is not None:
        if decisive := decisive_iis(model, ray):
            return decisive
        narrowed = _Subsystem(relaxed.model, supported(model, ray), budget)
        if narrowed.solver.run() == "infeasible":
            return narrowed.filter(block=1)
    iis = _filtered(relaxed.model, all_members(relaxed.model), budget)
    if not iis.irreducible:
        again = _Subsystem(relaxed.model, list(iis.members), budget)
        return again.filter(block=1) if again.solver.run() == "infeasible" else iis
    return iis


def decisive_iis(model: Model, ray: Floats) -> IIS | None:
    """Return the support of a basic Farkas ray, unless rounding leaves it in doubt."""
    return IIS(tuple(sorted(supported(model, ray))), True, ray) if _is_decisive(model, ray) else None


def crossed_limits(model: Model) -> IIS | None:
    if not (crossed := np.flatnonzero(model.lower > model.upper)).size:
        return None
    line = int(crossed[0])
    bounds = Member(line, "lower"), Member(line, "upper")
    return IIS((Member(line, "row"),) if line < model.rows else bounds, irreducible=True)


def with_proof(model: Model, members: list[Member], budget: Budget, *, irreducible: bool) -> IIS:
    """Return an IIS of members that were found elsewhere, with the multipliers that prove it."""
    is_integer = any(member.part == "integer" for member in members)
    multipliers = None if is_integer else _Subsystem(model.relaxation(), members, budget).multipliers()
    return IIS(tuple(sorted(members)), irreducible, multipliers)


def supported(model: Model, ray: Floats) -> list[Member]:
    """Return the rows and bounds that a Farkas proof uses."""
    rows = np.flatnonzero(np.abs(ray) > _NEGLIGIBLE)
    combined = model.combined(ray)
    upper = (combined > _NEGLIGIBLE) & np.isfinite(model.upper[model.rows :])
    lower = (combined < -_NEGLIGIBLE) & np.isfinite(model.lower[model.rows :])
    return [Member(int(row), "row") for row in rows] + _bounds(model, lower, upper)


def largest_terms(model: Model, weights: Floats, lines: Any) -> Floats:
    """Return the maximum of each weight times its line's value, within the line's limits."""
    limits = np.where(weights > 0, model.upper[lines], model.lower[lines])
    terms: Floats = weights * np.where(np.abs(weights) > _NEGLIGIBLE, limits, 0.0)
    return terms


def proof_terms(model: Model, ray: Floats) -> Floats:
    """Return each line's term in a Farkas proof. For a feasible model they sum to zero or more."""
    return largest_terms(model, np.concatenate([-ray, model.combined(ray)]), slice(None))


def _is_decisive(model: Model, ray: Floats) -> bool:
    """Tell whether each weight is clearly zero or not, and the contradiction is far above rounding."""
    weights = np.abs(np.concatenate([ray, model.combined(ray)]))
    terms = proof_terms(model, ray)
    doubtful = (weights > _NEGLIGIBLE) & (weights < 1e-6)
    return not doubtful.any() and bool(terms.sum() < -1e-6 * weights.sum() - 1e-9 * np.abs(terms).sum())


def release(solver: Solver, member: Member) -> None:
    """Take one member out of an otherwise unchanged model."""
    line = member.line
    model = solver.model
    lower = model.lower[line] if member.part == "upper" else -np.inf
    solver.limit(line, lower, model.upper[line] if member.part == "lower" else np.inf)


def _bounds(model: Model, lower: Flags, upper: Flags) -> list[Member]:
    return [Member(model.rows + int(column), "lower") for column in np.flatnonzero(lower)] + [
        Member(model.rows + int(column), "upper") for column in np.flatnonzero(upper)
    ]


def all_members(model: Model) -> list[Member]:
    """List all that could be in an IIS. Rows come first, since deleting them speeds up later solves."""
    below = np.isfinite(model.lower)
    above = np.isfinite(model.upper)
    rows = [Member(int(row), "row") for row in np.flatnonzero((below | above)[: model.rows])]
    integers = [Member(model.rows + int(column), "integer") for column in np.flatnonzero(model.integer)]
    return rows + integers + _bounds(model, below[model.rows :], above[model.rows :])


def _filtered(model: Model, members: list[Member], budget: Budget) -> IIS:
    return _Subsystem(model, members, budget).filter(block=max(1, len(members) // 8))


class _Subsystem:
    """A subsystem is the part of a model that some members touch. Each can be switched on and off."""

    def __init__(self, model: Model, members: list[Member], budget: Budget) -> None:
        self.whole = model
        self.budget = budget
        self.rows = np.array([member.line for member in members if member.part == "row"], np.int64)
        bounded = [member.line - model.rows for member in members if member.part != "row"]
        columns = np.union1d(model.matrix[self.rows].indices, bounded).astype(np.int64)
        # HiGHS calls a model without columns empty, whatever its rows ask.
        columns = columns if columns.size else np.zeros(1, np.int64)
        self.lines = np.concatenate([self.rows, model.rows + columns]).tolist()
        local = {line: index for index, line in enumerate(self.lines)}
        self.members = [Member(local[line], part) for line, part in members]
        self.on = set(self.members)
        part = model.select(self.rows, columns)
        self.solver = Solver(part, budget, presolve=bool(part.integer.any()))
        for line in range(part.rows, len(self.lines)):
            self._apply(line)

    def filter(self, block: int) -> IIS:
        """Reduce the members to an IIS with the deletion filter."""
        left = deletion_filter(self.members, self._delete, self.budget, block, grow=block > 1)
        certain = not (left.undecided or left.untried)
        members = sorted(Member(self.lines[line], part) for line, part in self.on)
        if (multipliers := self.multipliers()) is not None:
            # On a badly scaled model the solver's verdicts can disagree with its own proof.
            certain = certain and all(multipliers[line] for line, part in members if part == "row")
        return IIS(tuple(members), certain, multipliers)

    def multipliers(self) -> Floats | None:
        if self.solver.is_integer or self.solver.run() != "infeasible" or (ray := self.solver.ray()) is None:
            return None
        multipliers = np.zeros(self.whole.rows)
        multipliers[self.rows] = ray
        return multipliers

    def _delete(self, block: list[Member], rest: object) -> bool | None:
        """Switch these members off, and leave them off if the others are still infeasible."""
        self._switch(block, on=False)
        if (status := self.solver.run()) != "infeasible":
            self._switch(block, on=True)
        return None if status == "unknown" else status == "infeasible"

    def _switch(self, members: list[Member], *, on: bool) -> None:
        if on:
            self.on.update(members)
        else:
            self.on.difference_update(members)
        for line in {member.line for member in members}:
            self._apply(line)

    def _apply(self, line: int) -> None:
        model = self.solver.model
        whole = (line, "row") in self.on
        lower = model.lower[line] if whole or (line, "lower") in self.on else -np.inf
        upper = model.upper[line] if whole or (line, "upper") in self.on else np.inf
        self.solver.limit(line, lower, upper)
        if line >= model.rows and model.integer[line - model.rows]:
            self.solver.set_integer(line, (line, "integer") in self.on)
