"""This module reads and edits a Pyomo model, and finds the `Param` and the rule behind a change."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from proctor.apps.lp.formats.source_text import Unreadable, unsupported
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.objects.adapter import Line, Lines, finite_or_none

_MOST_TRACED = 2000


class PyomoModel:
    """A fixed variable stays a column, since fixing it may be the fault."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._pyomo = pyomo = import_module("pyomo.core")
        if not source.is_constructed():
            raise Unreadable("is abstract; pass the result of create_instance()")
        for component in source.component_objects(active=True):
            if (kind := component.ctype.__name__) in ("Disjunction", "LogicalConstraint"):
                raise unsupported(f"the {kind} '{component.name}'")
        objectives = list(source.component_data_objects(pyomo.Objective, active=True))
        if len(objectives) > 1:
            raise unsupported("several active objectives")
        self._lines = lines = Lines()
        self._variables: list[Any] = []
        self._rows = list(source.component_data_objects(pyomo.Constraint, active=True))
        cost, offset = self._terms(objectives[0], objectives[0].expr) if objectives else ([], 0.0)
        for row in self._rows:
            terms, constant = self._terms(row, row.body)
            lower, upper = (None if limit is None else limit - constant for limit in (row.lb, row.ub))
            lines.rows.append(Line(row.name, lower, upper, terms))
        for each in source.component_data_objects(pyomo.SOSConstraint, active=True):
            members = sorted(each.get_items(), key=lambda item: item[1])
            lines.sets.append((each.name, each.level, [self._column(variable) for variable, _ in members]))
        self.parsed = lines.parsed(
            cost, offset, maximise=any(not each.is_minimizing() for each in objectives)
        )

    def write(self, edited: Model) -> None:
        """Set a mutable `Param` if that gives the edited model, and otherwise restate the lines that
        differ."""
        if self._set_parameter(edited):
            return
        for line in self.parsed.model.changed_lines(edited):
            lower, upper = map(finite_or_none, edited.limits(line))
            if line >= edited.rows:
                self._write_column(
                    line - edited.rows, lower, upper, is_integer=edited.integer[line - edited.rows]
                )
            elif lower is None and upper is None:
                self._rows[line].deactivate()
            else:
                terms = edited.terms(line).items()
                body = sum(
                    (value * self._variables[column] for column, value in terms), 0 * self._variables[0]
                )
                self._rows[line].set_value(body == lower if lower == upper else (lower, body, upper))

    def origin(self, edited: Model, *, is_data: bool) -> dict[str, str]:
        """Name the `rule` that writes the edited lines, and the `parameter` that holds their old numbers."""
        lines = self.parsed.model.changed_lines(edited)
        origin = {}
        component = self._component(lines[0]).parent_component()
        if code := getattr(getattr(getattr(component, "rule", None), "_fcn", None), "__code__", None):
            name = component.name if code.co_name == "<lambda>" else code.co_name
            origin["rule"] = f"{name}, line {code.co_firstlineno}"
        if is_data and (found := self._cells_behind(edited)):
            parameter, factors = found
            cells = [
                parameter[index].name if parameter.mutable else _cell_name(parameter, index)
                for index in factors
            ]
            origin["parameter"] = (
                parameter.name
                if len(cells) == len(parameter)
                else ", ".join(cells[:6]) + ", ..." * (len(cells) > 6)
            )
        return origin

    def lines_using(self, parameter: Any) -> list[str]:
        """Name the rows and columns that hold a number of a `Param`, or of one of its cells."""
        model = self.parsed.model
        owner = parameter.parent_component()
        return [
            model.names[line]
            for line in range(len(model.names))
            for column, value in [
                *model.terms(line).items(),
                *((-1, limit) for limit in model.limits(line) if limit),
            ]
            if any(
                found is owner and (parameter is owner or index == parameter.index())
                for found, index in self._cells(line, column, value)
            )
        ]

    def _terms(self, owner: Any, expression: Any) -> tuple[list[tuple[Any, float]], float]:
        expand = import_module("pyomo.repn").generate_standard_repn
        fixed = [
            each for each in import_module("pyomo.core.expr").identify_variables(expression) if each.fixed
        ]
        with import_module("pyomo.util.subsystems").TemporarySubsystemManager(to_unfix=fixed):
            form = expand(expression)
        form = form if form.is_linear() else expand(expression)
        if form.nonlinear_expr is not None or (
            form.quadratic_vars and owner.ctype is not self._pyomo.Objective
        ):
            raise unsupported(f"quadratic or nonlinear terms in '{owner.name}'")
        for (first, second), value in zip(form.quadratic_vars, form.quadratic_coefs, strict=True):
            self._lines.products.append((self._column(first), self._column(second), value))
        return list(zip(map(self._column, form.linear_vars), form.linear_coefs, strict=True)), form.constant

    def _column(self, variable: Any) -> int:
        if id(variable) not in self._lines.columns:
            limits = (variable.value, variable.value) if variable.fixed else (variable.lb, variable.ub)
            self._lines.columns[id(variable)] = Line(variable.name, *limits, integer=variable.is_integer())
            self._variables.append(variable)
        return id(variable)

    def _write_column(
        self, column: int, lower: float | None, upper: float | None, *, is_integer: bool
    ) -> None:
        variable = self._variables[column]
        # A domain such as Binary or NonNegativeReals carries bounds of its own.
        variable.domain = self._pyomo.Integers if is_integer else self._pyomo.Reals
        if variable.fixed and lower == upper is not None:
            variable.fix(lower, skip_validation=True)
        else:
            variable.unfix()
        variable.bounds = lower, upper

    def _component(self, line: int) -> Any:
        return self._rows[line] if line < len(self._rows) else self._variables[line - len(self._rows)]

    @cached_property
    def _parameters(self) -> dict[float, list[tuple[Any, Any]]]:
        """This maps each size of number to the parameters and indices that hold it."""
        found = defaultdict(list)
        for parameter in self.source.component_objects(self._pyomo.Param):
            for index, value in parameter.extract_values().items():
                if isinstance(value, int | float | np.number):
                    found[_size(value)].append((parameter, index))
        return found

    def _cells(self, line: int, column: int, value: float) -> Iterator[tuple[Any, Any]]:
        """Yield the cells that could be a number's source: they have its size, and its line has their index.

        An immutable `Param` leaves no other trace. If none has the size, the line's mutable ones are yielded.
        """
        component = self._component(line)
        labels = {
            *_labels(component.index()),
            *(_labels(self._variables[column].index()) if column >= 0 else ()),
        }
        found = [
            cell for cell in self._parameters.get(_size(value), ()) if labels.issuperset(_labels(cell[1]))
        ]
        if not found and line < len(self._rows):
            mutable = import_module("pyomo.core.expr").identify_mutable_parameters(component.expr)
            found = [(each.parent_component(), each.index()) for each in mutable]
        yield from found

    def _cells_behind(self, edited: Model) -> tuple[Any, dict[Any, tuple[float, float]]] | None:
        """Return the `Param` that explains most changed numbers, with an old and a new number for each
        index."""
        model = self.parsed.model
        changes = [
            (line, column, old, new)
            for line in model.changed_lines(edited)[:_MOST_TRACED]
            for column, (old, new) in [
                *model.changed_terms(edited, line).items(),
                *(
                    (-1, pair)
                    for pair in set(zip(model.limits(line), edited.limits(line), strict=True))
                    if pair[0] != pair[1]
                ),
            ]
        ]
        votes: Counter[str] = Counter()
        cells: dict[str, dict[Any, tuple[float, float]]] = defaultdict(dict)
        for line, column, old, new in changes:
            for parameter, index in self._cells(line, column, old):
                votes[parameter.name] += 1
                cells[parameter.name].setdefault(index, (old, new))
        ranked = votes.most_common(2)
        if not ranked or 3 * ranked[0][1] < len(changes) or ranked[0][1] == ranked[-1][1] * (len(ranked) > 1):
            return None
        return self.source.find_component(ranked[0][0]), cells[ranked[0][0]]

    def _set_parameter(self, edited: Model) -> bool:
        if not (found := self._cells_behind(edited)) or not found[0].mutable:
            return False
        parameter, changes = found
        before = parameter.extract_values()
        try:
            for index, (old, new) in changes.items():
                parameter[index] = float(f"{before[index] * new / old:.12g}") if old else abs(new)
            is_same = PyomoModel(self.source).parsed.model.is_close_to(edited)
        except ValueError:
            # The new value lies outside the parameter's domain.
            is_same = False
        for index in () if is_same else changes:
            parameter[index] = before[index]
        return is_same


def _labels(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else () if index is None else (index,)


def _cell_name(parameter: Any, index: Any) -> str:
    return f"{parameter.name}[{','.join(map(str, _labels(index)))}]"


def _size(value: Any) -> float:
    return float(f"{abs(value):.10g}")
