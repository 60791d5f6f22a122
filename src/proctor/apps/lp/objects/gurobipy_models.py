"""This module reads and edits a gurobipy model."""

from importlib import import_module
from typing import Any

import numpy as np

from proctor.apps.lp.formats.source_text import unsupported
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.objects.adapter import Line, Lines, limits_of, sense_and_rhs


class GurobipyModel:
    def __init__(self, source: Any) -> None:
        self.source = source
        source.update()
        if source.NumQConstrs or source.NumObj > 1 or source.NumPWLObjVars:
            raise unsupported("quadratic constraints, several objectives or a piecewise-linear one")
        self._variables = source.getVars()
        self._rows = source.getConstrs()
        self._indicators = source.getGenConstrs()
        lines = Lines()
        columns = zip(
            *(source.getAttr(name, self._variables) for name in ("VarName", "LB", "UB", "VType")), strict=True
        )
        for place, (name, lower, upper, kind) in enumerate(columns):
            limits = (max(lower, 0), min(upper, 1)) if kind == "B" else (lower, upper)
            lines.columns[place] = Line(name, *limits, (), kind in "BIN", kind in "SN")
        matrix = source.getA().tocsr()
        rows = zip(
            *(source.getAttr(name, self._rows) for name in ("ConstrName", "Sense", "RHS")), strict=True
        )
        for (name, sense, rhs), start, end in zip(rows, matrix.indptr, matrix.indptr[1:], strict=False):
            terms = list(
                zip(matrix.indices[start:end].tolist(), matrix.data[start:end].tolist(), strict=True)
            )
            lines.rows.append(Line(name, *limits_of(sense, rhs), terms))
        lines.rows += map(self._indicator, self._indicators)
        for place, each in enumerate(source.getSOSs()):
            order, members, weights = source.getSOS(each)
            lines.sets.append((f"s{place}", order, [members[index].index for index in np.argsort(weights)]))
        if source.NumQNZs:
            objective = source.getObjective()
            lines.products = [
                (objective.getVar1(place).index, objective.getVar2(place).index, objective.getCoeff(place))
                for place in range(objective.size())
            ]
        costs = enumerate(source.getAttr("Obj", self._variables))
        self.parsed = lines.parsed(costs, source.ObjCon, maximise=source.ModelSense < 0)

    def write(self, edited: Model) -> None:
        model = self.parsed.model
        for line in model.changed_lines(edited):
            if line >= model.rows:
                self._write_column(line - model.rows, edited)
            elif line >= len(self._rows):
                self._write_indicator(line, edited)
            elif np.isinf(edited.limits(line)).all():
                self.source.remove(self._rows[line])
            else:
                self._rows[line].Sense, self._rows[line].RHS = sense_and_rhs(*edited.limits(line))
                for column, (_, new) in model.changed_terms(edited, line).items():
                    self.source.chgCoeff(self._rows[line], self._variables[column], new)
        self.source.update()

    def _indicator(self, constraint: Any) -> Line:
        if constraint.GenConstrType != import_module("gurobipy").GRB.GENCONSTR_INDICATOR:
            raise unsupported(f"the general constraint '{constraint.GenConstrName}'")
        binary, value, body, sense, rhs = self.source.getGenConstrIndicator(constraint)
        terms = [(body.getVar(place).index, body.getCoeff(place)) for place in range(body.size())]
        limits = limits_of(sense, rhs - body.getConstant())
        return Line(constraint.GenConstrName, *limits, terms, condition=(binary.index, value))

    def _write_column(self, column: int, edited: Model) -> None:
        variable = self._variables[column]
        variable.LB, variable.UB = lower, upper = edited.limits(edited.rows + column)
        if not edited.integer[column]:
            variable.VType = "S" if variable.VType in "SN" else "C"
        elif variable.VType == "C" or (variable.VType == "B" and (lower < 0 or upper > 1)):
            variable.VType = "I"

    def _write_indicator(self, line: int, edited: Model) -> None:
        self.source.remove(self._indicators[line - len(self._rows)])
        sense, rhs = sense_and_rhs(*edited.limits(line))
        if np.isfinite(rhs):
            binary, value = self.parsed.nonlinear.indicators[line]
            body = sum(size * self._variables[column] for column, size in edited.terms(line).items())
            self.source.addGenConstrIndicator(
                self._variables[binary], value, body, sense, rhs, edited.names[line]
            )
