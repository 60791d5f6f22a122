"""This module gives the verdicts that users see: whether a model is feasible, and what its optimum is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec

import highspy
import numpy as np
from scipy.sparse import tril

from proctor import InputError
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.nonlinear import LinearForm, Nonlinear
from proctor.apps.lp.solvers import gurobi
from proctor.apps.lp.solvers.highs import Budget, Solution, Solver, is_large, screen, solve
from proctor.apps.lp.solvers.iis import IIS, crossed_limits, decisive_iis
from proctor.apps.lp.solvers.iis_ill_conditioned import find_verified_iis
from proctor.apps.lp.solvers.short_iis import shortened
from proctor.extend import did_you_mean

SOLVERS = ("highs", "gurobi")
_SECOND_OPINIONS = (
    {"presolve": "on"},
    {"simplex_scale_strategy": 0},
    {"simplex_strategy": 4},
    {"solver": "ipm"},
)
_SECONDS_TO_SHORTEN = 1.0


@dataclass(frozen=True)
class Backend:
    """HiGHS serves unless Gurobi is asked for, or the model has a part with no exact linear form."""

    solver: str

    def __post_init__(self) -> None:
        if self.solver.lower() not in SOLVERS:
            raise InputError(f"--solver {self.solver}: {did_you_mean(self.solver, SOLVERS)}")

    def screen(self, model: Model, nonlinear: Nonlinear, budget: Budget) -> Solution:
        """Tell whether the model has an optimum, without finding it if that would take long."""
        form = LinearForm(model, nonlinear)
        if self._needs_gurobi(form):
            return gurobi.screen(model, budget, nonlinear)
        if nonlinear.products:
            solution = _confirmed(screen, _without_cost(form.model), budget)
            is_unbounded = (
                solution.status == "optimal" and self.solve(model, nonlinear, budget).status == "unbounded"
            )
            return Solution("unbounded") if is_unbounded else solution
        return _confirmed(screen, form.model, budget)

    def solve(self, model: Model, nonlinear: Nonlinear, budget: Budget) -> Solution:
        form = LinearForm(model, nonlinear)
        if self._needs_gurobi(form):
            return gurobi.solve(model, budget, nonlinear)
        if not nonlinear.products:
            return _confirmed(solve, form.model, budget)
        if (solution := _confirmed(screen, _without_cost(form.model), budget)).status != "optimal":
            return solution
        if (
            not form.model.integer.any()
            and (solution := _quadratic(model, nonlinear, budget)).status != "unknown"
        ):
            return solution
        # HiGHS solves only convex quadratic programs with no integers. Feasibility is known already.
        return gurobi.solve(model, budget, nonlinear) if find_spec("gurobipy") else Solution("feasible")

    def iis(self, model: Model, budget: Budget) -> IIS:
        found = (gurobi.iis if self.solver.lower() == "gurobi" else find_verified_iis)(model, budget)
        return shortened(model, found, budget.brief(_SECONDS_TO_SHORTEN))

    def _needs_gurobi(self, form: LinearForm) -> bool:
        if not form.is_exact and not find_spec("gurobipy"):
            raise InputError(
                "an indicator, SOS or semi-continuous variable involves a variable with no finite bound, "
                "so HiGHS cannot state it exactly; bound that variable, or install the extra 'gurobi'"
            )
        return self.solver.lower() == "gurobi" or not form.is_exact


def _without_cost(model: Model) -> Model:
    return replace(model, cost=np.zeros(model.columns))


def _confirmed(verdict: Callable[[Model, Budget], Solution], model: Model, budget: Budget) -> Solution:
    """Believe that a model is infeasible only if a certificate shows it, or no other method finds a point."""
    solution = verdict(model, budget)
    if solution.status != "infeasible" or is_large(model) or crossed_limits(model):
        return solution
    solver = Solver(model.relaxation(), budget)
    if solver.run() == "infeasible" and (ray := solver.ray()) is not None and decisive_iis(model, ray):
        return solution
    for options in _SECOND_OPINIONS[: 2 if model.integer.any() else None]:
        solver = Solver(model, budget.brief(2.0), objective=True)
        for option, value in options.items():
            solver.highs.setOptionValue(option, value)
        if (status := solver.attempt()) in ("optimal", "feasible"):
            point = solver.point()
            values = np.append(model.matrix @ point, point)
            if np.maximum(model.lower - values, values - model.upper).max() <= 1e-9:
                return Solution(status, solver.objective)
    return solution


def _quadratic(model: Model, nonlinear: Nonlinear, budget: Budget) -> Solution:
    solver = Solver(model, budget, objective=True)
    half = tril(nonlinear.hessian(model.columns), format="csc")
    layout = int(highspy.HessianFormat.kTriangular)
    solver.highs.passHessian(model.columns, half.nnz, layout, half.indptr, half.indices, half.data)
    status = solver.attempt()
    return Solution(status, solver.objective if status == "optimal" else None)
