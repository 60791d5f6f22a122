"""This module wraps the HiGHS solver, and confirms those of its answers that can be wrong."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import highspy
import numpy as np

from proctor.apps.lp.model.model import Floats, Model, Step, limits_after

Status: TypeAlias = Literal["optimal", "feasible", "infeasible", "unbounded", "unknown"]
_Highs = highspy.HighsModelStatus


@dataclass(frozen=True)
class Budget:
    """A budget limits a solve. Training limits only nodes, since a deadline would make runs differ."""

    deadline: float = math.inf
    nodes: int = 2**31 - 1
    stall: float = math.inf
    """Branch and bound can stall within one node, so a search is given up after this many seconds."""

    @classmethod
    def of(cls, seconds: float) -> "Budget":
        return cls(time.monotonic() + seconds)

    @property
    def seconds(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def share(self, fraction: float) -> "Budget":
        """Return a budget for a fraction of the time that is left."""
        return replace(self, deadline=time.monotonic() + fraction * self.seconds)

    def brief(self, seconds: float) -> "Budget":
        """Return a budget for half the remaining time, up to `seconds`. One with no deadline is unchanged."""
        if math.isinf(self.deadline):
            return self
        return replace(self, deadline=time.monotonic() + min(seconds, self.seconds / 2))


@dataclass(frozen=True)
class Solution:
    """The status 'feasible' means that a point was found, but was not proved optimal within the budget."""

    status: Status
    objective: float | None = None


def size_of(model: Model) -> int:
    return len(model.lower) + int(model.matrix.nnz)


def is_large(model: Model) -> bool:
    return size_of(model) > 40_000


def _load(model: Model, cost: Floats | None) -> Any:
    """Load the model into a silent HiGHS instance. A `cost` is minimised in place of its objective."""
    # The bare class: highspy.Highs adds a modelling layer that takes as long to build as a small solve.
    highs = highspy._core._Highs()
    highs.setOptionValue("output_flag", False)
    rows = model.rows
    matrix = model.matrix
    highs.passModel(
        model.columns,
        rows,
        matrix.nnz,
        int(highspy.MatrixFormat.kRowwise),
        -1 if model.maximise and cost is None else 1,
        model.offset if cost is None else 0.0,
        model.cost if cost is None else cost,
        model.lower[rows:],
        model.upper[rows:],
        model.lower[:rows],
        model.upper[:rows],
        matrix.indptr,
        matrix.indices,
        matrix.data,
        model.integer.astype(np.int32),
    )
    return highs


class Solver:
    """A solver re-solves a model from a warm start after small changes. By default it has no objective."""

    def __init__(
        self, model: Model, budget: Budget, *, objective: bool = False, presolve: bool = False
    ) -> None:
        self.model = model
        self.budget = budget
        self.is_integer = bool(model.integer.any())
        self.highs = _load(model, None if objective else np.zeros(model.columns))
        # Presolve loses the warm start and the dual ray.
        self.highs.setOptionValue("presolve", "on" if presolve else "off")
        # A warm start can cycle for ever. No sound solve comes near this many pivots.
        self.highs.setOptionValue("simplex_iteration_limit", 5000 + 100 * len(model.lower))
        if self.is_integer:
            self.highs.setOptionValue("time_limit", budget.stall)
            self.highs.setOptionValue("mip_max_nodes", budget.nodes)
            self.highs.setOptionValue("mip_heuristic_run_feasibility_jump", False)
            self.highs.setOptionValue("mip_rel_gap", 1e-6)
        self._objective_columns = np.zeros(0, np.int32)

    def run(self) -> Status:
        status = self.attempt()
        if status == "unknown" and not self.is_integer and self.budget.seconds:
            # A warm start can stall on an ill-conditioned basis.
            self.highs.clearSolver()
            status = self.attempt()
        return status

    @property
    def objective(self) -> float:
        return float(self.highs.getObjectiveValue())

    def point(self) -> Floats:
        return np.array(self.highs.getSolution().col_value)

    def ray(self) -> Floats | None:
        """Return the Farkas ray of the last infeasible solve. A positive entry uses a lower limit."""
        if self.is_integer or not self.highs.getDualRayExist()[1]:
            return None
        ray = np.asarray(self.highs.getDualRay()[2])
        return ray / np.abs(ray).max() if ray.any() else None

    def limit(self, line: int, lower: float, upper: float) -> None:
        if line < self.model.rows:
            self.highs.changeRowBounds(line, lower, upper)
        else:
            self.highs.changeColBounds(line - self.model.rows, lower, upper)

    def limit_all(self, lower: Floats, upper: Floats) -> None:
        rows = self.model.rows
        columns = self.model.columns
        self.highs.changeRowsBounds(rows, np.arange(rows, dtype=np.int32), lower[:rows], upper[:rows])
        self.highs.changeColsBounds(columns, np.arange(columns, dtype=np.int32), lower[rows:], upper[rows:])

    def restore(self, line: int) -> None:
        self.limit(line, self.model.lower[line], self.model.upper[line])

    @contextmanager
    def trying(self, step: Step) -> Iterator[Status]:
        """Yield the status with a step's edits made, and then undo them."""
        with changing(self.model, step, self.limit, self.highs.changeCoeff):
            yield self.run()

    def admits(self, step: Step) -> bool:
        with self.trying(step) as status:
            return status == "optimal"

    def set_integer(self, line: int, integer: bool) -> None:
        self.highs.changeColIntegrality(line - self.model.rows, highspy.HighsVarType(int(integer)))

    def set_objective(self, line: int, direction: float) -> None:
        """Minimise `direction` times the line's value from now on. Zero asks for feasibility alone."""
        columns: Any = np.array([line - self.model.rows])
        weights = np.ones(1)
        if line < self.model.rows:
            span = self.model.entries(line)
            columns = self.model.matrix.indices[span]
            weights = self.model.matrix.data[span]
        self.highs.changeColsCost(
            len(self._objective_columns), self._objective_columns, np.zeros(len(self._objective_columns))
        )
        self._objective_columns = columns.astype(np.int32)
        self.highs.changeColsCost(len(columns), self._objective_columns, direction * weights)

    def attempt(self) -> Status:
        if math.isfinite(self.budget.deadline):
            if not self.budget.seconds:
                return "unknown"
            # The simplex clock runs on from solve to solve, and branch and bound starts its own.
            spent = 0.0 if self.is_integer else self.highs.getRunTime()
            self.highs.setOptionValue(
                "time_limit",
                spent + min(self.budget.seconds, self.budget.stall if self.is_integer else math.inf),
            )
        self.highs.run()
        match self.highs.getModelStatus():
            case _Highs.kOptimal:
                return "optimal"
            case _Highs.kInfeasible:
                return "infeasible"
            case _Highs.kUnbounded:
                return "unbounded"
        found = (
            self.is_integer and self.highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
        )
        return "feasible" if found else "unknown"


@contextmanager
def changing(
    model: Model,
    step: Step,
    set_limits: Callable[[int, float, float], None],
    set_coefficient: Callable[[int, int, float], None],
) -> Iterator[None]:
    """Make a step's edits through these setters, and then take them back."""
    for edit in step:
        if edit.change == "coefficient":
            set_coefficient(edit.line, edit.column, edit.new)
        else:
            set_limits(edit.line, *limits_after(edit, *model.limits(edit.line)))
    yield
    for edit in step:
        if edit.change == "coefficient":
            set_coefficient(edit.line, edit.column, model.coefficient(edit.line, edit.column))
        else:
            set_limits(edit.line, *model.limits(edit.line))


def screen(model: Model, budget: Budget) -> Solution:
    """Tell whether the model has an optimum. The objective returned is that of the LP relaxation.

    A bounded relaxation and any integer point together prove that an optimum exists, without finding it.
    """
    solver = Solver(model.relaxation(), budget, objective=True, presolve=is_large(model))
    status = solver.run()
    # Presolve has called feasible models infeasible, so that verdict is confirmed without it.
    if status == "unknown" or (status == "infeasible" and is_large(model)):
        plain = Solver(solver.model, budget).run()
        if plain == "infeasible":
            return Solution("infeasible")
        if plain == "optimal" and is_large(model):
            solver = Solver(solver.model, budget, objective=True)
            status = solver.run()
    if status in ("optimal", "unbounded") and model.integer.any():
        verdict = Solver(model, budget, presolve=True).run()
        if verdict == "infeasible" and Solver(model, budget.share(0.25)).run() != "optimal":
            return Solution("infeasible")
        if verdict == "unknown":
            return Solution("unknown")
    return Solution(status, solver.objective if status == "optimal" else None)


def solve(model: Model, budget: Budget) -> Solution:
    """Solve the model, and return its status and optimal objective."""
    solver = Solver(model, budget, objective=True, presolve=True)
    status = solver.run()
    if status in ("optimal", "feasible"):
        return Solution(status, solver.objective)
    screened = screen(model, budget)
    return Solution("feasible") if screened.status == "optimal" and model.integer.any() else screened
