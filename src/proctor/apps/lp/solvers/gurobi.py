"""This module uses Gurobi to check a model's feasibility, find its IIS and verify its repair."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from proctor import InputError
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.nonlinear import Nonlinear
from proctor.apps.lp.solvers.highs import Budget, Solution, Status
from proctor.apps.lp.solvers.iis import IIS, Member, crossed_limits, with_proof
from proctor.apps.lp.solvers.iis_ill_conditioned import find_verified_iis
from proctor.extend import require

_STATUSES: dict[int, Status] = {2: "optimal", 3: "infeasible", 5: "unbounded"}


class _GurobiModel:
    """This is a model loaded into Gurobi. Only a ranged row takes two constraints."""

    def __init__(
        self, gurobipy: Any, environment: Any, model: Model, nonlinear: Nonlinear, budget: Budget
    ) -> None:
        self.model = model
        self.nonlinear = nonlinear
        self.budget = budget
        rows = model.rows
        self.gurobi = gurobipy.Model(env=environment)
        self.columns = self.gurobi.addMVar(model.columns, lb=model.lower[rows:], ub=model.upper[rows:])
        is_equality = model.lower[:rows] == model.upper[:rows]
        is_stated = np.array(
            [np.isfinite(model.lower[:rows]), np.isfinite(model.upper[:rows]) & ~is_equality]
        )
        senses = np.append(np.where(is_equality, "=", ">"), np.full(rows, "<"))
        sides = np.append(model.lower[:rows], model.upper[:rows])
        variables = self.columns.tolist()
        for row, (binary, value) in nonlinear.indicators.items():
            terms = model.terms(row)
            body = gurobipy.LinExpr(list(terms.values()), [variables[column] for column in terms])
            for side in row + rows * np.flatnonzero(is_stated[:, row]):
                self.gurobi.addGenConstrIndicator(variables[binary], value, body, senses[side], sides[side])
            is_stated[:, row] = False
        for each in nonlinear.sets:
            self.gurobi.addSOS(each.order, [variables[column] for column in each.columns])
        self.owners = np.flatnonzero(is_stated)
        self.rows = self.gurobi.addMConstr(
            model.matrix[self.owners % max(1, rows)], self.columns, senses[self.owners], sides[self.owners]
        )

    def run(self, *, integer: Any) -> Status:
        is_semi = np.isin(np.arange(self.model.columns), self.nonlinear.semicontinuous)
        self.gurobi.setAttr(
            "VType", self.columns.tolist(), np.array(list("CISN"))[integer + 2 * is_semi].tolist()
        )
        self.gurobi.Params.TimeLimit = self.budget.seconds
        self.gurobi.optimize()
        return _STATUSES.get(self.gurobi.Status, "feasible" if self.gurobi.SolCount else "unknown")

    def set_objective(self) -> None:
        model = self.model
        products = self.nonlinear.hessian(model.columns) / 2 if self.nonlinear.products else None
        self.gurobi.setMObjective(products, model.cost, model.offset, sense=-1 if model.maximise else 1)

    def iis(self) -> tuple[list[Member], bool]:
        """Return Gurobi's IIS and whether it is minimal. Integrality is tested here, as Gurobi assumes it."""
        model = self.model
        integer = np.zeros(self.model.columns, bool)
        if (
            self.run(integer=integer) != "infeasible"
            and self.run(integer=(integer := model.integer.copy())) != "infeasible"
        ):
            return [], False
        self.gurobi.computeIIS()
        if getattr(self.gurobi, "IISMinimal", None) is None:
            return [], False
        certain = bool(self.gurobi.IISMinimal)
        kept, below, above = (
            np.array(each) > 0 for each in (self.rows.IISConstr, self.columns.IISLB, self.columns.IISUB)
        )
        rows = np.unique(self.owners[kept] % max(1, model.rows))
        self.gurobi.remove(
            [row for row, is_kept in zip(self.rows.tolist(), kept, strict=True) if not is_kept]
        )
        self.columns.LB = np.where(below, model.lower[model.rows :], -np.inf)
        self.columns.UB = np.where(above, model.upper[model.rows :], np.inf)
        integer &= below | above | np.isin(np.arange(model.columns), model.matrix[rows].indices)
        for column in np.flatnonzero(integer):
            status = self.run(integer=integer & (np.arange(model.columns) != column))
            integer[column] = status != "infeasible"
            certain = certain and status != "unknown"
        parts: Any = (("lower", below), ("upper", above), ("integer", integer))
        columns = [
            Member(model.rows + int(each), part) for part, flags in parts for each in np.flatnonzero(flags)
        ]
        return [*(Member(int(row), "row") for row in rows), *columns], certain


@contextmanager
def _loaded(model: Model, budget: Budget, nonlinear: Nonlinear) -> Iterator[_GurobiModel]:
    require("gurobi", "--solver gurobi", "gurobipy")
    gurobipy = import_module("gurobipy")
    try:
        with gurobipy.Env(params={"OutputFlag": 0, "DualReductions": 0, "MIPGap": 1e-6}) as environment:
            copy = _GurobiModel(gurobipy, environment, model, nonlinear, budget)
            with copy.gurobi:
                yield copy
    except gurobipy.GurobiError as error:
        raise InputError(f"Gurobi: {error}") from None


def screen(model: Model, budget: Budget, nonlinear: Nonlinear) -> Solution:
    with _loaded(model, budget, nonlinear) as copy:
        if (status := copy.run(integer=model.integer)) != "optimal":
            return Solution(status)
        copy.set_objective()
        return Solution(copy.run(integer=model.integer & bool(nonlinear)))


def solve(model: Model, budget: Budget, nonlinear: Nonlinear) -> Solution:
    with _loaded(model, budget, nonlinear) as copy:
        copy.set_objective()
        status = copy.run(integer=model.integer)
        return Solution(status, copy.gurobi.ObjVal if status in ("optimal", "feasible") else None)


def iis(model: Model, budget: Budget) -> IIS:
    """Return Gurobi's IIS. Use HiGHS's if Gurobi finds none in time, or if only HiGHS's can be proved."""
    if crossed := crossed_limits(model):
        return crossed
    with _loaded(model, budget, Nonlinear()) as copy:
        members, certain = copy.iis()
    if not members:
        return find_verified_iis(model, budget)
    own = with_proof(model, members, budget, irreducible=certain)
    if own.is_integer or own.multipliers is not None:
        return own
    other = find_verified_iis(model, budget)
    return other if other.irreducible else own
