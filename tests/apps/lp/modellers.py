"""A week's production plan with a choice of mistakes, as each modelling tool states it."""

import gurobipy
import linopy
import pandas as pd
import pulp
import pyomo.environ as pyo

DEMAND = dict(enumerate([42, 55, 61, 48, 70, 52, 58, 66], start=1))
OPTIMUM = 3 * (sum(DEMAND.values()) - 20) + 5 + 1
"""Each unit is made once, and 5 and 1 are kept a day for the two days that need over 65."""


def data(mistake):
    demand = DEMAND | ({3: 610} if mistake == "slip" else {})
    hours = 2 * 60 if mistake == "minutes" else 2
    return demand, hours, -1 if mistake == "sign" else 1


def in_pyomo(mistake=None, *, mutable=False):
    demand, hours, sign = data(mistake)
    model = pyo.ConcreteModel()
    model.days = pyo.Set(initialize=list(demand))
    model.demand = pyo.Param(model.days, initialize=demand, mutable=mutable)
    model.make = pyo.Var(model.days, within=pyo.NonNegativeReals)
    model.stock = pyo.Var(model.days, bounds=(0, 40))

    def balance_rule(model, t):
        before = model.stock[t - 1] if t > 1 else 20
        return before + sign * model.make[t] - model.stock[t] == model.demand[t]

    model.balance = pyo.Constraint(model.days, rule=balance_rule)
    model.max_hours = pyo.Constraint(model.days, rule=lambda model, t: hours * model.make[t] <= 130)
    model.cost = pyo.Objective(expr=sum(3 * model.make[t] + model.stock[t] for t in demand))
    return model


def in_pulp(mistake=None):
    demand, hours, sign = data(mistake)
    model = pulp.LpProblem("plan")
    make, stock = (
        model.add_variable_dicts("make", demand, 0),
        model.add_variable_dicts("stock", demand, 0, 40),
    )
    model += pulp.lpSum(3 * make[t] + stock[t] for t in demand)
    for t in demand:
        model += stock.get(t - 1, 20) + sign * make[t] - stock[t] == demand[t], f"balance_{t}"
        model += hours * make[t] <= 130, f"max_hours_{t}"
    return model


def in_gurobipy(mistake=None):
    demand, hours, sign = data(mistake)
    model = gurobipy.Model(env=gurobipy.Env(params={"OutputFlag": 0}))
    make, stock = model.addVars(demand, obj=3, name="make"), model.addVars(demand, ub=40, obj=1, name="stock")
    model._balance = model.addConstrs(
        (stock.get(t - 1, 20) + sign * make[t] - stock[t] == demand[t] for t in demand), name="balance"
    )
    model.addConstrs((hours * make[t] <= 130 for t in demand), name="max_hours")
    return model


def in_linopy(mistake=None):
    demand, hours, sign = data(mistake)
    needs = pd.Series(demand | {1: demand[1] - 20}).rename_axis("t")
    model = linopy.Model()
    make = model.add_variables(0, coords=[needs.index], name="make")
    stock = model.add_variables(0, 40, coords=[needs.index], name="stock")
    model.add_constraints(
        stock.shift(t=1).to_linexpr().fillna(0) + sign * make - stock == needs, name="balance"
    )
    model.add_constraints(hours * make <= 130, name="max_hours")
    model.add_objective((3 * make + stock).sum())
    return model


TOOLS = {
    "pyomo": (in_pyomo, lambda model, path: model.write(path, io_options={"symbolic_solver_labels": True})),
    "pulp": (in_pulp, lambda model, path: model.writeLP(path)),
    "gurobipy": (in_gurobipy, lambda model, path: model.write(path)),
    "linopy": (in_linopy, lambda model, path: model.to_file(path, explicit_coordinate_names=True)),
}
