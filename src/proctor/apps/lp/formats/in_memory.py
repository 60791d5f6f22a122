"""This module reads highspy, Pyomo and PuLP models. Pyomo and PuLP are imported only when they are used."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy.sparse import csc_array, csr_array

from proctor.apps.lp.formats.source_text import Unreadable, check_rows, unsupported
from proctor.apps.lp.model.model import Model


class _Line(NamedTuple):
    """This is a row or a column. None is an infinite limit, and terms go by their variable's `id`."""

    name: str
    lower: float | None
    upper: float | None
    terms: Sequence[tuple[int, float]] = ()
    integer: bool = False


def from_object(source: Any) -> Model:
    if isinstance(source, highspy.Highs):
        return from_highs(source)
    packages = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "pyomo" in packages and hasattr(source, "component_data_objects"):
        return _from_pyomo(source)
    if "pulp" in packages and hasattr(source, "constraints"):
        return _from_pulp(source)
    raise Unreadable("is not a path, a highspy.Highs, a Pyomo model or a PuLP problem")


def from_highs(highs: highspy.Highs) -> Model:
    if highs.getHessianNumNz():
        raise unsupported("quadratic terms")
    lp = highs.getLp()
    check_rows(lp.num_row_)
    rows = _filled(lp.row_names_, lp.num_row_, "r")
    columns = _filled(lp.col_names_, lp.num_col_, "c")
    types = np.array([int(kind) for kind in lp.integrality_] or [0] * lp.num_col_)
    if (types > 1).any():
        raise unsupported(f"the semi-continuous variable '{columns[types.argmax()]}'")
    stored = lp.a_matrix_
    layout = csc_array if stored.format_ == highspy.MatrixFormat.kColwise else csr_array
    matrix = layout((stored.value_, stored.index_, stored.start_), (len(rows), len(columns)), float).tocsr()
    matrix.sort_indices()
    return Model(
        names=(*rows, *columns),
        lower=np.concatenate([lp.row_lower_, lp.col_lower_]),
        upper=np.concatenate([lp.row_upper_, lp.col_upper_]),
        matrix=matrix,
        cost=np.array(lp.col_cost_),
        integer=types == 1,
        offset=lp.offset_,
        maximise=lp.sense_ == highspy.ObjSense.kMaximize,
    )


def _filled(names: Sequence[str], count: int, prefix: str) -> list[str]:
    return [name or f"{prefix}{index}" for index, name in enumerate([*names, *[""] * (count - len(names))])]


def _from_pyomo(source: Any) -> Model:
    """Read a Pyomo model. A fixed variable stays a column, since fixing it may be the fault."""
    pyomo = import_module("pyomo.core")
    linear = import_module("pyomo.repn").generate_standard_repn
    variables_in = import_module("pyomo.core.expr").identify_variables
    loosening = import_module("pyomo.util.subsystems").TemporarySubsystemManager
    if not source.is_constructed():
        raise Unreadable("is abstract; pass the result of create_instance()")
    for component in source.component_objects(active=True):
        if (kind := component.ctype.__name__) in ("SOSConstraint", "Disjunction", "LogicalConstraint"):
            raise unsupported(f"the {kind} '{component.name}'")
    columns: dict[int, _Line] = {}

    def terms(owner: Any, expression: Any) -> tuple[list[tuple[int, float]], float]:
        fixed = [each for each in variables_in(expression) if each.fixed]
        with loosening(to_unfix=fixed):
            form = linear(expression)
        form = form if form.is_linear() else linear(expression)
        if not form.is_linear():
            raise unsupported(f"quadratic or nonlinear terms in '{owner.name}'")
        for each in (each for each in form.linear_vars if id(each) not in columns):
            limits = (each.value, each.value) if each.fixed else (each.lb, each.ub)
            columns[id(each)] = _Line(each.name, *limits, integer=each.is_integer())
        return list(zip(map(id, form.linear_vars), form.linear_coefs, strict=True)), form.constant

    objectives = list(source.component_data_objects(pyomo.Objective, active=True))
    if len(objectives) > 1:
        raise unsupported("several active objectives")
    cost, offset = terms(objectives[0], objectives[0].expr) if objectives else ([], 0.0)
    rows = []
    for row in source.component_data_objects(pyomo.Constraint, active=True):
        own, constant = terms(row, row.body)
        lower, upper = (None if limit is None else limit - constant for limit in (row.lb, row.ub))
        rows.append(_Line(row.name, lower, upper, own))
    return _assembled(
        rows, columns, cost, offset, maximise=any(not each.is_minimizing() for each in objectives)
    )


def _from_pulp(source: Any) -> Model:
    if source.sos1 or source.sos2:
        raise unsupported("SOS constraints")
    columns = {
        id(each): _Line(each.name, each.lowBound, each.upBound, integer=each.cat == "Integer")
        for each in source.variables()
    }
    # In older versions of PuLP the constraints are a dict.
    constraints = source.constraints() if callable(source.constraints) else source.constraints.values()
    rows = [
        _Line(
            row.name or f"_C{place}",
            row.getLb(),
            row.getUb(),
            [(id(each), value) for each, value in row.items()],
        )
        for place, row in enumerate(constraints, start=1)
    ]
    objective = source.objective
    cost = [] if objective is None else [(id(each), value) for each, value in objective.items()]
    return _assembled(rows, columns, cost, getattr(objective, "constant", 0.0), maximise=source.sense < 0)


def _assembled(
    rows: Sequence[_Line],
    columns: dict[int, _Line],
    costs: Iterable[tuple[int, float]],
    offset: float,
    *,
    maximise: bool,
) -> Model:
    check_rows(len(rows))
    places = {key: place for place, key in enumerate(columns)}
    lines = [*rows, *columns.values()]
    owners = np.repeat(np.arange(len(rows)), [len(row.terms) for row in rows])
    entries = np.reshape([(places[key], value) for row in rows for key, value in row.terms], (-1, 2))
    matrix = csr_array((entries[:, 1], (owners, entries[:, 0].astype(int))), (len(rows), len(columns)), float)
    matrix.eliminate_zeros()
    cost = np.zeros(len(columns))
    for key, value in costs:
        cost[places[key]] = value
    return Model(
        names=tuple(line.name for line in lines),
        lower=np.array([-np.inf if line.lower is None else line.lower for line in lines], float),
        upper=np.array([np.inf if line.upper is None else line.upper for line in lines], float),
        matrix=matrix,
        cost=cost,
        integer=np.array([line.integer for line in columns.values()], bool),
        offset=float(offset),
        maximise=maximise,
    )
